//! Tells a generator from other code that has its constant, by what it multiplies in a row.
//!
//! A hash table may multiply by the same number, and never follows the generator's recurrence.

const TWISTER: u64 = 1_812_433_253;
/// The 64-bit Mersenne Twister has this one too.
const PCG: u64 = 6_364_136_223_846_793_005;
const SPLITMIX: u64 = 0xBF58_476D_1CE4_E5B9;
pub const MULTIPLIERS: [u64; 3] = [TWISTER, PCG, SPLITMIX];

/// What SplitMix adds to its state for each number.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
/// The most words in a Twister's state.
const WORDS: u64 = 624;
/// A Twister that is seeded with an array starts from this, and mixes the array in by other code.
const BEFORE_AN_ARRAY: u64 = 19_650_218;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generator {
    Twister,
    Twister64,
    /// It also stretches a seed for Rust's `StdRng`.
    Pcg,
    /// It also stretches a seed for xoshiro, and so for Rust's `SmallRng`.
    SplitMix,
}

impl Generator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Twister => "mt19937",
            Self::Twister64 => "mt19937_64",
            Self::Pcg => "PCG",
            Self::SplitMix => "SplitMix64",
        }
    }
}

/// Multiplications by one constant, each of which follows from the one before.
#[derive(Clone, Debug)]
pub struct Recurrence {
    multiplier: u64,
    pub first_operand: u64,
    operand: u64,
    /// The latest product, as the program got it.
    pub product: u64,
    /// How many multiplications it has had.
    pub steps: u64,
    /// What it adds to each product, while it may be a PCG.
    pub increment: Option<u64>,
    /// The index of its second word, while it may be a 64-bit Twister.
    first_index: Option<u64>,
    /// None until the recurrence has been seen to hold.
    pub generator: Option<Generator>,
    /// None if the compiler worked out the first steps, or if the state is not the seed.
    pub seed: Option<u64>,
    /// Whether what it starts from says nothing about the seed.
    pub precedes_an_array: bool,
}

impl Recurrence {
    pub fn begin(multiplier: u64, operand: u64) -> Self {
        let second_word = (BEFORE_AN_ARRAY * TWISTER + 1) & u64::from(u32::MAX);
        let is_arrays = [BEFORE_AN_ARRAY, second_word ^ second_word >> 30].contains(&operand);
        Self {
            multiplier,
            first_operand: operand,
            operand,
            product: 0,
            steps: 1,
            increment: None,
            first_index: None,
            generator: None,
            seed: None,
            precedes_an_array: is_arrays,
        }
    }

    /// Takes `operand` as its next step, unless that does not follow from the last.
    pub fn go_on(&mut self, operand: u64) -> bool {
        let follows = match (self.multiplier, self.generator) {
            (TWISTER, _) => self.twists(Generator::Twister, operand),
            (SPLITMIX, _) => self.mixes(operand),
            (_, Some(Generator::Twister64)) => self.twists(Generator::Twister64, operand),
            _ => self.steps_or_twists(operand),
        };
        if follows {
            self.operand = operand;
            self.steps += 1;
        }
        follows
    }

    /// The index of the word of a Twister's state that `operand` is made from. Each word is the product
    /// before it plus its index.
    fn index_of(&self, generator: Generator, operand: u64) -> Option<u64> {
        let index = word_of(generator, operand).wrapping_sub(self.product);
        let index = if generator == Generator::Twister { u64::from(index as u32) } else { index };
        (1..WORDS).contains(&index).then_some(index)
    }

    fn twists(&mut self, generator: Generator, operand: u64) -> bool {
        let Some(index) = self.index_of(generator, operand) else { return false };
        if self.generator.replace(generator).is_none() {
            self.seed = (index == self.steps).then(|| word_of(generator, self.first_operand));
        }
        true
    }

    /// A PCG adds the same odd number to each product. If that is small, its first steps look like
    /// those of a 64-bit Twister, and the other way round, so several must agree.
    fn steps_or_twists(&mut self, operand: u64) -> bool {
        let added = operand.wrapping_sub(self.product);
        let index = self.index_of(Generator::Twister64, operand);
        if self.steps == 1 {
            self.increment = (added % 2 == 1).then_some(added);
            self.first_index = index;
            return self.increment.is_some() || index.is_some();
        }
        let increment = self.increment.filter(|&increment| increment == added);
        let first_index = self.first_index.filter(|first| index == Some(first + self.steps - 1));
        if increment.is_none() && first_index.is_none() {
            return false;
        }
        (self.increment, self.first_index) = (increment, first_index);
        if increment.is_none() {
            return self.twists(Generator::Twister64, operand);
        }
        self.generator = first_index.is_none().then_some(Generator::Pcg);
        true
    }

    fn mixes(&mut self, operand: u64) -> bool {
        let state_of = |operand: u64| operand ^ operand >> 30 ^ operand >> 60;
        let follows = state_of(operand) == state_of(self.operand).wrapping_add(GOLDEN_RATIO);
        if follows && self.generator.replace(Generator::SplitMix).is_none() {
            self.seed = Some(state_of(self.first_operand).wrapping_sub(GOLDEN_RATIO));
        }
        follows
    }
}

/// The word of a Twister's state that it shifts into itself to get `operand`.
fn word_of(generator: Generator, operand: u64) -> u64 {
    match generator {
        Generator::Twister => u64::from(operand as u32 ^ (operand as u32) >> 30),
        _ => operand ^ operand >> 62,
    }
}

#[cfg(test)]
#[path = "../../../../tests/unit/exec/process/native/recurrence.rs"]
mod tests;
