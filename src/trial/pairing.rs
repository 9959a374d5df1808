//! Finds which frame of one trial answers to which of another, where the names of their files differ.
//!
//! A seed or a time in a file's name can change the order of the files, and that moves no frame.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::path::Path;

use crate::frames::{FrameHash, Label};
use crate::report::base_name;

/// Where each frame is from, and its content.
pub type Placed<'a> = [(&'a Label, FrameHash)];

/// For each frame of `first`, the place in `own` of the same frame. None if that is its own place.
pub fn places(first: &Placed, own: &Placed) -> Option<Vec<usize>> {
    let is_alike = |(one, other): (&(_, FrameHash), &(_, FrameHash))| one.1 == other.1;
    if first.len() != own.len() || first.iter().zip(own).all(is_alike) {
        return None;
    }
    let mut pairs = Pairs { first, own, places: vec![None; first.len()] };
    let within = |label: &Label| (label.name.clone(), label.index);
    let name = |label: &Label| base_name(Path::new(&*label.file));
    let wording = |text: &str| text.replace(|it: char| it.is_ascii_digit(), "");
    pairs.join_by(1, |label, _| (label.file.clone(), within(label)));
    pairs.join_by(1, |label, _| (name(label), within(label)));
    // A number that both trials have, and that no other file does, is a frame's own.
    let most_numbers = first.iter().map(|it| numbers(&it.0.file).len()).max().unwrap_or(0);
    for place in 0..most_numbers {
        let number = |label: &Label| numbers(&label.file).get(place).map(|&it| it.to_owned());
        pairs.join_by(1, |label, _| (wording(&name(label)), number(label), within(label)));
    }
    pairs.join_by(1, |label, _| (wording(&label.file), within(label)));
    pairs.join_by(usize::MAX, |label, content| (content, within(label)));
    pairs.join_by(usize::MAX, |label, _| (wording(&name(label)), within(label)));
    pairs.join_by(usize::MAX, |_, _| ());
    let places: Vec<_> = pairs.places.into_iter().collect::<Option<_>>()?;
    (!places.is_sorted()).then_some(places)
}

/// From the last to the first.
fn numbers(file: &str) -> Vec<&str> {
    file.rsplit(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty()).collect()
}

struct Pairs<'a> {
    first: &'a Placed<'a>,
    own: &'a Placed<'a>,
    places: Vec<Option<usize>>,
}

impl Pairs<'_> {
    /// Pairs in order the frames still left that have one key, if each trial has as many of them
    /// and no more than `most`.
    fn join_by<K: Hash + Eq>(&mut self, most: usize, key: impl Fn(&Label, FrameHash) -> K) {
        let mut is_taken = vec![false; self.own.len()];
        self.places.iter().flatten().for_each(|&place| is_taken[place] = true);
        let mut groups: HashMap<K, [VecDeque<usize>; 2]> = HashMap::new();
        for (at, &(label, content)) in
            self.first.iter().enumerate().filter(|it| self.places[it.0].is_none())
        {
            groups.entry(key(label, content)).or_default()[0].push_back(at);
        }
        for (at, &(label, content)) in self.own.iter().enumerate().filter(|it| !is_taken[it.0]) {
            groups.entry(key(label, content)).or_default()[1].push_back(at);
        }
        for [theirs, ours] in groups
            .into_values()
            .filter(|[theirs, ours]| theirs.len() == ours.len() && ours.len() <= most)
        {
            theirs.into_iter().zip(ours).for_each(|(at, place)| self.places[at] = Some(place));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is written as `FILE=CONTENT`.
    fn pair(first: &str, own: &str) -> Option<Vec<usize>> {
        let parse = |text: &str| -> Vec<_> {
            let frames = text.split(' ').map(|it| it.split_once('=').unwrap());
            let label = |file: &str| Label { file: file.into(), name: None, index: None };
            frames
                .map(|(file, content)| (label(file), FrameHash(blake3::hash(content.as_bytes()))))
                .collect()
        };
        let both = [parse(first), parse(own)];
        let [first, own] =
            both.each_ref().map(|all| Vec::from_iter(all.iter().map(|it| (&it.0, it.1))));
        places(&first, &own)
    }

    #[test]
    fn files_that_only_changed_places_are_paired_again() {
        assert_eq!(pair("1234-out=a 3000-in=b", "3000-in=b 5681-out=c"), Some(vec![1, 0]));
        assert_eq!(pair("t1/1234=a t1/3000=b", "t2/3000=b t2/5681=c"), Some(vec![1, 0]));
        assert_eq!(pair("s_17=a s_52=b", "s_20=b s_93=a"), Some(vec![1, 0]));
        assert_eq!(pair("ab=a cd=b ef=c", "gh=c ij=a kl=d"), Some(vec![1, 2, 0]));
    }

    #[test]
    fn frames_that_trade_places_under_steady_names_have_moved() {
        assert_eq!(pair("0=a 1=b", "0=b 1=a"), None);
        assert_eq!(pair("t1/0=a t1/1=b", "t2/0=b t2/1=a"), None);
        assert_eq!(pair("1234-0=a 1234-1=b", "5681-0=b 5681-1=a"), None);
    }
}
