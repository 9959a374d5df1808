//! Finds the argument that a run took its seed from.
//!
//! A check puts numbers in the thousands there, which could fill the memory or the disk if it were a
//! batch size. So an argument whose value may equal a seed only by chance gets no `{seed}`.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::option_names::Meaning;
use super::words::{Value, Words};
use crate::base::Seed;
use crate::protocol::{Role, Seeder, Site};
use crate::trace::Trace;

/// A script or a file of settings is no larger than this.
const MOST_BYTES_OF_SETTINGS: u64 = 1 << 18;

/// Parts of the names that a seed is written after, in a script or a file of settings.
const SEED_HOLDERS: [&str; 4] = ["seed", "rng", "random_state", "default"];

/// How a command gets its seed.
pub enum SeedPlace {
    /// A generator was seeded with this argument's value. The `rivals` have such values too, and a
    /// name has settled it.
    Argument {
        name: String,
        seeding: Seeding,
        rivals: Vec<String>,
    },
    /// These arguments have values that seeded a generator, and nothing shows which gave the seed, if any.
    Unsure {
        names: Vec<String>,
        seeding: Seeding,
    },
    /// An argument has the name of a seed, though no generator was seen to get its value.
    NamedOnly {
        name: String,
    },
    /// A generator was seeded with a number that is in no argument, but may be in a file that was read.
    Elsewhere {
        seeding: Seeding,
        file: Option<PathBuf>,
    },
    /// No generator was seeded with a number.
    Unseeded,
    Unwatched,
}

#[derive(Clone)]
pub struct Seeding {
    pub generator: String,
    pub seed: Seed,
    pub site: Option<Site>,
}

/// An argument, and a seeding with its value.
struct Candidate<'a> {
    value: &'a Value<'a>,
    seeding: &'a Seeding,
}

/// Finds the seed among `words`, and puts `{seed}` in its place.
pub fn find(words: &mut Words, trace: &Trace) -> SeedPlace {
    let seedings = seedings(trace);
    let mut numbers = words.numbers();
    numbers.sort_by_key(|value| Meaning::of(value.name));
    let candidates =
        numbers.iter().filter_map(|value| Candidate::of(value, &seedings)).collect_vec();
    let named = numbers.iter().find(|value| Meaning::of(value.name).is_seed());

    let chosen = match &candidates[..] {
        [first, ..] if Meaning::of(first.value.name).is_seed() => Some(first),
        [only] if !only.may_be_chance(words, trace) => Some(only),
        _ => None,
    };
    if let Some(Candidate { value, seeding }) = chosen {
        words.replace(value, "{seed}".to_owned());
        let rivals = candidates[1..].iter().map(|rival| rival.value.in_words()).collect();
        SeedPlace::Argument { name: value.in_words(), seeding: (*seeding).clone(), rivals }
    } else if let Some(value) = named {
        words.replace(value, "{seed}".to_owned());
        SeedPlace::NamedOnly { name: value.in_words() }
    } else if let Some(first) = candidates.first() {
        let names = candidates.iter().map(|candidate| candidate.value.in_words()).collect();
        SeedPlace::Unsure { names, seeding: first.seeding.clone() }
    } else if let Some(seeding) = seedings.first() {
        let has_seed = |path: &&PathBuf| {
            small_text(path).is_some_and(|text| holds(&text, &seeding.seed.to_string()))
        };
        let file = trace.reads.iter().map(|read| &read.path).find(has_seed);
        SeedPlace::Elsewhere { seeding: seeding.clone(), file: file.cloned() }
    } else if trace.is_watched() {
        SeedPlace::Unseeded
    } else {
        SeedPlace::Unwatched
    }
}

impl<'a> Candidate<'a> {
    fn of(value: &'a Value<'a>, seedings: &'a [Seeding]) -> Option<Self> {
        // A number that is written on the seeding's own line equals an argument only by chance.
        let is_written = |seeding: &Seeding| {
            seeding.site.iter().flat_map(|site| &site.text).any(|line| holds(line, value.text))
        };
        let is_named = Meaning::of(value.name).is_seed();
        let has_value = |seeding: &&Seeding| {
            value.text.parse() == Ok(seeding.seed.0) && (is_named || !is_written(seeding))
        };
        Some(Self { value, seeding: seedings.iter().find(has_value)? })
    }

    /// Whether the seed could have had this value without the argument: it is named like an amount, or
    /// the program's own files give that number to a seed or to another option's default.
    fn may_be_chance(&self, words: &Words, trace: &Trace) -> bool {
        let Value { name, text, .. } = *self.value;
        let chains = trace.streams.iter().filter_map(|stream| trace.chain(stream.chain?));
        let sites = chains.flat_map(|chain| &chain.sites);
        let scripts = sites.filter(|site| !site.library).map(|site| Path::new(&site.file));
        let named_files = words.values().into_iter().map(|value| Path::new(value.text));
        let read_files = trace.reads.iter().map(|read| &*read.path);
        let mut texts =
            scripts.chain(named_files).chain(read_files).unique().filter_map(small_text);

        let declares_option =
            |line: &str| !name.is_empty() && line.split(['"', '\'']).any(|part| part == name);
        let gives_number = |line: &str| {
            let lower = line.to_lowercase();
            SEED_HOLDERS.iter().any(|word| is_assigned(&lower, word, text))
                && !declares_option(line)
        };
        Meaning::of(name) == Meaning::Amount || texts.any(|text| text.lines().any(gives_number))
    }
}

/// Whether `number` comes right after a name that has `word` in it, as in `SEED = 2`, `"seed": 2`,
/// `default=2` and `get("seed", 2)`.
fn is_assigned(line: &str, word: &str, number: &str) -> bool {
    let terms = terms(line).filter(|term| !["", "int", "or"].contains(term));
    terms.tuple_windows().any(|(name, value)| name.contains(word) && value == number)
}

fn small_text(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    let is_small = file.is_file() && file.len() <= MOST_BYTES_OF_SETTINGS;
    is_small.then(|| fs::read_to_string(path).ok()).flatten()
}

/// The program's seedings with a number, those of streams that were drawn from first. A library's
/// seedings as it is imported are left out.
fn seedings(trace: &Trace) -> Vec<Seeding> {
    let mut streams =
        Vec::from_iter(trace.streams.iter().filter(|it| it.by == Some(Seeder::Renderer)));
    streams.sort_by_cached_key(|stream| trace.sources.iter().all(|it| it.key.stream != stream.id));
    let seedings = streams.into_iter().filter_map(|stream| {
        let chain = stream.chain.and_then(|id| trace.chain(id));
        if chain.is_some_and(|it| it.role == Role::Setup) {
            return None;
        }
        let site = chain.and_then(|it| it.sites.first()).cloned();
        Some(Seeding { generator: stream.name.clone(), seed: stream.seed?, site })
    });
    seedings.collect()
}

/// Whether `number` stands alone somewhere in `text`.
fn holds(text: &str, number: &str) -> bool {
    terms(text).any(|term| term == number)
}

/// The names and the numbers in a text.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"_.".contains(letter))
}
