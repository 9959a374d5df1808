//! Finds which frame of one trial answers to which of another, where the names of their files differ.
//!
//! A seed, a time or a uuid in a file's name can change the order of the files, and that moves no
//! frame. Contents decide only among files that no steady part of their names tells apart, so frames
//! that trade steady names have moved.

mod names;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Trial;
use crate::base::base_name;
use crate::frames::FrameHash;

/// The name of a frame's file, and the frame's content.
pub type NamedFrame = (Arc<str>, FrameHash);

/// The frames of the trials so far, each in the order of the first trial's.
#[derive(Default)]
pub struct FrameOrder {
    earlier: Vec<Vec<NamedFrame>>,
}

impl FrameOrder {
    /// For each frame of the first trial, the place of its counterpart among those of `trial`. None
    /// if that is its own place. The trial is paired with the earlier one that is most like it,
    /// because the repeat of a second seed may share neither a name nor a frame with the first trial.
    pub fn add(&mut self, trial: &Trial) -> Option<Vec<usize>> {
        let contents = trial.frames.iter().map(|frame| frame.content);
        self.add_frames(trial.file_names().into_iter().zip(contents).collect())
    }

    fn add_frames(&mut self, own: Vec<NamedFrame>) -> Option<Vec<usize>> {
        let has_first_names = self.earlier.first().is_some_and(|first| {
            first.iter().map(|(file, _)| file).eq(own.iter().map(|(file, _)| file))
        });
        if own.is_empty() || has_first_names {
            return None;
        }
        let contents: HashSet<_> = own.iter().map(|(_, content)| content).collect();
        let shared = |frames: &[NamedFrame]| {
            frames.iter().filter(|(_, content)| contents.contains(content)).count()
        };
        let comparable = self.earlier.iter().filter(|frames| frames.len() == own.len());
        let closest = comparable.min_by_key(|frames| Reverse(shared(frames)));
        let places = closest.and_then(|frames| match_frames(frames, &own));
        self.earlier.push(match &places {
            Some(places) => places.iter().map(|&place| own[place].clone()).collect(),
            None => own,
        });
        places
    }
}

impl Trial {
    /// The name of each frame's file, in the order of its own files.
    pub fn file_names(&self) -> Vec<Arc<str>> {
        self.labels.iter().map(|label| label.file.clone()).collect()
    }

    /// The hash of each frame's bits, in the order that they are judged in.
    pub fn paired_hashes(&self) -> Vec<FrameHash> {
        self.paired().map(|frame| frame.hash).collect()
    }

    /// Whether its files are put in order by a part of their names that its `repeat` does not share.
    pub fn has_unsteady_order(&self, repeat: &Self) -> bool {
        let (ours, theirs) = (self.file_names(), repeat.file_names());
        names::ordering_words(&ours) != names::ordering_words(&theirs)
    }
}

/// For each frame of `first`, the place in `own` of the same frame. None if that is its own place.
pub fn match_frames(first: &[NamedFrame], own: &[NamedFrame]) -> Option<Vec<usize>> {
    if first.len() != own.len() {
        return None;
    }
    let files = [files_of(first), files_of(own)];
    let mut rest = FileGroup { theirs: files[0].iter().collect(), ours: files[1].iter().collect() };
    let mut pairs = rest.take_unique_pairs(|file| file.name);
    pairs.extend(rest.take_unique_pairs(|file| base_name(Path::new(file.name))));
    for mut group in names::split_by_steady_parts(rest) {
        pairs.extend(group.take_pairs(|file| &file.contents));
        pairs.extend(group.take_pairs_that_share_a_frame());
        pairs.extend(group.theirs.into_iter().zip(group.ours));
    }

    let mut places = vec![None; first.len()];
    for (theirs, ours) in pairs {
        for (&frame, &place) in theirs.places.iter().zip(&ours.places) {
            places[frame] = Some(place);
        }
    }
    // Paired files may differ in length. What is left over is paired in order.
    let taken: HashSet<_> = places.iter().flatten().copied().collect();
    let mut free = (0..own.len()).filter(|place| !taken.contains(place));
    let places = places.into_iter().map(|place| place.or_else(|| free.next()));
    places.collect::<Option<Vec<_>>>().filter(|places| !places.is_sorted())
}

