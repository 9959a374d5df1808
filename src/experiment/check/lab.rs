//! The state of one check: its notes so far, and the way to its trials.

use std::collections::BTreeSet;

use super::opening::Opening;
use crate::base::Seeds;
use crate::experiment::evidence::{Evidence, Need, Step};
use crate::experiment::probe::CheckDesign;
use crate::facts::{
    Doubt, Effect, Factor, Facts, Note, SeedSizes, ShareDistances, Stop, Topic, suspects,
};
use crate::judge::Verdict;
use crate::trace::{Origin, Source, SourceKey, Trace};
use crate::trial::{Level, Perturbation, Spec, Subject, Trial};

/// The repeats that close a process are numbered from here, so that no other trial has their spec.
const FIRST_CLOSING_REPEAT: u32 = 2000;

pub struct Lab<'e> {
    pub evidence: &'e Evidence,
    pub design: CheckDesign,
    /// The one plain render of the second seed.
    pub survey: &'e Trial,
    pub seeds: Seeds,
    pub notes: Vec<Note<'e>>,
    /// Each count of notes that could be judged without those that were still to come.
    settled: Vec<usize>,
    unconfirmed: Option<Unconfirmed<'e>>,
}

/// A later call whose frames moved. A renderer that changes with its fourth call, or after an error,
/// would have a draw blamed for that, so its process must give the reference once more.
struct Unconfirmed<'e> {
    trial: &'e Trial,
    reference: &'e Trial,
    recipe: Spec,
}

impl<'e> Lab<'e> {
    pub fn new(
        evidence: &'e Evidence,
        design: CheckDesign,
        survey: &'e Trial,
        seeds: Seeds,
    ) -> Self {
        Self {
            evidence,
            design,
            survey,
            seeds,
            notes: Vec::new(),
            settled: vec![0],
            unconfirmed: None,
        }
    }

    pub fn note(&mut self, note: Note<'e>) {
        self.notes.push(note);
    }

