//! The control: a render that repeats, which every intervention is compared with.
//!
//! That render is the *reference*. It is the plain render unless unseeded draws had to be pinned.

use std::collections::HashSet;

use super::renders::Renders;
use super::screen::Screen;
use super::{RETRIES, USUAL_REPEATS};
use crate::base::Seed;
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::Doubt;
use crate::frames::{Distance, FrameHash, FrameSet};
use crate::protocol::{Id, Role};
use crate::trace::{Origin, Source};
use crate::trial::{Reuse, Spec, Trial};

/// Pinning may reveal more unseeded streams. A round costs three renders, so the last pins them
/// all.
const MOST_PINNING_ROUNDS: usize = 6;

/// Where frames do not repeat, a change counts only if it is this many times their own noise.
const ABOVE_NOISE: f64 = 4.0;

/// Repeats can be close by luck. If the noise is one number, n of them are all within 1/R of a
/// change about once in R^(n-1) checks, and a change counts once that is rarer than this.
const BEYOND_LUCK: f64 = 3e4;
/// The odds that count for the seed's own effect. They are lower, since it blames no line.
const BEYOND_LUCK_FOR_A_SEED: f64 = 200.0;
/// The most renders of one seed that are made to tell a change from their noise.
const MOST_REPEATS: u32 = 9;

/// With this many loose call chains, some trial of the search for the culprit is likely to give the
/// reference's frames again, which saves repeating it.
const CHAINS_FOR_A_SEARCH: usize = 3;

/// What a control is asked for.
#[derive(Clone, Copy)]
pub struct ControlDesign {
    pub other_seed: Seed,
    pub repeats: u32,
    pub thorough: bool,
    /// Whether screening may render the other seed, and so clear the loose draws for both.
    pub screens_other_seed: bool,
}

#[derive(Clone)]
pub struct Control<'e> {
    pub evidence: &'e Evidence,
    pub design: ControlDesign,
    /// The renders as the renderer's users run it.
    pub plain: Renders<'e>,
    /// The renders with the unseeded draws pinned; the same as `plain` if none of those matters.
    pub pinned: Renders<'e>,
    pub screen: Screen,
    /// How far the pinned repeats are from each other.
    pub noise: Distance,
    /// Why the control cannot be trusted, if it cannot.
    pub doubt: Option<Doubt>,
    /// The hashes of undecoded outputs. If there are any, they are compared in place of the frames.
    pub files: Vec<FrameHash>,
}

impl<'e> Control<'e> {
    /// Renders `base` and its repeats, and then screens or pins the loose draws.
    pub fn establish(evidence: &'e Evidence, base: &Spec, design: ControlDesign) -> Step<Self> {
        let mut plain = Renders::get(evidence, base, design.other_seed, design.repeats)?;
        plain.vary_set_order(evidence)?;
        let (pinned, (screen, noise, doubt, files)) = (plain.clone(), Default::default());
        let mut control = Self { evidence, design, plain, pinned, screen, noise, doubt, files };
        control.screen = Screen::run(&control)?;
        if control.screen.cleared.is_empty() {
            control.pin(base)?;
            control.doubt = control.doubt_about_pins();
        }
        let pinned = &control.pinned;
        let apart = pinned.repeats.iter().map(|trial| evidence.distance(pinned.first(), trial));
        control.noise = Distance::worst(apart.collect::<Step<Vec<_>>>()?);
        Ok(control)
    }

    /// Pins loose streams, round by round, until none is left. Pinned values that blank the output
    /// are replaced by others.
    fn pin(&mut self, base: &Spec) -> Step<()> {
        let (evidence, ControlDesign { other_seed, repeats, .. }) = (self.evidence, self.design);
        let mut pins = base.pins.clone();
        for round in 1..=MOST_PINNING_ROUNDS {
            let causes = self.pinned.streams_to_pin(round == MOST_PINNING_ROUNDS);
            if causes.is_empty() {
                break;
            }
            let may_wait = round == 1 && self.repeat_can_wait(&causes)?;
            pins.draws.extend(causes.into_iter().map(|stream| (stream, None)));
            loop {
                let spec = Spec { pins: pins.clone(), ..base.clone() };
                if may_wait && evidence.known(&spec.repeated(1)).is_none() {
                    let mut once = Renders::get(evidence, &spec, other_seed, 1)?;
                    once.origins.absorb(&self.plain.origins);
                    if !once.has_blank() && self.plain.has_the_streams_of(once.first()) {
                        self.pinned = once;
                        return Ok(());
                    }
                }
                self.pinned = Renders::get(evidence, &spec, other_seed, repeats)?;
                if !self.pinned.has_blank() || pins.salt >= RETRIES {
                    break;
                }
                pins.salt += 1;
            }
        }
        Ok(())
    }

