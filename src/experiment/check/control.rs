//! The control: a render that repeats, which every variation is compared with.

use super::lab::Lab;
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{Effect, Factor, Topic};
use crate::frames::{Distance, FrameSet};
use crate::trace::{Origin, Origins, Source};
use crate::trial::{Spec, Trial, Undecoded};

/// Where frames do not repeat, a change counts only if it is this many times their own noise.
const ABOVE_NOISE: f64 = 4.0;

/// Repeats can be close by luck. If the noise is one number, n of them are all within 1/R of a
/// change about once in R^(n-1) checks, and a change counts once that is rarer than this.
const BEYOND_LUCK: f64 = 3e4;
/// The odds that count for the seed's own effect. They are lower, since it blames no line.
const BEYOND_LUCK_FOR_A_SEED: f64 = 200.0;
/// The most renders of one seed that are made to tell a change from their noise.
const MOST_REPEATS: u32 = 9;

#[derive(Clone)]
pub struct Control<'e> {
    evidence: &'e Evidence,
    pub reference: &'e Trial,
    /// What variations are made from. It gives the reference's frames.
    pub recipe: Spec,
    /// The reference, and the renders that should be like it.
    pub repeats: Vec<&'e Trial>,
    /// The other seed, under the same recipe.
    pub other: &'e Trial,
    pub origins: Origins,
    /// The frames that differ among the repeats, and the furthest that they do.
    pub unsteady: FrameSet,
    pub noise: Distance,
}

impl<'e> Control<'e> {
    /// The control of `repeats` that are known to agree, or that are yet to be measured.
    pub fn new(lab: &Lab<'e>, recipe: Spec, repeats: Vec<&'e Trial>, other: &'e Trial) -> Self {
        let reference = repeats[0];
        Self {
            evidence: lab.evidence,
            reference,
            recipe,
            origins: origins_of(lab.evidence, &repeats, other),
            unsteady: repeats.iter().flat_map(|trial| reference.differs_from(trial)).collect(),
            noise: Distance::default(),
            repeats,
            other,
        }
    }

    pub fn frame_count(&self) -> usize {
        self.reference.frames.len().max(self.other.frames.len()).max(1)
    }

    pub fn all_frames(&self) -> FrameSet {
        FrameSet::all(self.frame_count())
    }

    /// The reference's sources that have this origin.
    pub fn sources(&self, origin: Origin) -> impl Iterator<Item = &'e Source> {
        let all = self.reference.trace.sources.iter();
        all.filter(move |source| self.origins.is(source.key.stream, origin))
    }

    /// The reference's undecoded outputs that every repeat wrote alike, and those that some did not.
    pub fn files(&self) -> (Vec<&'e Undecoded>, Vec<&'e Undecoded>) {
        let repeats = |file: &&Undecoded| self.repeats.iter().all(|trial| trial.wrote(&file.hash));
        self.reference.undecoded.iter().partition(repeats)
    }

    /// Compares `varied` with the reference.
    pub fn effect(
        &self,
        varied: &'e Trial,
        topic: Topic,
        factors: Vec<Factor>,
    ) -> Step<Effect<'e>> {
        let base = self.reference;
        let moved = self.moved(varied)?;
        let is_of_fixed = topic == Topic::Draws(Origin::Fixed);
        // A file that the seed changes too is not made of fixed noise alone.
        let has_moved = |file: &&Undecoded| {
            !varied.wrote(&file.hash) && (!is_of_fixed || self.other.wrote(&file.hash))
        };
        let (steady_files, _) = self.files();
        let moved_files = steady_files.into_iter().filter(has_moved).map(|file| file.name.clone());
        let needs_sizes =
            is_of_fixed || matches!(topic, Topic::Seed | Topic::Draws(Origin::Seeded));
        let sizes = if needs_sizes { self.evidence.distances(base, varied)? } else { &[] };
        let (moved_files, is_drowned) = (moved_files.collect(), self.noise.is_visible());
        Ok(Effect { base, varied, topic, factors, moved, moved_files, sizes, is_drowned })
    }

    /// The frames of `trial` that are further from the reference than its own repeats are. One that
    /// neither seed has counts as the last that they do have.
    pub fn moved(&self, trial: &Trial) -> Step<FrameSet> {
        let differing = self.reference.differs_from(trial);
        let within_output = |frame: usize| frame.min(self.frame_count() - 1);
        if self.unsteady.is_empty() || differing.is_empty() {
            return Ok(differing.iter().map(within_output).collect());
        }
        let distances = self.evidence.distances(self.reference, trial)?;
        let is_same_seed = self.reference.spec.seed == trial.spec.seed;
        let odds = if is_same_seed { BEYOND_LUCK } else { BEYOND_LUCK_FOR_A_SEED };
        let mut moved = Vec::new();
        for frame in differing {
            // A frame may have repeated by luck, so a faint change proves nothing there either.
            let is_plain = !self.unsteady.contains(frame) && distances[frame].is_visible();
            if is_plain || self.stands_out(distances[frame], odds)? {
                moved.push(within_output(frame));
            }
        }
        Ok(moved.into_iter().collect())
    }

    /// Whether `change` is too far above the repeats' noise to be luck, at these `odds`. It renders
    /// further repeats only for as long as they could alter the answer.
    fn stands_out(&self, change: Distance, odds: f64) -> Step<bool> {
        let mut noise = self.noise.rms;
        for repeats in self.repeats.len() as u32.. {
            if change.rms <= ABOVE_NOISE * noise {
                return Ok(false);
            }
            let needed = odds.powf(1.0 / f64::from(repeats - 1));
            if repeats >= MOST_REPEATS || change.rms > needed * noise {
                break;
            }
            let again = self.evidence.trial(self.recipe.repeated(repeats + 1))?;
            if !again.is_blank() {
                noise = noise.max(self.evidence.distance(self.reference, again)?.rms);
            }
        }
        Ok(true)
    }
}

/// The origin of each stream of `repeats`, which have one seed, where `other` has another.
pub fn origins_of(evidence: &Evidence, repeats: &[&Trial], other: &Trial) -> Origins {
    let traces = Vec::from_iter(repeats.iter().map(|trial| &trial.trace));
    let mut origins = Origins::compare(&traces, &other.trace);
    // A stream that only a first call begins is missing from a later one, and has not changed.
    for trace in &traces {
        for source in trace.sources.iter().filter(|source| evidence.is_drawn_once(source)) {
            let stream = trace.stream_of(source);
            let twin = other.trace.stream(stream.id);
            if !stream.entropy && traces.iter().any(|trace| trace.stream(stream.id).is_none()) {
                let has_changed = twin.is_some_and(|twin| twin.state != stream.state);
                origins.set(stream.id, if has_changed { Origin::Seeded } else { Origin::Fixed });
            }
        }
    }
    origins
}
