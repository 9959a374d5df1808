//! What moves the frames of one render: the other seed, or draws of each origin.
//!
//! Draws are perturbed in waves. A stream that changes when a wave does is seeded by it, and its
//! own draws make the next wave.

use std::collections::HashSet;

use super::control::Control;
use super::culprit::{self, Lead};
use super::perturb::{Outcome, Until, keys_of};
use super::set_aside;
use crate::experiment::Step;
use crate::frames::{Distance, FrameSet};
use crate::trace::{Id, Origin, Origins, Source};
use crate::trial::{Subject, Trial};
use crate::verdict::Facts;

pub struct Inquiry<'e> {
    pub control: Control<'e>,
    leads: Vec<Lead<'e>>,
    /// Trials in which other values of the seeded draws led to draws that neither seed makes.
    pub branches: Vec<&'e Trial>,
    /// Origins with the unseeded draws held still.
    origins: Origins,
    /// Streams that are unseeded themselves, or are seeded from an unseeded draw.
    leaking: HashSet<Id>,
    /// The frames that differ under the other seed for no reason that was seen.
    unexplained: FrameSet,
    with_unseeded: FrameSet,
    with_seeded_noise: FrameSet,
    /// The frames that stayed as they were while the set-aside draws were perturbed with others.
    free_of_set_aside: FrameSet,
}

impl<'e> Inquiry<'e> {
    pub fn run(control: Control<'e>, facts: &mut Facts<'e>) -> Step<Self> {
        let reference = control.reference();
        let origins = control.pinned.origins.clone();
        let is_leaking = |&id: &Id| {
            reference.spec.pins.holds(id)
                || control.plain.origins.is(id, Origin::Unseeded)
                || origins.is(id, Origin::Unseeded)
        };
        let leaking = reference.trace.streams.iter().map(|it| it.id).filter(is_leaking).collect();
        let (leads, branches, unexplained, with_unseeded, with_seeded_noise) = Default::default();
        let mut inquiry = Self {
            control,
            leads,
            branches,
            origins,
            leaking,
            unexplained,
            with_unseeded,
            with_seeded_noise,
            free_of_set_aside: FrameSet::default(),
        };

        facts.doubts.extend(inquiry.control.doubt.clone());
        if !inquiry.control.pinned.has_blank() {
            inquiry.test_unseeded(facts)?;
            // In a branch, the seeded draws are what holds it open.
            if facts.has_seed() && reference.spec.held.is_none() {
                inquiry.test_seeded(facts)?;
            }
            if facts.has_seed() {
                inquiry.test_fixed(facts)?;
                inquiry.test_set_aside(facts)?;
            }
        }
        inquiry.report(facts);
        Ok(inquiry)
    }

    /// Causes go first, so that a generator which one of them seeds is blamed only if it must be.
    fn test_unseeded(&mut self, facts: &mut Facts) -> Step<()> {
        let origin = Origin::Unseeded;
        let Control { plain, pinned, screen, .. } = &self.control;
        let reference = self.control.reference();
        if !screen.cleared.is_empty() {
            self.control.note_test(screen.cleared.clone(), &FrameSet::default(), facts);
        }
        let mut untested: Vec<_> = reference.trace.sources.iter().collect();
        untested.retain(|source| plain.suspects(source) || pinned.suspects(source));
        let mut wave: Vec<_> =
            untested.extract_if(.., |it| reference.spec.pins.holds(it.key.stream)).collect();

        // The plain renders were perturbations of the pinned draws already.
        let mut frames = self.control.moved_by_unpinning()?;
        // So was the screen, unless it also changed streams that these only seed.
        let screened_these = self.control.pins_all_loose();
        if screened_these {
            frames |= &screen.moved;
        }
        let mut first_move = None;
        // Every Python has an unseeded hash seed, which a rare race must not be blamed on.
        let only_bystanders = screened_these && wave.iter().all(|source| !source.is_noise());
        if only_bystanders && !frames.is_empty() {
            first_move = self.control.steady_effect(&wave)?;
            if first_move.is_none() {
                self.control.require_repeat()?;
                facts.unsteady |= &frames;
                for trial in &self.control.plain.repeats {
                    facts.noise = Distance::worst([facts.noise, self.control.distance(trial)?]);
                }
                return Ok(());
            }
        }
        // They are suspects only because the frames vary, which they still do with these pinned.
        if only_bystanders && frames.is_empty() && !self.control.pinned.unsteady.is_empty() {
            return Ok(());
        }
        if !frames.is_empty() {
            self.control.note_test(keys_of(&wave), &frames, facts);
        }
        // A screen that went as planned has shown that the other frames are free of these draws.
        let is_screened = screen.is_complete
            && screened_these
            && plain.has_the_streams_of(reference)
            && reference.trace.noise().all(|it| plain.first().trace.source(it.key).is_some());
        let doubtful =
            if is_screened { screen.moved_with_other.clone() } else { self.control.all_frames() };
        facts.with_unseeded |= &frames;
        while !wave.is_empty() {
            let unmoved = &(&doubtful - &frames) - &self.with_unseeded;
            if !unmoved.is_empty() {
                let outcome = self.control.perturb(
                    &wave,
                    Subject::Noise(origin),
                    Until::Moved(&unmoved),
                    facts,
                )?;
                self.leaking.extend(self.control.streams_changed_in(&outcome));
                frames |= &outcome.frames;
                first_move = first_move.or(outcome.first_move);
            }
            if !self.with_unseeded.covers(&frames) {
                self.with_unseeded |= &frames;
                self.leads.push(Lead { origin, sources: wave, frames, first_move });
            }
            (frames, first_move) = Default::default();
            wave = untested.extract_if(.., |it| self.leaking.contains(&it.key.stream)).collect();
        }
        facts.with_unseeded |= &self.with_unseeded;
        Ok(())
    }

