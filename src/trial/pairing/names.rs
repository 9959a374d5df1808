//! The parts of files' names that stay from trial to trial, such as the index beside a uuid.

use std::sync::Arc;

use itertools::Itertools;

use super::FileGroup;

/// A file's name, and its words without those that every name of its group has. A temporary name may
/// have an underscore in it, which would shift those.
struct FileName<'a> {
    whole: &'a str,
    words: Vec<&'a str>,
}

/// A part that every name can be asked for.
#[derive(Clone, Copy)]
enum NamePart {
    WordFromStart(usize),
    WordFromEnd(usize),
    /// All but the digits.
    Wording,
    NumberFromEnd(usize),
}

/// Splits a group until no steady part of their names tells the files of one group apart.
pub(super) fn split_by_steady_parts(group: FileGroup) -> Vec<FileGroup> {
    let mut waiting = vec![group];
    let mut finished = Vec::new();
    while let Some(group) = waiting.pop() {
        match split_once(&group) {
            Some(groups) => waiting.extend(groups),
            None => finished.push(group),
        }
    }
    finished
}

/// Splits a group by the first part that has the same values, equally often, in both trials. Asking
/// that of all the files keeps two random names from being paired by a likeness that is chance.
fn split_once<'a>(group: &FileGroup<'a>) -> Option<Vec<FileGroup<'a>>> {
    if group.theirs.len() < 2 || group.theirs.len() != group.ours.len() {
        return None;
    }
    let names = FileName::all_of(group);
    let split = |mut theirs: Vec<Option<String>>| {
        if theirs.iter().flatten().all_equal() {
            return None;
        }
        let ours = theirs.split_off(group.theirs.len());
        let groups = group.split_by(theirs, ours);
        groups.iter().all(|group| group.theirs.len() == group.ours.len()).then_some(groups)
    };
    let by_value = |part: &NamePart| split(names.iter().map(|name| part.of(name)).collect());
    let by_count = |part: &NamePart| {
        let (theirs, ours) = names.split_at(group.theirs.len());
        split([part.counts(theirs)?, part.counts(ours)?].concat())
    };
    let parts = NamePart::all_of(&names);
    parts.iter().find_map(by_value).or_else(|| parts.iter().find_map(by_count))
}

impl<'a> FileName<'a> {
    /// The names of one trial's files, and then those of the other's.
    fn all_of(group: &FileGroup<'a>) -> Vec<Self> {
        let files = group.theirs.iter().chain(&group.ours);
        let names = files.map(|file| Self { whole: file.name, words: words(file.name).collect() });
        let mut names = names.collect_vec();
        for word in words(names[0].whole) {
            let place_in = |name: &Self| name.words.iter().position(|own| *own == word);
            let places: Option<Vec<_>> = names.iter().map(place_in).collect();
            for (name, place) in names.iter_mut().zip(places.unwrap_or_default()) {
                name.words.remove(place);
            }
        }
        names
    }
}

impl NamePart {
    fn all_of(names: &[FileName]) -> Vec<Self> {
        let most_words = names.iter().map(|name| name.words.len()).max().unwrap_or(0);
        let mut parts = Vec::from_iter((0..most_words).map(Self::WordFromEnd));
        parts.extend((0..most_words).map(Self::WordFromStart));
        parts.push(Self::Wording);
        // Where the wording varies, digits may be pieces of a uuid.
        if names.iter().map(|name| wording(name.whole)).all_equal() {
            let most_numbers = names.iter().map(|name| numbers(name.whole).count()).max();
            parts.extend((0..most_numbers.unwrap_or(0)).map(Self::NumberFromEnd));
        }
        parts
    }

    fn of(self, name: &FileName) -> Option<String> {
        let part = match self {
            Self::WordFromStart(place) => *name.words.get(place)?,
            Self::WordFromEnd(place) => *name.words.iter().nth_back(place)?,
            Self::Wording => return Some(wording(name.whole)),
            Self::NumberFromEnd(place) => numbers(name.whole).nth_back(place)?,
        };
        Some(part.to_owned())
    }

    /// The values counted from the least, if they are those of a counter that goes on from run to run.
    fn counts(self, names: &[FileName]) -> Option<Vec<Option<String>>> {
        let number = |name: &FileName| self.of(name)?.parse::<u64>().ok();
        let numbers: Vec<_> = names.iter().map(number).collect::<Option<_>>()?;
        let (least, most) = numbers.iter().minmax().into_option()?;
        let is_counter = most - least == numbers.len() as u64 - 1 && numbers.iter().all_unique();
        is_counter
            .then(|| numbers.iter().map(|number| Some((number - least).to_string())).collect())
    }
}

/// For each file and the next, the first words in which their names differ.
pub(super) fn ordering_words(names: &[Arc<str>]) -> Vec<Option<(&str, &str)>> {
    let neighbours = names.iter().unique().tuple_windows();
    neighbours.map(|(one, next)| words(one).zip(words(next)).find(|(a, b)| a != b)).collect()
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn numbers(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|letter: char| !letter.is_ascii_digit()).filter(|number| !number.is_empty())
}

fn wording(name: &str) -> String {
    name.replace(|letter: char| letter.is_ascii_digit(), "")
}