/// One file of a trial, with its frames.
struct FrameFile<'a> {
    name: &'a str,
    places: Vec<usize>,
    contents: Vec<FrameHash>,
}

fn files_of(frames: &[NamedFrame]) -> Vec<FrameFile<'_>> {
    let mut files = IndexMap::new();
    for (place, (name, content)) in frames.iter().enumerate() {
        let new_file = || FrameFile { name, places: Vec::new(), contents: Vec::new() };
        let file = files.entry(name).or_insert_with(new_file);
        file.places.push(place);
        file.contents.push(*content);
    }
    files.into_values().collect()
}

type FilePair<'a> = (&'a FrameFile<'a>, &'a FrameFile<'a>);

/// The files of two trials that are still to be paired with each other.
#[derive(Default)]
struct FileGroup<'a> {
    theirs: Vec<&'a FrameFile<'a>>,
    ours: Vec<&'a FrameFile<'a>>,
}

impl<'a> FileGroup<'a> {
    /// A group for each key. The keys are given in the order of each side's files.
    fn split_by<K: Hash + Eq>(&self, theirs: Vec<K>, ours: Vec<K>) -> Vec<Self> {
        let mut groups: IndexMap<K, Self> = IndexMap::new();
        for (key, file) in theirs.into_iter().zip(&self.theirs) {
            groups.entry(key).or_default().theirs.push(file);
        }
        for (key, file) in ours.into_iter().zip(&self.ours) {
            groups.entry(key).or_default().ours.push(file);
        }
        groups.into_values().collect()
    }

    fn with_equal<K: Hash + Eq>(&self, key: impl Fn(&'a FrameFile) -> K) -> Vec<Self> {
        let keys = |files: &[&'a FrameFile]| files.iter().map(|file| key(file)).collect();
        self.split_by(keys(&self.theirs), keys(&self.ours))
    }

    /// Takes out the files that have equal keys, in order.
    fn take_pairs<K: Hash + Eq>(&mut self, key: impl Fn(&'a FrameFile) -> K) -> Vec<FilePair<'a>> {
        let groups = self.with_equal(key).into_iter();
        self.take(groups.flat_map(|group| group.theirs.into_iter().zip(group.ours)).collect())
    }

    /// Takes out the files whose key one file of each trial has.
    fn take_unique_pairs<K: Hash + Eq>(
        &mut self,
        key: impl Fn(&'a FrameFile) -> K,
    ) -> Vec<FilePair<'a>> {
        let only_pair = |group: Self| match (&group.theirs[..], &group.ours[..]) {
            ([theirs], [ours]) => Some((*theirs, *ours)),
            _ => None,
        };
        self.take(self.with_equal(key).into_iter().filter_map(only_pair).collect())
    }

    /// Takes out the files that have an equal frame at one place, as videos do that part later.
    fn take_pairs_that_share_a_frame(&mut self) -> Vec<FilePair<'a>> {
        let frames = |file: &'a FrameFile| file.contents.iter().enumerate();
        let owners = self.ours.iter().flat_map(|&file| frames(file).map(move |key| (key, file)));
        let owners: HashMap<_, _> = owners.into_group_map();
        // A frame that several files have, such as a black one, says nothing.
        let only_owner = |frame| owners.get(&frame)?.iter().copied().exactly_one().ok();
        let pairs =
            self.theirs.iter().filter_map(|&file| Some((file, frames(file).find_map(only_owner)?)));
        self.take(pairs.unique_by(|(_, ours)| ours.name).collect())
    }

    fn take(&mut self, pairs: Vec<FilePair<'a>>) -> Vec<FilePair<'a>> {
        let (theirs, ours): (HashSet<_>, HashSet<_>) =
            pairs.iter().map(|(theirs, ours)| (theirs.name, ours.name)).unzip();
        self.theirs.retain(|file| !theirs.contains(file.name));
        self.ours.retain(|file| !ours.contains(file.name));
        pairs
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/trial/pairing.rs"]
mod tests;