    /// Two seeds can agree on a choice by luck, so a frame that they leave alone, or move only
    /// faintly, is given other values of the seeded draws. So is every frame if some noise is fixed.
    fn test_seeded(&mut self, facts: &mut Facts) -> Step<()> {
        let other = self.control.pinned.other;
        let between_seeds = self.control.moved(other)?;
        let mut distance = self.control.distance(other)?;
        let faint = !between_seeds.is_empty() && !distance.is_visible();
        let unmoved = &self.control.all_frames() - &between_seeds;
        let has_fixed = !self.fixed_noise().is_empty();
        let wanted = if has_fixed { self.control.all_frames() } else { unmoved.clone() };
        let until = if faint { Until::Exhausted } else { Until::Moved(&wanted) };

        let mut untested: Vec<_> = self.control.reference().trace.noise().collect();
        let is_seeded = |origins: &Origins, it: &Source| origins.is(it.key.stream, Origin::Seeded);
        let mut wave: Vec<_> = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        let plainly_seeded = !wave.is_empty() && !faint && unmoved.is_empty();
        let mut with_draws = FrameSet::default();
        while !wave.is_empty() && !until.is_met(&with_draws) {
            let jointly = if has_fixed || faint {
                None
            } else {
                self.with_set_aside(&wave, &unmoved, facts)?
            };
            let subject = Subject::Noise(Origin::Seeded);
            let outcome =
                jointly.map_or_else(|| self.control.perturb(&wave, subject, until, facts), Ok)?;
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
            self.unexplained = between_seeds.clone();
        } else if !plainly_seeded {
            self.unexplained = &between_seeds - &with_draws;
        }
        facts.seed_effect = Distance::worst([facts.seed_effect, distance]);
        facts.with_seed |= &(&between_seeds | &with_draws);
        facts.between_seeds |= &between_seeds;
        self.with_seeded_noise = with_draws;
        Ok(())
    }

