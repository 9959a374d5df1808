//! The control: a render that repeats, which every intervention is compared with.

use std::collections::HashSet;

use super::renders::Renders;
use super::screen::Screen;
use super::{RETRIES, set_order};
use crate::experiment::{Evidence, Step};
use crate::frames::{Distance, FrameSet};
use crate::probe::Seed;
use crate::trace::{Id, Origin, Role, Source};
use crate::trial::{Spec, Trial};

/// Each round of pinning costs three renders, so the last one pins all that is still loose.
const ROUNDS: usize = 6;

/// Where frames do not repeat, a change counts only if it is this many times their own noise.
const ABOVE_NOISE: f64 = 4.0;

/// Repeats can be close by luck. If the noise is one number, n of them are all within 1/R of a
/// change about once in R^(n-1) checks, and a change counts once that is rarer than this.
const BEYOND_LUCK: f64 = 3e4;
/// The same for the seed's effect, which blames no line.
const BEYOND_LUCK_FOR_A_SEED: f64 = 200.0;
const MOST_REPEATS: u32 = 9;

/// With this many unseeded call chains, the search among them is likely to repeat the reference.
const CHAINS_FOR_A_SEARCH: usize = 3;

/// What a control is asked for.
#[derive(Clone, Copy)]
pub struct Setting {
    pub other_seed: Seed,
    pub repeats: u32,
    pub thorough: bool,
    /// Whether the screening may be done with the other seed, and so speak for both.
    pub covers_other: bool,
}

#[derive(Clone)]
pub struct Control<'e> {
    pub evidence: &'e Evidence,
    pub setting: Setting,
    /// As the renderer's users run it.
    pub plain: Renders<'e>,
    /// With the unseeded draws pinned; the same as `plain` if none of them matters.
    pub pinned: Renders<'e>,
    pub screen: Screen,
    /// How far the pinned repeats are from each other.
    pub noise: Distance,
    /// Why the control cannot be trusted, if it cannot.
    pub doubt: Option<String>,
    /// The hashes of undecoded outputs. If there are any, they are compared in place of the frames.
    pub files: Vec<blake3::Hash>,
}

impl<'e> Control<'e> {
    pub fn settle(evidence: &'e Evidence, base: &Spec, setting: Setting) -> Step<Self> {
        let mut plain = Renders::get(evidence, base, setting.other_seed, setting.repeats)?;
        set_order::vary(evidence, &mut plain)?;
        let (pinned, (screen, noise, doubt, files)) = (plain.clone(), Default::default());
        let mut control = Self { evidence, setting, plain, pinned, screen, noise, doubt, files };
        control.screen = Screen::run(&control)?;
        if control.screen.cleared.is_empty() {
            control.pin(base)?;
            control.doubt = control.doubt_about_pins().map(str::to_owned);
        }
        let pinned = &control.pinned;
        let apart = pinned.repeats.iter().map(|trial| evidence.distance(pinned.first(), trial));
        control.noise = Distance::worst(apart.collect::<Step<Vec<_>>>()?);
        Ok(control)
    }