    /// Whether the pinned render may go unrepeated for now, since a later trial is likely to show
    /// that it repeats. A faint difference is more often a kernel's, which needs the repeat at
    /// once.
    fn repeat_can_wait(&self, causes: &HashSet<Id>) -> Step<bool> {
        let ControlDesign { other_seed, repeats, thorough, .. } = self.design;
        let (plain, first) = (&self.plain, self.plain.first());
        let is_suspect = |it: &&Source| plain.is_loose(it) && it.role != Role::Setup;
        let chains: HashSet<_> =
            first.trace.sources.iter().filter(is_suspect).map(|it| it.key.chain).collect();
        let is_usual = repeats == USUAL_REPEATS && !thorough && other_seed != first.spec.seed;
        Ok(is_usual
            && *causes == plain.streams_to_pin(true)
            && (plain.unsteady.is_empty()
                || ((chains.len() >= CHAINS_FOR_A_SEARCH
                    || plain.unsteady.len() < self.frame_count())
                    && self.evidence.distance(first, plain.repeats[1])?.is_visible())))
    }

    /// Whether all the loose noise has pins of its own. Some has none if a pinned draw seeds it.
    pub fn pins_all_loose(&self) -> bool {
        let mut loose = self.plain.first().trace.noise().filter(|it| self.plain.is_loose(it));
        loose.all(|source| self.reference().spec.pins.holds(source.key.stream))
    }

    /// Repeats the reference, if that was put off. The experiment then starts again, and uses it.
    pub fn require_repeat(&self) -> Step<()> {
        if self.pinned.repeats.len() < 2 {
            self.repeat(1)?;
        }
        Ok(())
    }

    /// Makes sure that the reference repeats. That needs no render if another trial has given its
    /// frames, or if one with the same pins has repeated.
    pub fn require_confirmation(&self) -> Step<()> {
        let reference = self.reference();
        let confirms = |it: &Trial| {
            let is_repeat = it.spec.repeat > 0 && it.spec.pins == reference.spec.pins;
            let original = self.evidence.known(&it.spec.repeated(0)).filter(|_| is_repeat);
            it.number != reference.number
                && (it.spec.seed, &it.spec.held) == (reference.spec.seed, &reference.spec.held)
                && original.unwrap_or(reference).matches(it)
        };
        if self.evidence.counted().any(confirms) { Ok(()) } else { self.require_repeat() }
    }

    /// What is wrong with the pinned renders, if anything.
    fn doubt_about_pins(&self) -> Option<Doubt> {
        if self.pinned.has_blank() {
            Some(Doubt::BlankWhenPinned)
        } else if !self.pinned.streams_to_pin(true).is_empty() {
            Some(Doubt::EndlessUnseeded)
        } else if !self.pinned.draw_alike() {
            Some(Doubt::UnequalDraws)
        } else {
            None
        }
    }