    pub fn effects(&self) -> impl Iterator<Item = &Effect<'e>> {
        self.notes.iter().filter_map(Note::as_effect)
    }

    /// What the notes so far establish.
    pub fn facts(&self) -> Facts<'e> {
        let mut facts = Facts::new(self.survey, self.seeds);
        facts.ranks = self.design.ranks;
        facts.is_injected = self.design.injects_seed;
        facts.is_server = self.design.is_server;
        facts.repeats.later_failure = self.evidence.later_failure();
        facts.fold(&self.notes, self.evidence.counted())
    }

    /// Says that any fault which the notes so far show is proved. Between two such points they can
    /// mislead: fixed noise looks like an ignored seed until it has been weighed.
    pub fn settle_notes(&mut self) {
        if self.unconfirmed.is_none() {
            self.settled.push(self.notes.len());
        }
    }

    /// What is established, if the renders stop here.
    pub fn into_facts_at(mut self, stop: Stop) -> Facts<'e> {
        let suspects = suspects(&Vec::from_iter(self.effects()));
        while let Some(count) = self.settled.pop() {
            self.notes.truncate(count);
            if !self.may_yet_follow_the_seed() {
                break;
            }
        }
        self.notes.insert(0, Note::Doubt(Doubt::Stopped(stop)));
        let mut facts = self.facts();
        facts.frames.count = facts.frames.count.max(self.survey.frames.len());
        Facts { suspects, ..facts }
    }

    /// Whether an output seems not to follow the seed, and some seeded draws have yet to get other
    /// values. Two seeds may agree by luck, and what looks like a caption may be the survey's own noise.
    fn may_yet_follow_the_seed(&self) -> bool {
        let Facts { frames, draws, .. } = self.facts();
        let is_untested = |source: &Source| {
            draws.references.iter().all(|trace| trace.source(source.key).is_none())
        };
        if !frames.seed_only_echoed.is_empty() && self.survey.trace.noise().any(is_untested) {
            return true;
        }
        let has_seeded_draws = |trace: &&Trace| {
            trace.sources.iter().any(|source| draws.origins.is(source.key.stream, Origin::Seeded))
        };
        let is_at_stake = !frames.ignoring(&frames.with_unseeded).is_empty()
            || (frames.with_seed.is_empty() && !draws.culprits.is_empty());
        is_at_stake
            && draws.references.iter().any(has_seeded_draws)
            && self.effects().all(|effect| effect.topic != Topic::Draws(Origin::Seeded))
    }

    /// The seed's share by these distances, beside the effects so far.
    pub fn share_of(&self, distances: &ShareDistances) -> Option<f64> {
        let effects = Vec::from_iter(self.effects());
        SeedSizes::of(&effects, distances.fixed.sizes.len()).weigh(&[distances], &[]).share
    }

    pub fn passes(&self) -> bool {
        Verdict::of(&self.facts()).passes()
    }

    /// Whether `trial` can be compared with those of another process. The processes of a warm check
    /// hold unseeded weights that nothing pins, so two must have been seen to agree, with no more of
    /// their draws replaced than `trial` has.
    fn are_processes_alike(&self, trial: &Trial) -> bool {
        let replaced = |trial: &Trial| -> BTreeSet<SourceKey> {
            trial.spec.perturbation.iter().flat_map(|change| change.sources.clone()).collect()
        };
        let shows_it = |Effect { base, varied, moved, .. }: &Effect| {
            let in_both = &replaced(base) & &replaced(varied);
            moved.is_empty()
                && base.turn.load != varied.turn.load
                && in_both.is_subset(&replaced(trial))
        };
        !self.evidence.is_warm() || self.effects().any(shows_it)
    }

    /// Makes sure that `trial` can be compared with a `reference` from another process. One that was
    /// started only because the check was resumed gets to show that it gives the same frames.
    pub fn require_alike_processes(
        &mut self,
        trial: &'e Trial,
        reference: &'e Trial,
        recipe: &Spec,
    ) -> Step<()> {
        let was_lost =
            self.evidence.is_warm() && self.evidence.can_share(&reference.spec, &trial.spec);
        let shows_it = |Effect { base, varied, moved, .. }: &Effect| {
            base.number == reference.number
                && varied.turn.load == trial.turn.load
                && moved.is_empty()
        };
        // A reference that was a later call may be a result which only its own process had kept.
        let may_be_kept = was_lost && reference.turn.earlier > 0 && !self.effects().any(shows_it);
        if self.are_processes_alike(trial) && !may_be_kept {
            return Ok(());
        }
        if was_lost {
            let repeat = FIRST_CLOSING_REPEAT + 2 * trial.number as u32;
            let again = self.evidence.trial(recipe.repeated(repeat))?;
            if again.turn.load != reference.turn.load && again.matches(reference) {
                self.note(Note::Effect(Effect::clearing(reference, again, vec![Factor::Process])));
                return Ok(());
            }
        }
        Err(Need::Afresh)
    }

    /// Notes a doubt that state kept from an earlier call could cause. New processes may settle that.
    pub fn doubt_unless_warm(&mut self, doubt: Doubt) -> Step<()> {
        if self.evidence.is_warm() {
            return Err(Need::Afresh);
        }
        self.note(Note::Doubt(doubt));
        Ok(())
    }

    /// The trial of `spec`. If that replaces the process, the old one is first shown to be unchanged.
    pub fn render(&mut self, spec: Spec) -> Step<&'e Trial> {
        self.render_before(spec, &[])
    }

    /// The same, with a hint that `later` will follow.
    pub fn render_before(&mut self, spec: Spec, later: &[Spec]) -> Step<&'e Trial> {
        if let Some(Unconfirmed { trial, .. }) = self.unconfirmed {
            let begins_a_process =
                |next: &Trial| next.turn.earlier == 0 && next.number > trial.number;
            let known = self.evidence.known(&spec);
            if known.map_or_else(|| self.evidence.needs_new_process(&spec), begins_a_process) {
                self.confirm_process()?;
            }
        }
        self.evidence.trial_before(&spec, later)
    }

    /// Takes note of what `trial`, which varies `reference`, says about its process. `recipe` gives
    /// the reference's frames.
    pub fn watch_process(&mut self, trial: &'e Trial, reference: &'e Trial, recipe: &Spec) {
        // A frame that another trial has too is no accident of this process.
        let earlier = || self.evidence.counted().take_while(|other| other.number < trial.number);
        let is_known =
            earlier().any(|other| other.spec.seed == trial.spec.seed && other.matches(trial));
        // The opening has shown that a second call is like a first.
        let follows_a_repeat = trial.turn.earlier == 1 && trial.number == reference.number + 1;
        let is_latest = self.unconfirmed.as_ref().is_none_or(|old| old.trial.number < trial.number);
        if !is_latest {
            return;
        }
        let needs_control = trial.turn.earlier > 0
            && !is_known
            && !follows_a_repeat
            && (!self.evidence.is_warm() || self.evidence.can_share(&trial.spec, recipe));
        self.unconfirmed =
            needs_control.then(|| Unconfirmed { trial, reference, recipe: recipe.clone() });
    }

    /// Has the process repeat its reference, if frames have moved in it since it last did.
    pub fn confirm_process(&mut self) -> Step<()> {
        let Some(Unconfirmed { trial, reference, recipe }) = self.unconfirmed.take() else {
            return Ok(());
        };
        let repeat = FIRST_CLOSING_REPEAT + 2 * trial.number as u32;
        let closing = self.evidence.trial(recipe.repeated(repeat))?;
        let mut is_unchanged = closing.matches(reference);
        if is_unchanged && closing.turn.load != trial.turn.load {
            // That process is gone, as after a kill, so another must agree with it.
            is_unchanged = self.evidence.trial(trial.spec.repeated(repeat + 1))?.matches(trial);
            self.note(Note::Effect(Effect::clearing(reference, closing, vec![Factor::Process])));
        }
        if !is_unchanged {
            self.doubt_unless_warm(Doubt::KeepsState)?;
        }
        Ok(())
    }

    /// The trials so far in which other values may have led into a branch, each with the spec that
    /// stays there.
    pub fn branches(&self, &Opening { low, high, .. }: &Opening<'e>) -> Vec<(&'e Trial, Spec)> {
        let choices =
            low.trace.sources.iter().filter(|source| source.altered && source.can_be_picked());
        // The choices within the branch are left free, to be tested there.
        let choices = choices.filter(|source| high.trace.source(source.key).is_some());
        let at_low_ends = Perturbation {
            sources: choices.map(|source| source.key).collect(),
            subject: Subject::Noise(Origin::Unseeded),
            level: Level::LOW,
        };
        let varied = self.effects().map(|effect| effect.varied);
        let perturbed = varied.filter_map(|trial| Some((trial, trial.spec.perturbation.clone()?)));
        let opened = [(low, at_low_ends)].into_iter().chain(perturbed).filter(|(trial, change)| {
            // No seed gives fixed draws other values, so no user comes into such a branch.
            let is_reachable = !matches!(
                change.subject,
                Subject::Noise(Origin::Fixed) | Subject::SetAside | Subject::Parameters
            );
            is_reachable && !change.sources.is_empty() && trial.spec.held.is_none()
        });
        let holding = |(trial, change): (&'e Trial, Perturbation)| {
            (trial, Spec { held: Some(change), may_fail: true, ..Spec::plain(trial.spec.seed) })
        };
        opened.map(holding).collect()
    }
}
