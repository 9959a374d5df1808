//! What moves the frames under one seed: the other seed, or draws of each origin.

use std::collections::{BTreeSet, HashSet};

use super::RETRIES;
use super::control::Control;
use crate::experiment::{Evidence, Step};
use crate::frames::{Distance, FrameSet};
use crate::probe::Seed;
use crate::trace::{Id, Origin, Origins, Source};
use crate::trial::{Perturbation, Pick, Trial};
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
    /// Origins with the unseeded draws held still.
    origins: Origins,
    /// Streams that are unseeded themselves, or are seeded from an unseeded draw.
    leaking: HashSet<Id>,
    /// The frames that differ under the other seed for no reason that was seen.
    unexplained: FrameSet,
    with_unseeded: FrameSet,
}

/// What perturbing some draws did.
#[derive(Default)]
pub struct Outcome<'e> {
    pub frames: FrameSet,
    trials: Vec<&'e Trial>,
}

impl<'e> Inquiry<'e> {
    pub fn run(
        evidence: &'e Evidence,
        seed: Seed,
        other: Seed,
        repeats: u32,
        facts: &mut Facts<'e>,
    ) -> Step<Self> {
        let control = Control::settle(evidence, seed, other, repeats)?;
        let origins = control.pinned.origins.clone();
        let is_leaking = |&id: &Id| {
            control.reference().spec.pins.holds(id)
                || control.plain.origins.is(id, Origin::Unseeded)
                || origins.is(id, Origin::Unseeded)
        };
        let streams = control.reference().trace.streams.iter().map(|stream| stream.id);
        let leaking = streams.filter(is_leaking).collect();
        let (unexplained, with_unseeded) = Default::default();
        let mut inquiry =
            Self { control, leads: Vec::new(), origins, leaking, unexplained, with_unseeded };

        facts.doubts.extend(inquiry.control.doubt.clone());
        if !inquiry.control.pinned.has_blank() {
            inquiry.test_unseeded(facts)?;
            inquiry.test_seeded(facts)?;
            inquiry.test_fixed(facts)?;
        }
        inquiry.report(facts);
        Ok(inquiry)
    }

    /// Causes go first, so that a generator which one of them seeds is blamed only if it must be.
    fn test_unseeded(&mut self, facts: &mut Facts) -> Step<()> {
        let reference = self.control.reference();
        let mut moved = FrameSet::default();
        if !reference.spec.pins.is_empty() {
            // A blanked repeat proves a leak but differs in every frame, so it is the last resort.
            let (blank, real): (Vec<_>, Vec<&Trial>) =
                self.control.plain.repeats.iter().partition(|trial| trial.is_blank());
            for trial in real {
                moved |= &self.control.moved(trial)?;
            }
            if moved.is_empty() && !blank.is_empty() {
                moved = self.all();
            }
        }
        let (plain, pinned) = (&self.control.plain, &self.control.pinned);
        let mut untested: Vec<_> = reference.trace.sources.iter().collect();
        untested.retain(|source| plain.suspects(source) || pinned.suspects(source));
        let mut wave: Vec<_> =
            untested.extract_if(.., |it| reference.spec.pins.holds(it.key.stream)).collect();
        while !wave.is_empty() {
            let known =
                if self.with_unseeded.is_empty() { moved.clone() } else { Default::default() };
            let outcome = self.perturb(&wave, Origin::Unseeded, known, Some(&self.all()), facts)?;
            self.leaking.extend(self.streams_changed_in(&outcome));
            if !self.with_unseeded.covers(&outcome.frames) {
                self.with_unseeded |= &outcome.frames;
                let frames = outcome.frames;
                self.leads.push(Lead { origin: Origin::Unseeded, sources: wave, frames });
            }
            if self.with_unseeded.covers(&self.all()) {
                break;
            }
            wave = untested.extract_if(.., |it| self.leaking.contains(&it.key.stream)).collect();
        }
        self.with_unseeded |= &moved;
        facts.with_unseeded |= &self.with_unseeded;
        Ok(())
    }

    /// Two seeds can agree on a choice by luck, so a frame that they leave alone, or move only
    /// faintly, is given other values of the seeded draws.
    fn test_seeded(&mut self, facts: &mut Facts) -> Step<()> {
        let between_seeds = self.control.moved(self.control.pinned.other)?;
        let mut distance = self.control.distance(self.control.pinned.other)?;
        let faint = !between_seeds.is_empty() && !distance.is_visible();
        let unmoved = &self.all() - &between_seeds;
        let wanted = Some(&unmoved).filter(|_| !faint);

        let mut untested: Vec<_> = self.control.reference().trace.noise().collect();
        let is_seeded = |origins: &Origins, it: &Source| origins.is(it.key.stream, Origin::Seeded);
        let mut wave: Vec<_> = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        let taken_on_trust = !wave.is_empty() && !faint && unmoved.is_empty();
        let mut moved = FrameSet::default();
        while !wave.is_empty() && !wanted.is_some_and(|wanted| moved.covers(wanted)) {
            let outcome =
                self.perturb(&wave, Origin::Seeded, FrameSet::default(), wanted, facts)?;
            for stream in self.streams_changed_in(&outcome) {
                if self.origins.is(stream, Origin::Fixed) {
                    self.origins.set(stream, Origin::Seeded);
                }
            }
            for trial in outcome.trials {
                distance = Distance::worst([distance, self.control.distance(trial)?]);
            }
            moved |= &outcome.frames;
            wave = untested.extract_if(.., |it| is_seeded(&self.origins, it)).collect();
        }

        // A faint difference may be a race that the first seed's repeat happened to miss.
        if faint {
            self.unexplained = between_seeds.clone();
        } else if !taken_on_trust {
            self.unexplained = &between_seeds - &moved;
        }
        facts.seed_effect = Distance::worst([facts.seed_effect, distance]);
        facts.with_seed |= &(&between_seeds | &moved);
        facts.between_seeds |= &between_seeds;
        Ok(())
    }

