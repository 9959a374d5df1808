//! What moves the frames of one render: the other seed, or draws of each origin.
//!
//! Draws are perturbed in waves. A stream that changes when a wave does is seeded by it, and its
//! own draws make the next wave.

use std::collections::{BTreeSet, HashSet};

use super::control::Control;
use super::perturb::Until;
use crate::experiment::Step;
use crate::frames::{Distance, FrameSet};
use crate::trace::{Id, Origin, Origins, Role, Source};
use crate::trial::Trial;
use crate::verdict::{Facts, Test};

/// Fixed or unseeded draws that move frames, among which the culprits are still to be found.
pub struct Lead<'e> {
    pub origin: Origin,
    pub sources: Vec<&'e Source>,
    pub frames: FrameSet,
}

pub struct Inquiry<'e> {
    pub control: Control<'e>,
    pub leads: Vec<Lead<'e>>,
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
            }
        }
        inquiry.report(facts);
        Ok(inquiry)
    }

    /// Causes go first, so that a generator which one of them seeds is blamed only if it must be.
    fn test_unseeded(&mut self, facts: &mut Facts) -> Step<()> {
        let origin = Origin::Unseeded;
        let Control { plain, pinned, .. } = &self.control;
        let reference = self.control.reference();
        let mut untested: Vec<_> = reference.trace.sources.iter().collect();
        untested.retain(|source| plain.suspects(source) || pinned.suspects(source));
        let mut wave: Vec<_> =
            untested.extract_if(.., |it| reference.spec.pins.holds(it.key.stream)).collect();

        // The plain renders were perturbations of the pinned draws already.
        let mut frames = self.control.moved_by_unpinning()?;
        // Every Python has an unseeded hash seed, which a rare race must not be blamed on.
        let only_bystanders = wave.iter().all(|source| source.role != Role::Noise);
        if only_bystanders && !frames.is_empty() && !self.control.has_a_steady_effect(&wave)? {
            facts.unsteady |= &frames;
            for trial in &self.control.plain.repeats {
                facts.noise = Distance::worst([facts.noise, self.control.distance(trial)?]);
            }
            return Ok(());
        }
        // They are suspects only because the frames vary, which they still do with these pinned.
        if only_bystanders && frames.is_empty() && !self.control.pinned.unsteady.is_empty() {
            return Ok(());
        }
        if !frames.is_empty() {
            let sources = wave.iter().map(|source| source.key).collect();
            facts.tests.push(Test { sources, frames: frames.clone() });
        }
        facts.with_unseeded |= &frames;
        while !wave.is_empty() {
            let unmoved = &(&self.control.all_frames() - &frames) - &self.with_unseeded;
            if !unmoved.is_empty() {
                let outcome = self.control.perturb(&wave, origin, Until::Moved(&unmoved), facts)?;
                self.leaking.extend(self.control.streams_changed_in(&outcome));
                frames |= &outcome.frames;
            }
            if !self.with_unseeded.covers(&frames) {
                self.with_unseeded |= &frames;
                self.leads.push(Lead { origin, sources: wave, frames });
            }
            frames = FrameSet::default();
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
        let has_fixed =
            !self.origins.noise(&self.control.reference().trace, Origin::Fixed).is_empty();
        let wanted = if has_fixed { self.control.all_frames() } else { unmoved.clone() };
        let until = if faint { Until::Exhausted } else { Until::Moved(&wanted) };

        let mut untested: Vec<_> = self.control.reference().trace.noise().collect();
        let is_seeded = |origins: &Origins, it: &Source| origins.is(it.key.stream, Origin::Seeded);
        let mut wave: Vec<_> = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        let plainly_seeded = !wave.is_empty() && !faint && unmoved.is_empty();
        let mut with_draws = FrameSet::default();
        while !wave.is_empty() && !until.is_met(&with_draws) {
            let outcome = self.control.perturb(&wave, Origin::Seeded, until, facts)?;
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

    fn test_fixed(&mut self, facts: &mut Facts) -> Step<()> {
        let origin = Origin::Fixed;
        let mut sources = self.origins.noise(&self.control.reference().trace, origin);
        sources.retain(|source| !self.leaking.contains(&source.key.stream));
        if sources.is_empty() {
            return Ok(());
        }
        let all = self.control.all_frames();
        let frames = self.control.perturb(&sources, origin, Until::Moved(&all), facts)?.frames;
        facts.with_fixed |= &frames;
        if !frames.is_empty() {
            self.test_for_a_caption(&frames, facts)?;
            self.leads.push(Lead { origin, sources, frames });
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
        let mut weights: Vec<_> = reference.trace.sources.iter().filter(is_seeded).collect();
        weights.retain(|source| source.role == Role::Weights);
        if !left.is_empty() && !weights.is_empty() {
            let until = Until::Moved(&left);
            left = &left - &self.control.perturb(&weights, Origin::Seeded, until, facts)?.frames;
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
        Ok(!self.unexplained.is_empty()
            || pinned.other.trace.noise().any(|source| reference.source(source.key).is_none())
            || !self.with_unseeded.covers(&leaks))
    }

    pub fn drop_leads_known_to(&mut self, earlier: &Self) {
        let keys = |lead: &Lead| lead.sources.iter().map(|it| it.key).collect::<BTreeSet<_>>();
        self.leads.retain(|lead| {
            let is_same = |it: &Lead| it.frames.covers(&lead.frames) && keys(it) == keys(lead);
            !earlier.leads.iter().any(is_same)
        });
    }
}
