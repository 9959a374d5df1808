//! What moves the frames of one render: the other seed, or draws of each origin.
//!
//! Draws are perturbed in waves. A stream that changes when a wave does is seeded by it, and its
//! own draws make the next wave.

use std::collections::HashSet;

use super::control::Control;
use super::culprit::{self, SuspectDraws};
use super::perturb::{PerturbResult, Until, keys_of};
use super::set_aside;
use crate::experiment::evidence::Step;
use crate::facts::{Facts, Untested};
use crate::frames::{Distance, FrameSet};
use crate::protocol::Id;
use crate::trace::{Origin, Origins, Source};
use crate::trial::{Subject, Trial};

/// The tests of one control, and what they have shown so far.
pub struct FrameCauses<'e> {
    pub control: Control<'e>,
    /// The draws that moved frames and should not have, which `find_culprits` narrows down.
    suspects: Vec<SuspectDraws<'e>>,
    /// Trials in which other values of the seeded draws led to draws that neither seed makes.
    pub branches: Vec<&'e Trial>,
    /// Each stream's origin while the unseeded draws are pinned.
    origins: Origins,
    /// Streams that are unseeded themselves, or are seeded from an unseeded draw.
    leaking: HashSet<Id>,
    frames: FramesSoFar,
}

/// What is known of this control's frames. [`Facts`] has what is known from all controls together.
#[derive(Default)]
struct FramesSoFar {
    /// The frames that differ under the other seed for no reason that was seen.
    unexplained: FrameSet,
    with_unseeded: FrameSet,
    with_seeded_noise: FrameSet,
    /// The frames that stayed as they were while the set-aside draws were perturbed with others.
    free_of_set_aside: FrameSet,
}

impl<'e> FrameCauses<'e> {
    /// Tests the draws of each origin in turn, and records in `facts` the frames that they move.
    pub fn run(control: Control<'e>, facts: &mut Facts<'e>) -> Step<Self> {
        let (reference, origins) = (control.reference(), control.pinned.origins.clone());
        let is_leaking = |&id: &Id| {
            reference.spec.pins.holds(id)
                || control.plain.origins.is(id, Origin::Unseeded)
                || origins.is(id, Origin::Unseeded)
        };
        let leaking = reference.trace.streams.iter().map(|it| it.id).filter(is_leaking).collect();
        let (suspects, branches, frames) = Default::default();
        let mut causes = Self { control, suspects, branches, origins, leaking, frames };

        facts.gaps.doubts.extend(causes.control.doubt.clone());
        if !causes.control.pinned.has_blank() {
            causes.test_unseeded(facts)?;
            // A branch is reached only with these values of the seeded draws, so they must stay.
            if facts.has_seed() && reference.spec.held.is_none() {
                causes.test_seeded(facts)?;
            }
            if facts.has_seed() {
                causes.test_fixed(facts)?;
                causes.test_set_aside(facts)?;
            }
        }
        causes.record_in(facts);
        Ok(causes)
    }

