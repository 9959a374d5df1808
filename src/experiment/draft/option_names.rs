//! What the name of an option says about its number.

/// The words of names that count or measure something, or choose a device.
const AMOUNTS: &str = "b bs n w h j batch batchsize num count per max min size length width height \
    steps epochs iters iterations frames samples images seeds workers threads jobs gpu gpus device";

/// In order, from the likeliest seed to the least likely.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// `--seed`.
    TheSeed,
    /// `--noise-seed` or `--seed-value`, but neither `--num-seeds` nor `--seed-frames`.
    SomeSeed,
    Unknown,
    Amount,
}

impl Meaning {
    pub fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let words = name.split(|letter: char| !letter.is_alphanumeric());
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let is_amount = |word: &&str| AMOUNTS.split(' ').any(|amount| amount == *word);
        let counts = |word: &&str| ["n", "num", "count", "per", "max"].contains(word);
        match &words[..] {
            ["seed"] => Self::TheSeed,
            [.., "seed", "value" | "number"] => Self::SomeSeed,
            [.., last] if last.ends_with("seed") && !words.iter().any(counts) => Self::SomeSeed,
            _ if words.iter().any(is_amount) => Self::Amount,
            _ => Self::Unknown,
        }
    }

    pub fn is_seed(self) -> bool {
        matches!(self, Self::TheSeed | Self::SomeSeed)
    }
}