    /// The draws that are not taken for noise, and that the plain renders have not varied already.
    pub fn set_aside(&self) -> Vec<&'e Source> {
        let is_attached = self.evidence.reuse() == Reuse::Attached;
        let is_varied = |source: &Source| {
            let is = |origin| self.plain.origins.is(source.key.stream, origin);
            source.key.stream == Id::HASH_SEED
                || self.plain.is_held_by_process(source)
                || (is_attached && self.evidence.is_drawn_once(source))
                || (self.reference().spec.pins.holds(source.key.stream)
                    && self.plain.is_suspect(source))
                || ((is(Origin::Unseeded) || is(Origin::Seeded))
                    && (source.is_key() || !source.may_be_a_choice()))
        };
        let sources = &self.reference().trace.sources;
        sources.iter().filter(|it| !it.is_noise() && !is_varied(it)).collect()
    }

    /// Whether the set-aside draws can be perturbed together with others at no further cost.
    pub fn may_join_set_aside(&self) -> bool {
        !self.set_aside().iter().any(|source| self.evidence.is_drawn_once(source))
    }

    /// A number for a repeat that no test of the frames' noise has taken.
    pub fn spare_repeat(&self) -> u32 {
        self.design.repeats.max(MOST_REPEATS)
    }

    /// The render that interventions are compared with.
    pub fn reference(&self) -> &'e Trial {
        self.pinned.first()
    }

    /// Whether both seeds give the same frames.
    pub fn seeds_agree(&self) -> bool {
        self.reference().matches(self.pinned.other)
    }

    /// How many frames there are to judge.
    pub fn frame_count(&self) -> usize {
        self.reference().frames.len().max(self.pinned.other.frames.len()).max(1)
    }

    pub fn all_frames(&self) -> FrameSet {
        FrameSet::all(self.frame_count())
    }

    /// The frames in which the plain renders differ from the pinned one.
    pub fn moved_by_unpinning(&self) -> Step<FrameSet> {
        let mut moved = FrameSet::default();
        if self.plain.first().number == self.reference().number {
            return Ok(moved);
        }
        for trial in self.plain.repeats.iter().filter(|trial| !trial.is_blank()) {
            moved |= &self.moved(trial)?;
        }
        // A blanked repeat proves a leak but differs in every frame, so it is the last resort.
        let blanked = self.plain.repeats.iter().any(|trial| trial.is_blank());
        Ok(if moved.is_empty() && blanked { self.all_frames() } else { moved })
    }

    /// `frames`, with any that neither seed has counted as the last one that they do have.
    pub fn within_output(&self, frames: impl IntoIterator<Item = usize>) -> FrameSet {
        frames.into_iter().map(|frame| frame.min(self.frame_count() - 1)).collect()
    }

    /// The frames of `trial` that are further from the reference than its own repeats are.
    pub fn moved(&self, trial: &Trial) -> Step<FrameSet> {
        self.moved_between(self.reference(), trial)
    }

    /// The frames that differ between two trials by more than the pinned repeats do. Where `files`
    /// are compared, frame 0 stands for them.
    pub fn moved_between(&self, one: &Trial, other: &Trial) -> Step<FrameSet> {
        if !self.files.is_empty() {
            return Ok(FrameSet::all(usize::from(!self.files.iter().all(|it| other.wrote(it)))));
        }
        let (differing, unsteady) = (one.differs_from(other), &self.pinned.unsteady);
        if unsteady.is_empty() || differing.is_empty() {
            return Ok(self.within_output(differing));
        }
        let distances = self.evidence.distances(one, other)?;
        let odds =
            if one.spec.seed == other.spec.seed { BEYOND_LUCK } else { BEYOND_LUCK_FOR_A_SEED };
        let mut moved = Vec::new();
        for frame in differing {
            // A frame may have repeated by luck, so a faint change proves nothing there either.
            let is_plain = !unsteady.contains(frame) && distances[frame].is_visible();
            if is_plain || self.stands_out(distances[frame], odds)? {
                moved.push(frame);
            }
        }
        Ok(self.within_output(moved))
    }

    /// Whether `change` is too far above the repeats' noise to be luck, at these `odds`. It renders
    /// further repeats only for as long as they could alter the answer.
    fn stands_out(&self, change: Distance, odds: f64) -> Step<bool> {
        let mut noise = self.noise.rms;
        for repeats in self.pinned.repeats.len() as u32.. {
            if change.rms <= ABOVE_NOISE * noise {
                return Ok(false);
            }
            let needed = odds.powf(1.0 / f64::from(repeats - 1));
            if repeats >= MOST_REPEATS || change.rms > needed * noise {
                break;
            }
            let again = self.repeat(repeats)?;
            if !again.is_blank() {
                noise = noise.max(self.distance(again)?.rms);
            }
        }
        Ok(true)
    }

    /// How far `trial` is from the reference.
    pub fn distance(&self, trial: &Trial) -> Step<Distance> {
        self.evidence.distance(self.reference(), trial)
    }

    fn repeat(&self, repeat: u32) -> Step<&'e Trial> {
        self.evidence.trial(self.reference().spec.repeated(repeat))
    }
}