    /// Finds the frames that unseeded draws move. The pinned draws are the first wave, so that a
    /// generator which one of them seeds is blamed only if it must be.
    fn test_unseeded(&mut self, facts: &mut Facts) -> Step<()> {
        let (origin, subject) = (Origin::Unseeded, Subject::Noise(Origin::Unseeded));
        let Control { plain, pinned, screen, .. } = &self.control;
        let reference = self.control.reference();
        if !screen.cleared.is_empty() {
            self.control.note_test(screen.cleared.clone(), &FrameSet::default(), facts);
        }
        let mut untested: Vec<_> = reference.trace.sources.iter().collect();
        untested.retain(|source| plain.is_suspect(source) || pinned.is_suspect(source));
        let mut wave: Vec<_> =
            untested.extract_if(.., |it| reference.spec.pins.holds(it.key.stream)).collect();

        // The plain renders had other values for the pinned draws, so they count as perturbations.
        let mut frames = self.control.moved_by_unpinning()?;
        // So do the screen's trials, unless they also changed streams that those draws only seed.
        let screened_these = self.control.pins_all_loose();
        if screened_these {
            frames |= &screen.moved;
        }
        let mut first_move = None;
        // Every Python has an unseeded hash seed, which a rare race must not be blamed on. So
        // set-aside draws are guilty only if their effect repeats.
        let only_set_aside = screened_these && wave.iter().all(|source| !source.is_noise());
        if only_set_aside && !frames.is_empty() {
            first_move = self.control.repeatable_effect(&wave)?;
            if first_move.is_none() {
                self.control.require_repeat()?;
                facts.frames.unsteady |= &frames;
                for trial in &self.control.plain.repeats {
                    facts.repeats.noise =
                        Distance::worst([facts.repeats.noise, self.control.distance(trial)?]);
                }
                return Ok(());
            }
        }
        // They were suspects only because the frames vary, which they still do under the pins.
        if only_set_aside && frames.is_empty() && !self.control.pinned.unsteady.is_empty() {
            return Ok(());
        }
        if !frames.is_empty() {
            self.control.note_test(keys_of(&wave), &frames, facts);
        }
        // A screen that went as planned has shown that the other frames are free of these draws.
        let is_screened = screen.is_complete
            && screened_these
            && plain.has_the_streams_of(reference)
            && reference.draws_within(plain.first());
        let to_test =
            if is_screened { screen.moved_with_other.clone() } else { self.control.all_frames() };
        facts.frames.with_unseeded |= &frames;
        while !wave.is_empty() {
            let unmoved = &(&to_test - &frames) - &self.frames.with_unseeded;
            if !unmoved.is_empty() {
                let outcome =
                    self.control.perturb(&wave, subject, Until::AllMoved(&unmoved), facts)?;
                self.leaking.extend(self.control.streams_changed_in(&outcome));
                frames |= &outcome.frames;
                first_move = first_move.or(outcome.first_move);
            }
            if !self.frames.with_unseeded.covers(&frames) {
                self.frames.with_unseeded |= &frames;
                self.suspects.push(SuspectDraws { origin, sources: wave, frames, first_move });
            }
            (frames, first_move) = Default::default();
            wave = untested.extract_if(.., |it| self.leaking.contains(&it.key.stream)).collect();
        }
        facts.frames.with_unseeded |= &self.frames.with_unseeded;
        Ok(())
    }

    /// Finds the frames that the seed moves. Two seeds can agree on a choice by luck, so the seeded
    /// draws are perturbed for any frame that they leave alone or move only faintly, and for every
    /// frame if some noise is fixed.
    fn test_seeded(&mut self, facts: &mut Facts) -> Step<()> {
        let other = self.control.pinned.other;
        let between_seeds = self.control.moved(other)?;
        let mut distance = self.control.distance(other)?;
        let faint = !between_seeds.is_empty() && !distance.is_visible();
        let unmoved = &self.control.all_frames() - &between_seeds;
        let has_fixed = !self.fixed_noise().is_empty();
        let wanted = if has_fixed { self.control.all_frames() } else { unmoved.clone() };
        let until = if faint { Until::Exhausted } else { Until::AllMoved(&wanted) };

        let mut untested: Vec<_> = self.control.reference().trace.noise().collect();
        let is_seeded = |origins: &Origins, it: &Source| origins.is(it.key.stream, Origin::Seeded);
        let mut wave: Vec<_> = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        let plainly_seeded = !wave.is_empty() && !faint && unmoved.is_empty();
        let mut with_draws = FrameSet::default();
        while !wave.is_empty() && !until.is_met(&with_draws) {
            let may_join = !has_fixed && !faint;
            let joint = if may_join { self.with_set_aside(&wave, &unmoved, facts)? } else { None };
            let alone =
                || self.control.perturb(&wave, Subject::Noise(Origin::Seeded), until, facts);
            let outcome = joint.map_or_else(alone, Ok)?;
            for stream in self.control.streams_changed_in(&outcome) {
                if self.origins.is(stream, Origin::Fixed) {
                    self.origins.set(stream, Origin::Seeded);
                }
            }
            for trial in outcome.trials {
                distance = Distance::worst([distance, self.control.distance(trial)?]);
                if self.draws_something_new(trial) {
                    self.branches.push(trial);
                }
            }
            with_draws |= &outcome.frames;
            wave = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        }

        // A faint difference may be a race that the first seed's repeat happened to miss.
        if faint {
            self.frames.unexplained = between_seeds.clone();
        } else if !plainly_seeded {
            self.frames.unexplained = &between_seeds - &with_draws;
        }
        facts.frames.seed_effect = Distance::worst([facts.frames.seed_effect, distance]);
        facts.frames.with_seed |= &(&between_seeds | &with_draws);
        facts.frames.between_seeds |= &between_seeds;
        self.frames.with_seeded_noise = with_draws;
        Ok(())
    }

