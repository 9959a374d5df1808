//! The verdicts, and the rules that choose one.

use itertools::Itertools;
use strum::{IntoStaticStr, VariantArray};

use crate::base::{Exit, named};
use crate::facts::Facts;
use crate::frames::FrameSet;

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
        if !files_with_fixed_noise(facts).is_empty() {
            return Self::SeedIgnored;
        }
        // Where the seed moves other frames, the unproved ones get a warning and not the verdict.
        let has_moved = !facts.frames.with_seed.is_empty();
        let excused = if has_moved { unproved_frames(facts) } else { FrameSet::default() };
        let frames = (0..facts.frames.count).filter(|&frame| !excused.contains(frame));
        frames.map(|frame| Self::of_frame(facts, frame)).max().unwrap_or(Self::Inconclusive)
    }

    /// The verdict on one frame. The first rule that fits wins.
    pub fn of_frame(facts: &Facts, frame: usize) -> Self {
        let Facts { frames, gaps, .. } = facts;
        let seed = frames.with_seed.contains(frame);
        let unseeded = frames.with_unseeded.contains(frame);
        let is_seedless = !seed && (unseeded || frames.with_fixed.contains(frame));
        if frames.unsteady.contains(frame) {
            Self::Nondeterministic
        } else if seed && unseeded {
            Self::SeedLeaky
        } else if is_seedless
            || facts.node_that_ignores_its_seed(&FrameSet::from_iter([frame])).is_some()
        {
            Self::SeedIgnored
        } else if !gaps.doubts.is_empty() {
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

/// The frames that would be `deterministic`, if all that might draw could be watched.
pub fn unproved_frames(facts: &Facts) -> FrameSet {
    let is_only_unseen = facts.gaps.doubts.is_empty() && facts.gaps.blind_spots.is_empty();
    let frames = &Verdict::Inconclusive.frames(facts) - &facts.frames.non_finite;
    if is_only_unseen { frames } else { FrameSet::default() }
}

/// The undecoded outputs that hold fixed noise, if the seed moves no frame either.
pub fn files_with_fixed_noise<'f>(facts: &'f Facts) -> Vec<&'f str> {
    let culprits = facts.draws.culprits.iter().filter(|_| facts.frames.with_seed.is_empty());
    culprits.flat_map(|culprit| &culprit.files).map(String::as_str).sorted().dedup().collect()
}