    fn pin(&mut self, base: &Spec) -> Step<()> {
        let (evidence, Setting { other_seed, repeats, .. }) = (self.evidence, self.setting);
        let mut pins = base.pins.clone();
        for round in 1..=ROUNDS {
            let causes = self.pinned.loose_causes(round == ROUNDS);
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

    /// Whether to go on as if the pinned render repeated, since some other trial is likely to show
    /// that it does. A faint difference is more often a kernel's, which needs the repeat at once.
    fn repeat_can_wait(&self, causes: &HashSet<Id>) -> Step<bool> {
        let (plain, Setting { other_seed, repeats, thorough, .. }) = (&self.plain, self.setting);
        let first = plain.first();
        let is_suspect = |it: &&Source| plain.is_loose(it) && it.role != Role::Setup;
        let chains: HashSet<_> =
            first.trace.sources.iter().filter(is_suspect).map(|it| it.key.chain).collect();
        let is_usual = repeats == 2 && !thorough && other_seed != first.spec.seed;
        Ok(is_usual
            && *causes == plain.loose_causes(true)
            && (plain.unsteady.is_empty()
                || ((chains.len() >= CHAINS_FOR_A_SEARCH || plain.unsteady.len() < self.frames())
                    && self.evidence.distance(first, plain.repeats[1])?.is_visible())))
    }

    /// False if some unseeded noise needed no pin of its own, because a pinned draw seeds it.
    pub fn pins_all_loose(&self) -> bool {
        let mut loose = self.plain.first().trace.noise().filter(|it| self.plain.is_loose(it));
        loose.all(|source| self.reference().spec.pins.holds(source.key.stream))
    }

    /// Whether the reference has not been repeated yet.
    pub fn is_provisional(&self) -> bool {
        self.pinned.repeats.len() < 2
    }

    /// Repeats a provisional reference. The experiment then starts again, and finds that trial.
    pub fn require_repeat(&self) -> Step<()> {
        if self.is_provisional() {
            self.render(|spec| spec.repeat = 1)?;
        }
        Ok(())
    }

    /// The same, unless another trial has given the reference's frames, or one that has its pins
    /// has repeated.
    pub fn require_witness(&self) -> Step<()> {
        let reference = self.reference();
        let is_witness = |it: &Trial| {
            let is_repeat = it.spec.repeat > 0 && it.spec.pins == reference.spec.pins;
            let original = self.evidence.known(&it.spec.repeated(0)).filter(|_| is_repeat);
            it.number != reference.number
                && (it.spec.seed, &it.spec.held) == (reference.spec.seed, &reference.spec.held)
                && original.unwrap_or(reference).differs_from(it).is_empty()
        };
        if self.evidence.trials().iter().any(is_witness) { Ok(()) } else { self.require_repeat() }
    }

    fn doubt_about_pins(&self) -> Option<&'static str> {
        if self.pinned.has_blank() {
            Some(
                "the output is blank once the unseeded draws are pinned; turn off any safety checker",
            )
        } else if !self.pinned.loose_causes(true).is_empty() {
            Some(
                "each render brings new unseeded generators, so not all could be pinned; seed them",
            )
        } else if !self.pinned.draw_alike() {
            Some("one seed made different draws in two renders, as a cache would; turn it off")
        } else {
            None
        }
    }

    /// The draws that are not taken for noise, and that the plain renders have not varied already.
    pub fn set_aside(&self) -> Vec<&'e Source> {
        let is_varied = |source: &Source| {
            let is = |origin| self.plain.origins.is(source.key.stream, origin);
            source.key.stream == Id::HASH_SEED
                || (self.reference().spec.pins.holds(source.key.stream)
                    && self.plain.suspects(source))
                || ((is(Origin::Unseeded) || is(Origin::Seeded))
                    && (source.is_key() || !source.may_be_a_choice()))
        };
        self.reference()
            .trace
            .sources
            .iter()
            .filter(|it| !it.is_noise() && !is_varied(it))
            .collect()
    }

    pub fn reference(&self) -> &'e Trial {
        self.pinned.first()
    }

    /// Whether both seeds give the same frames.
    pub fn is_still(&self) -> bool {
        self.reference().differs_from(self.pinned.other).is_empty()
    }

    /// How many frames there are to judge.
    pub fn frames(&self) -> usize {
        self.reference().frames.len().max(self.pinned.other.frames.len()).max(1)
    }

    pub fn all_frames(&self) -> FrameSet {
        FrameSet::all(self.frames())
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

    /// A frame that neither seed has counts as a change to the last one that they do have.
    pub fn within_output(&self, frames: FrameSet) -> FrameSet {
        frames.into_iter().map(|frame| frame.min(self.frames() - 1)).collect()
    }

    /// The frames of `trial` that are further from the reference than its own repeats are.
    pub fn moved(&self, trial: &Trial) -> Step<FrameSet> {
        self.moved_between(self.reference(), trial)
    }

    pub fn moved_between(&self, one: &Trial, other: &Trial) -> Step<FrameSet> {
        if !self.files.is_empty() {
            return Ok(FrameSet::all(usize::from(!self.files.iter().all(|it| other.wrote(it)))));
        }
        let mut differing = one.differs_from(other);
        let unsteady = &self.pinned.unsteady;
        if !unsteady.is_empty() && !differing.is_empty() {
            let distances = self.evidence.distances(one, other)?;
            let odds =
                if one.spec.seed == other.spec.seed { BEYOND_LUCK } else { BEYOND_LUCK_FOR_A_SEED };
            let mut counted = Vec::new();
            for frame in differing {
                // A frame may have repeated by luck, so a faint change proves nothing there either.
                let is_plain = !unsteady.contains(frame) && distances[frame].is_visible();
                if is_plain || self.stands_out(distances[frame], odds)? {
                    counted.push(frame);
                }
            }
            differing = counted.into_iter().collect();
        }
        Ok(self.within_output(differing))
    }

    /// Renders further repeats only for as long as they could change the answer.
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
            let again = self.render(|spec| *spec = spec.repeated(repeats))?;
            if !again.is_blank() {
                noise = noise.max(self.distance(again)?.rms);
            }
        }
        Ok(true)
    }

    pub fn distance(&self, trial: &Trial) -> Step<Distance> {
        self.evidence.distance(self.reference(), trial)
    }

    /// Renders the reference again with something changed.
    pub fn render(&self, change: impl FnOnce(&mut Spec)) -> Step<&'e Trial> {
        let mut spec = self.reference().spec.clone();
        change(&mut spec);
        self.evidence.trial(spec)
    }
}