    /// Perturbs the set-aside draws in the same trials as `seeded`, which saves one. None if that
    /// moved any of `unmoved`, since the two must then be told apart.
    fn with_set_aside(
        &mut self,
        seeded: &[&Source],
        unmoved: &FrameSet,
        facts: &mut Facts,
    ) -> Step<Option<PerturbResult<'e>>> {
        let all = [seeded, &self.control.set_aside()].concat();
        if all.len() == seeded.len() || !self.control.may_join_set_aside() {
            return Ok(None);
        }
        let until = Until::AnyMoved(unmoved);
        let outcome = self.control.perturb(&all, Subject::Remaining, until, facts)?;
        if until.is_met(&outcome.frames) {
            return Ok(None);
        }
        self.frames.free_of_set_aside = unmoved.clone();
        Ok(Some(outcome))
    }

    /// Tests the set-aside draws on the frames that nothing has moved so far.
    fn test_set_aside(&mut self, facts: &mut Facts<'e>) -> Step<()> {
        let all = &facts.frames;
        let settled = [&all.with_seed, &all.with_fixed, &all.with_unseeded, &all.unsteady];
        let own = [&self.control.pinned.unsteady, &self.frames.free_of_set_aside];
        let open =
            settled.iter().chain(&own).fold(self.control.all_frames(), |open, it| &open - it);
        if self.control.reference().spec.held.is_none() {
            self.suspects.extend(set_aside::test(&self.control, &open, facts)?);
        }
        Ok(())
    }

    /// Names the guilty lines among the suspects, and then makes sure that the reference repeats.
    pub fn find_culprits(&mut self, facts: &mut Facts<'e>) -> Step<()> {
        for draws in std::mem::take(&mut self.suspects) {
            culprit::search(&self.control, draws, facts)?;
        }
        self.control.require_confirmation()
    }

    /// The noise that is the same for every seed, leaving out any that only seems so because a
    /// pinned draw seeds it.
    fn fixed_noise(&self) -> Vec<&'e Source> {
        let mut sources = self.origins.noise(&self.control.reference().trace, Origin::Fixed);
        sources.retain(|source| !self.leaking.contains(&source.key.stream));
        sources
    }

    /// Finds the frames that fixed noise moves.
    fn test_fixed(&mut self, facts: &mut Facts) -> Step<()> {
        let (origin, sources) = (Origin::Fixed, self.fixed_noise());
        if sources.is_empty() {
            return Ok(());
        }
        let all = self.control.all_frames();
        let PerturbResult { frames, first_move, .. } =
            self.control.perturb(&sources, Subject::Noise(origin), Until::AllMoved(&all), facts)?;
        facts.frames.with_fixed |= &frames;
        if !frames.is_empty() {
            self.test_for_a_caption(&frames, facts)?;
            self.suspects.push(SuspectDraws { origin, sources, frames, first_move });
        }
        Ok(())
    }

    /// Of the `frames` that fixed noise moves, finds those that the seed moves through no draw, as
    /// when it is only written into a caption.
    fn test_for_a_caption(&self, frames: &FrameSet, facts: &mut Facts) -> Step<()> {
        let reference = self.control.reference();
        if reference.spec.held.is_some() || !self.control.pinned.unsteady.is_empty() {
            return Ok(());
        }
        let mut left = &(frames & &facts.frames.with_seed) - &self.frames.with_seeded_noise;
        let is_seeded = |it: &&Source| self.origins.is(it.key.stream, Origin::Seeded);
        let mut aside: Vec<_> = reference.trace.sources.iter().filter(is_seeded).collect();
        aside.retain(|source| !source.is_noise());
        if !left.is_empty() && !aside.is_empty() {
            let (subject, until) = (Subject::Noise(Origin::Seeded), Until::AllMoved(&left));
            left = &left - &self.control.perturb(&aside, subject, until, facts)?.frames;
        }
        facts.frames.with_seed_by_no_draw |= &left;
        Ok(())
    }

    /// Records what the control itself showed: unsteady frames, origins, and gaps in its traces.
    fn record_in(&self, facts: &mut Facts<'e>) {
        let Control { plain, pinned, noise, .. } = &self.control;
        let reference = self.control.reference();
        facts.frames.count = facts.frames.count.max(self.control.frame_count());
        facts.frames.unsteady |= &self.control.within_output(pinned.unsteady.clone());
        if !facts.frames.unsteady.is_empty() {
            facts.repeats.racing.get_or_insert(reference);
        }
        facts.frames.non_finite |= &reference.non_finite_frames();
        facts.repeats.noise = Distance::worst([facts.repeats.noise, *noise]);
        facts.draws.origins.absorb(&self.origins);
        facts.draws.origins.absorb(&plain.origins);
        for &stream in &self.leaking {
            facts.draws.origins.set(stream, Origin::Unseeded);
        }
        facts.draws.references.push(&reference.trace);
        let untested = reference.trace.untested.iter().cloned();
        facts.gaps.untested.extend(untested.map(Untested::Recorder));
        for trial in plain.repeats.iter().chain(&pinned.repeats).chain([&plain.other]) {
            let moved_unseen = trial.trace.gaps.iter().filter_map(|&id| trial.trace.stream(id));
            facts.gaps.blind_spots.extend(moved_unseen.map(|stream| stream.name.clone()));
        }
    }

    /// Whether `trial` draws noise at a place where neither seed and no known branch does.
    fn draws_something_new(&self, trial: &Trial) -> bool {
        let seeds = [self.control.reference(), self.control.pinned.other];
        let known = || seeds.iter().chain(&self.branches);
        trial.trace.noise().any(|source| known().all(|it| it.trace.source(source.key).is_none()))
    }

    /// Whether the other seed did something that the trials so far say nothing about.
    pub fn other_seed_needs_testing(&self) -> Step<bool> {
        let Control { plain, pinned, .. } = &self.control;
        let leaks = self.control.moved_between(pinned.other, plain.other)?;
        let leaks = &leaks | &self.control.screen.moved_with_other;
        Ok(!self.frames.unexplained.is_empty()
            || !pinned.other.draws_within(pinned.first())
            || !self.frames.with_unseeded.covers(&leaks))
    }

    /// Drops the suspects that `earlier` has for the same frames, so that none is searched twice.
    pub fn drop_suspects_known_to(&mut self, earlier: &Self) {
        let is_known = |draws: &SuspectDraws| {
            let mut wider = earlier.suspects.iter().filter(|it| it.frames.covers(&draws.frames));
            wider.any(|it| keys_of(&it.sources) == keys_of(&draws.sources))
        };
        self.suspects.retain(|draws| !is_known(draws));
    }
}