    fn test_fixed(&mut self, facts: &mut Facts) -> Step<()> {
        let origin = Origin::Fixed;
        let mut sources = self.origins.noise(&self.control.reference().trace, origin);
        sources.retain(|source| !self.leaking.contains(&source.key.stream));
        if sources.is_empty() {
            return Ok(());
        }
        let frames = self.moved_by(&sources, origin, facts)?;
        facts.with_fixed |= &frames;
        if !frames.is_empty() {
            self.leads.push(Lead { origin, sources, frames });
        }
        Ok(())
    }

    fn report(&self, facts: &mut Facts<'e>) {
        let Control { plain, pinned, noise, .. } = &self.control;
        facts.frames = facts.frames.max(self.control.frames());
        facts.unsteady |= &self.control.within_output(pinned.unsteady.clone());
        facts.noise = Distance::worst([facts.noise, *noise]);
        facts.origins.absorb(&self.origins);
        facts.origins.absorb(&plain.origins);
        for &stream in &self.leaking {
            facts.origins.set(stream, Origin::Unseeded);
        }
        facts.references.push(&self.control.reference().trace);
        for trial in plain.repeats.iter().chain(&pinned.repeats).chain([&plain.other]) {
            let moved_unseen = trial.trace.gaps.iter().filter_map(|&id| trial.trace.stream(id));
            facts.blind_spots.extend(moved_unseen.map(|stream| stream.name.clone()));
        }
    }

    /// Whether the other seed did something that the trials so far say nothing about.
    pub fn other_seed_needs_its_own(&self) -> Step<bool> {
        let Control { plain, pinned, .. } = &self.control;
        let is_new = |source: &Source| self.control.reference().trace.source(source.key).is_none();
        let leaks = self.control.moved_between(pinned.other, plain.other)?;
        Ok(!self.unexplained.is_empty()
            || pinned.other.trace.noise().any(is_new)
            || !self.with_unseeded.covers(&leaks))
    }

    pub fn drop_leads_known_to(&mut self, earlier: &Self) {
        let keys = |lead: &Lead| lead.sources.iter().map(|it| it.key).collect::<BTreeSet<_>>();
        self.leads.retain(|lead| {
            let is_same = |it: &Lead| it.frames.covers(&lead.frames) && keys(it) == keys(lead);
            !earlier.leads.iter().any(is_same)
        });
    }

    /// Every frame that other values of `sources` can be made to move.
    pub fn moved_by(&self, sources: &[&Source], of: Origin, facts: &mut Facts) -> Step<FrameSet> {
        Ok(self.perturb(sources, of, FrameSet::default(), Some(&self.all()), facts)?.frames)
    }

    /// Gives `sources` other values, then the ends of their ranges if they may be choices. It adds
    /// to the frames that they are `known` to move, and stops once it has all that are `wanted`.
    fn perturb(
        &self,
        sources: &[&Source],
        origin: Origin,
        known: FrameSet,
        wanted: Option<&FrameSet>,
        facts: &mut Facts,
    ) -> Step<Outcome<'e>> {
        let keys: BTreeSet<_> = sources.iter().map(|source| source.key).collect();
        let has_ends = sources.iter().any(|source| source.may_be_a_choice());
        let picks = if has_ends { &[Pick::Any, Pick::Low, Pick::High][..] } else { &[Pick::Any] };
        let mut outcome = Outcome { frames: known, trials: Vec::new() };
        for &pick in picks {
            if wanted.is_some_and(|wanted| outcome.frames.covers(wanted)) {
                break;
            }
            match self.try_values(Perturbation { sources: keys.clone(), origin, pick, salt: 0 })? {
                Ok(trial) => {
                    outcome.frames |= &self.control.moved(trial)?;
                    outcome.trials.push(trial);
                }
                Err(doubt) => {
                    facts.doubts.push(doubt);
                    return Ok(outcome);
                }
            }
        }
        facts.tests.push(Test { sources: keys, frames: outcome.frames.clone() });
        Ok(outcome)
    }

    /// A trial that really had the other values and is not blank, or the reason that there is none.
    fn try_values(&self, change: Perturbation) -> Step<Result<&'e Trial, String>> {
        let origin = change.origin;
        for salt in 0..=RETRIES {
            let change = Perturbation { salt, ..change.clone() };
            let trial = self.control.render(|spec| spec.perturbation = Some(change.clone()))?;
            let mut made =
                change.sources.iter().filter_map(|&key| trial.trace.source(key)).peekable();
            if made.peek().is_none() || !made.all(|source| source.altered) {
                return Ok(Err(format!(
                    "render {} did not make the {origin} draws that it was to change, as if a \
                     cache had answered; turn it off",
                    trial.number
                )));
            }
            if !trial.is_blank() {
                return Ok(Ok(trial));
            }
        }
        Ok(Err(format!(
            "the output is blank or NaN whenever the {origin} draws change; turn off any safety \
             checker"
        )))
    }

    /// The streams that the perturbed draws turn out to seed.
    fn streams_changed_in(&self, outcome: &Outcome) -> Vec<Id> {
        let changed = self.control.reference().trace.streams.iter().filter(|stream| {
            let mut twins = outcome.trials.iter().filter_map(|trial| trial.trace.stream(stream.id));
            twins.any(|twin| twin.state != stream.state)
        });
        changed.map(|stream| stream.id).collect()
    }

    fn all(&self) -> FrameSet {
        FrameSet::all(self.control.frames())
    }
}