    /// Perturbs the set-aside draws in the same trials as `seeded`, which saves one. None if that
    /// moved any of `unmoved`, since the two must then be told apart.
    fn with_set_aside(
        &mut self,
        seeded: &[&Source],
        unmoved: &FrameSet,
        facts: &mut Facts,
    ) -> Step<Option<Outcome<'e>>> {
        let all = [seeded, &self.control.set_aside()].concat();
        if all.len() == seeded.len() {
            return Ok(None);
        }
        let until = Until::Touched(unmoved);
        let outcome = self.control.perturb(&all, Subject::Remaining, until, facts)?;
        if until.is_met(&outcome.frames) {
            return Ok(None);
        }
        self.free_of_set_aside = unmoved.clone();
        Ok(Some(outcome))
    }

    fn test_set_aside(&mut self, facts: &mut Facts<'e>) -> Step<()> {
        let settled = [&facts.with_seed, &facts.with_fixed, &facts.with_unseeded, &facts.unsteady];
        let settled =
            settled.into_iter().chain([&self.control.pinned.unsteady, &self.free_of_set_aside]);
        let open = settled.fold(self.control.all_frames(), |open, frames| &open - frames);
        if self.control.reference().spec.held.is_none() {
            self.leads.extend(set_aside::test(&self.control, &open, facts)?);
        }
        Ok(())
    }

    pub fn find_culprits(&mut self, facts: &mut Facts<'e>) -> Step<()> {
        for lead in std::mem::take(&mut self.leads) {
            culprit::search(&self.control, lead, facts)?;
        }
        self.control.require_witness()
    }

    /// A stream that is seeded from a pinned draw only seems to be fixed.
    fn fixed_noise(&self) -> Vec<&'e Source> {
        let mut sources = self.origins.noise(&self.control.reference().trace, Origin::Fixed);
        sources.retain(|source| !self.leaking.contains(&source.key.stream));
        sources
    }

    fn test_fixed(&mut self, facts: &mut Facts) -> Step<()> {
        let (origin, sources) = (Origin::Fixed, self.fixed_noise());
        if sources.is_empty() {
            return Ok(());
        }
        let all = self.control.all_frames();
        let Outcome { frames, first_move, .. } =
            self.control.perturb(&sources, Subject::Noise(origin), Until::Moved(&all), facts)?;
        facts.with_fixed |= &frames;
        if !frames.is_empty() {
            self.test_for_a_caption(&frames, facts)?;
            self.leads.push(Lead { origin, sources, frames, first_move });
        }
        Ok(())
    }

    /// A seed that is only written into `frames` moves them too, though all their noise is fixed.
    fn test_for_a_caption(&self, frames: &FrameSet, facts: &mut Facts) -> Step<()> {
        let reference = self.control.reference();
        if reference.spec.held.is_some() || !self.control.pinned.unsteady.is_empty() {
            return Ok(());
        }
        let mut left = &(frames - &(frames - &facts.with_seed)) - &self.with_seeded_noise;
        let is_seeded = |it: &&Source| self.origins.is(it.key.stream, Origin::Seeded);
        let mut aside: Vec<_> = reference.trace.sources.iter().filter(is_seeded).collect();
        aside.retain(|source| !source.is_noise());
        if !left.is_empty() && !aside.is_empty() {
            let until = Until::Moved(&left);
            left = &left
                - &self
                    .control
                    .perturb(&aside, Subject::Noise(Origin::Seeded), until, facts)?
                    .frames;
        }
        facts.with_seed_by_no_draw |= &left;
        Ok(())
    }

    fn report(&self, facts: &mut Facts<'e>) {
        let Control { plain, pinned, noise, .. } = &self.control;
        let reference = self.control.reference();
        facts.frames = facts.frames.max(self.control.frames());
        facts.unsteady |= &self.control.within_output(pinned.unsteady.clone());
        if !facts.unsteady.is_empty() {
            facts.racing.get_or_insert(reference);
        }
        facts.void |= &reference.void_frames();
        facts.noise = Distance::worst([facts.noise, *noise]);
        facts.origins.absorb(&self.origins);
        facts.origins.absorb(&plain.origins);
        for &stream in &self.leaking {
            facts.origins.set(stream, Origin::Unseeded);
        }
        facts.references.push(&reference.trace);
        facts.untested.extend(reference.trace.untested.iter().cloned());
        for trial in plain.repeats.iter().chain(&pinned.repeats).chain([&plain.other]) {
            let moved_unseen = trial.trace.gaps.iter().filter_map(|&id| trial.trace.stream(id));
            facts.blind_spots.extend(moved_unseen.map(|stream| stream.name.clone()));
        }
    }

    /// Whether `trial` draws noise at a place where neither seed and no known branch does.
    fn draws_something_new(&self, trial: &Trial) -> bool {
        let seeds = [self.control.reference(), self.control.pinned.other];
        let known = || seeds.iter().chain(&self.branches);
        trial.trace.noise().any(|source| known().all(|it| it.trace.source(source.key).is_none()))
    }

    /// Whether the other seed did something that the trials so far say nothing about.
    pub fn other_seed_needs_its_own(&self) -> Step<bool> {
        let Control { plain, pinned, .. } = &self.control;
        let reference = &self.control.reference().trace;
        let leaks = self.control.moved_between(pinned.other, plain.other)?;
        let leaks = &leaks | &self.control.screen.moved_with_other;
        Ok(!self.unexplained.is_empty()
            || pinned.other.trace.noise().any(|source| reference.source(source.key).is_none())
            || !self.with_unseeded.covers(&leaks))
    }

    pub fn drop_leads_known_to(&mut self, earlier: &Self) {
        let keys = |lead: &Lead| keys_of(&lead.sources);
        self.leads.retain(|lead| {
            let is_same = |it: &Lead| it.frames.covers(&lead.frames) && keys(it) == keys(lead);
            !earlier.leads.iter().any(is_same)
        });
    }
}
