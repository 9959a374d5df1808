//! Finds which frame of one trial answers to which of another, where the names of their files differ.
//!
//! A seed or a time in a file's name can change the order of the files, and that moves no frame.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;

use crate::base::base_name;
use crate::frames::{FrameHash, Label};

/// Where a frame is from, and its content.
pub type NamedFrame = (Label, FrameHash);

/// For each frame of `first`, the place in `own` of the same frame. None if that is its own place.
pub fn match_frames(first: &[NamedFrame], own: &[NamedFrame]) -> Option<Vec<usize>> {
    if first.len() != own.len() || first.iter().zip(own).all(|(one, other)| one.1 == other.1) {
        return None;
    }
    let mut pairs = FramePairs { first, own, places: vec![None; first.len()] };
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

/// The numbers in a file's name, from the last to the first.
fn numbers(file: &str) -> Vec<&str> {
    file.rsplit(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty()).collect()
}

struct FramePairs<'a> {
    first: &'a [NamedFrame],
    own: &'a [NamedFrame],
    places: Vec<Option<usize>>,
}

impl FramePairs<'_> {
    /// Pairs in order the unpaired frames that share a key, if each trial has equally many of them
    /// and no more than `most`.
    fn join_by<K: Hash + Eq>(&mut self, most: usize, key: impl Fn(&Label, FrameHash) -> K) {
        let mut is_taken = vec![false; self.own.len()];
        self.places.iter().flatten().for_each(|&place| is_taken[place] = true);
        let mut groups: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
        for (at, (theirs, ours)) in self.first.iter().zip(self.own).enumerate() {
            if self.places[at].is_none() {
                groups.entry(key(&theirs.0, theirs.1)).or_default()[0].push(at);
            }
            if !is_taken[at] {
                groups.entry(key(&ours.0, ours.1)).or_default()[1].push(at);
            }
        }
        let is_even =
            |[theirs, ours]: &[Vec<_>; 2]| theirs.len() == ours.len() && ours.len() <= most;
        for [theirs, ours] in groups.into_values().filter(is_even) {
            theirs.into_iter().zip(ours).for_each(|(at, place)| self.places[at] = Some(place));
        }
    }
}
