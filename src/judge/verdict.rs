//! The verdicts, and the rules that choose one.

use itertools::Itertools;
use strum::{IntoStaticStr, VariantArray};

use crate::base::{Exit, named};
use crate::facts::{Culprit, FactorKind, Facts};
use crate::frames::FrameSet;
use crate::trace::Origin;

/// Ordered from best to worst. A target gets the worst verdict that any of its frames has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Deterministic,
    SeedSensitive,
    Inconclusive,
    Nondeterministic,
    SeedLeaky,
    SeedIgnored,
}

named!(Verdict, "verdict");

impl Verdict {
    /// The verdict on the whole output: the worst of its frames', unless an undecoded file is worse.
    pub fn of(facts: &Facts) -> Self {
        if !files_that_ignore_the_seed(facts).is_empty() {
            return Self::SeedIgnored;
        }
        // Where the seed moves other frames, the unproved ones get a warning and not the verdict.
        let has_moved = !facts.frames.with_seed.is_empty();
        let excused = if has_moved { unproved_frames(facts) } else { FrameSet::default() };
        let frames = (0..facts.frames.count).filter(|&frame| !excused.contains(frame));
        let of_frames = frames.map(|frame| Self::of_frame(facts, frame)).max();
        let of_files = (!files_that_leak(facts).is_empty()).then_some(Self::SeedLeaky);
        of_frames.max(of_files).unwrap_or(Self::Inconclusive)
    }

    /// The verdict on one frame. The first rule that fits wins.
    pub fn of_frame(facts: &Facts, frame: usize) -> Self {
        let Facts { frames, gaps, .. } = facts;
        let seed = frames.with_seed.contains(frame);
        let unseeded = frames.with_unseeded.contains(frame);
        let has_fixed_noise = frames.with_fixed.contains(frame) && !frames.marked.contains(frame);
        let is_seedless = !seed && (unseeded || has_fixed_noise);
        let has_open_entry = facts.ledger.first_open().is_some() && !has_failed(facts);
        if frames.unsteady.contains(frame) || frames.with_memory.contains(frame) {
            Self::Nondeterministic
        } else if seed && unseeded {
            Self::SeedLeaky
        } else if is_seedless
            || facts.node_that_ignores_its_seed(&FrameSet::from_iter([frame])).is_some()
        {
            Self::SeedIgnored
        } else if !gaps.doubts.is_empty() || has_open_entry {
            Self::Inconclusive
        } else if seed {
            Self::SeedSensitive
        } else if !gaps.blind_spots.is_empty()
            || !facts.sees_all()
            || frames.non_finite.contains(frame)
        {
            Self::Inconclusive
        } else {
            Self::Deterministic
        }
    }

    /// The frames that get this verdict.
    pub fn frames(self, facts: &Facts) -> FrameSet {
        (0..facts.frames.count).filter(|&frame| Self::of_frame(facts, frame) == self).collect()
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Deterministic | Self::SeedSensitive => Exit::Passed,
            Self::Inconclusive => Exit::Inconclusive,
            Self::Nondeterministic | Self::SeedLeaky | Self::SeedIgnored => Exit::Failed,
        }
    }

    pub fn passes(self) -> bool {
        self.exit() == Exit::Passed
    }
}

/// Whether some frame has a proved fault. The experiment then clears no more than it needs to find that.
fn has_failed(facts: &Facts) -> bool {
    let frames = &facts.frames;
    frames.vary() || !frames.ignoring(&frames.with_fixed).is_empty()
}

/// The frames that would be `deterministic`, if all that might draw could be watched.
pub fn unproved_frames(facts: &Facts) -> FrameSet {
    let is_only_unseen = facts.gaps.doubts.is_empty()
        && facts.gaps.blind_spots.is_empty()
        && !facts.sees_all()
        && facts.ledger.first_open().is_none_or(|entry| entry.factor == FactorKind::Unwatched);
    let frames = &Verdict::Inconclusive.frames(facts) - &facts.frames.non_finite;
    if is_only_unseen { frames } else { FrameSet::default() }
}

/// The undecoded outputs that hold noise, if the seed moves no frame either.
pub fn files_that_ignore_the_seed<'f>(facts: &'f Facts) -> Vec<&'f str> {
    files_of(facts, |_| facts.frames.with_seed.is_empty())
}

/// The undecoded outputs that hold unseeded noise.
pub fn files_that_leak<'f>(facts: &'f Facts) -> Vec<&'f str> {
    files_of(facts, |culprit| culprit.origin == Origin::Unseeded)
}

fn files_of<'f>(facts: &'f Facts, is_wanted: impl Fn(&Culprit) -> bool) -> Vec<&'f str> {
    let culprits = facts.draws.culprits.iter().filter(|culprit| is_wanted(culprit));
    culprits.flat_map(|culprit| &culprit.files).map(String::as_str).sorted().dedup().collect()
}
