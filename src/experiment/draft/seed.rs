//! Finds the argument that a run took its seed from.

use std::fs;
use std::path::PathBuf;

use super::words::{Value, Words};
use crate::base::Seed;
use crate::protocol::{Role, Seeder, Site};
use crate::trace::Trace;

/// A file of settings is no larger than this.
const MOST_BYTES_OF_SETTINGS: u64 = 1 << 16;

/// How a command gets its seed.
pub enum SeedPlace {
    /// A generator was seeded with this argument's value, which the `rivals` have too.
    Argument {
        name: String,
        seeding: Seeding,
        rivals: Vec<String>,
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

/// Finds the seed among `words`, and puts `{seed}` in its place.
pub fn find(words: &mut Words, trace: &Trace) -> SeedPlace {
    let (seedings, numbers) = (seedings(trace), words.numbers());
    let is_named = |value: &Value| value.name.to_lowercase().contains("seed");
    // A number that is written on the seeding's own line equals an argument only by chance.
    let seeding_with = |value: &Value| {
        let is_written = |it: &Seeding| {
            it.site.iter().flat_map(|it| &it.text).any(|line| holds(line, value.text))
        };
        seedings
            .iter()
            .find(|it| value.text.parse() == Ok(it.seed.0) && (is_named(value) || !is_written(it)))
    };
    let mut used = Vec::from_iter(numbers.iter().filter_map(|it| Some((it, seeding_with(it)?))));
    used.sort_by_key(|it| !is_named(it.0));

    if let Some(&(value, seeding)) = used.first() {
        words.replace(value, "{seed}".to_owned());
        let rivals = used[1..].iter().map(|it| it.0.in_words()).collect();
        SeedPlace::Argument { name: value.in_words(), seeding: seeding.clone(), rivals }
    } else if let Some(value) = numbers.iter().find(|it| is_named(it)) {
        words.replace(value, "{seed}".to_owned());
        SeedPlace::NamedOnly { name: value.in_words() }
    } else if let Some(seeding) = seedings.first() {
        let is_small =
            |path: &&PathBuf| path.metadata().is_ok_and(|it| it.len() <= MOST_BYTES_OF_SETTINGS);
        let has_it = |path: &&PathBuf| {
            fs::read_to_string(path).is_ok_and(|it| holds(&it, &seeding.seed.to_string()))
        };
        let file = trace.reads.iter().map(|it| &it.path).filter(is_small).find(has_it);
        SeedPlace::Elsewhere { seeding: seeding.clone(), file: file.cloned() }
    } else if trace.is_watched() {
        SeedPlace::Unseeded
    } else {
        SeedPlace::Unwatched
    }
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
    text.split(|it: char| !it.is_alphanumeric() && !"_.".contains(it)).any(|piece| piece == number)
}
