//! Folds a check's notes into its facts. It is the only place that writes them.

use std::collections::HashSet;

use itertools::Itertools;

use super::share::{SeedSizes, may_be_an_echo};
use super::{
    Doubt, DrawTest, Effect, Facts, Ledger, Note, Reference, ShareDistances, Topic,
    UnsteadyEncoder, Untested,
};
use crate::frames::{Distance, FrameSet};
use crate::trace::{CLOCK, Origin, reseeded};
use crate::trial::Trial;

impl<'e> Facts<'e> {
    /// The facts that `notes` establish. `self` has only what was known before the first of them, and
    /// `trials` are all that count.
    pub fn fold(mut self, notes: &[Note<'e>], trials: impl Iterator<Item = &'e Trial>) -> Self {
        // Calls that cannot be compared with each other prove nothing about draws.
        let is_void = notes.iter().any(|note| matches!(note, Note::Doubt(Doubt::KeepsState)));
        let counts = |note: &&Note| match note {
            Note::Effect(effect) => !is_void || effect.topic == Topic::Seed,
            Note::Culprit(_) | Note::Share(_) | Note::Memory(_) => !is_void,
            _ => true,
        };
        let notes = notes.iter().filter(counts).collect_vec();
        let effects = notes.iter().filter_map(|note| note.as_effect()).collect_vec();
        let mut shares = Vec::new();
        for note in &notes {
            self.add_note(note, &mut shares);
        }
        for effect in &effects {
            self.add_effect(effect);
        }
        self.weigh_the_seed(&effects, &shares);
        for trial in trials {
            self.add_gaps_of(trial);
            let known = self.repeats.unsteady_encoder;
            self.repeats.unsteady_encoder = known.or_else(|| UnsteadyEncoder::in_trial(trial));
        }
        self.add_doubt_about_ranks();
        self.ledger = Ledger::of(&self, &effects, &shares);
        self
    }

    fn add_note<'n>(&mut self, note: &'n Note<'e>, shares: &mut Vec<&'n ShareDistances<'e>>) {
        match note {
            Note::Reference(reference) => self.add_reference(reference),
            Note::Repeats(trials) => {
                self.repeats.renders = trials.len();
                self.repeats.outputs = trials.iter().map(|trial| trial.contents()).unique().count();
            }
            Note::Effect(_) => {}
            Note::Share(distances) => shares.push(distances),
            Note::Culprit(culprit) => self.draws.culprits.push(culprit.clone()),
            Note::Memory(memory) => self.memory.push(memory.clone()),
            Note::RandomWeights(weights) => self.draws.random_weights.push(weights.clone()),
            Note::Cache(signs) => {
                if signs.lacks_the_seed {
                    self.frames.with_fixed |= &FrameSet::all(self.first.frames.len());
                }
                self.repeats.cache.get_or_insert(*signs);
            }
            Note::AvoidedCache(draw) => self.repeats.avoided_cache = Some(draw),
            Note::CallOrder(order) => drop(self.repeats.call_order.get_or_insert(order.clone())),
            Note::Race(race) => self.repeats.race = Some(race.clone()),
            Note::AgreedAtOnce(count) => self.repeats.agreed_at_once = Some(*count),
            Note::Node(node) => self.nodes.push(node.clone()),
            Note::SeedFault(fault) => self.seed_faults.push(*fault),
            Note::ClockSeed(seed) => self.clock_seeds.push(*seed),
            Note::TrustedClock => drop(self.gaps.trusted.insert(CLOCK.to_owned())),
            Note::Located(located) => self.repeats.located = Some(*located),
            Note::UnsteadyFiles(names) => self.repeats.unsteady_files.clone_from(names),
            Note::Doubt(doubt) => self.gaps.doubts.push(doubt.clone()),
            Note::Untested(untested) => self.gaps.untested.push(untested.clone()),
        }
    }

    fn add_reference(&mut self, Reference { trial, origins, frame_count }: &Reference<'e>) {
        self.frames.count = self.frames.count.max(*frame_count);
        self.frames.non_finite |= &trial.non_finite_frames();
        let draws = &mut self.draws;
        draws.origins.absorb(origins);
        // A stream in a branch seems unseeded until that branch has been repeated.
        for stream in &trial.trace.streams {
            let is_new = draws.references.iter().all(|known| known.stream(stream.id).is_none());
            if let Some(origin) = origins.get(stream.id).filter(|_| is_new) {
                draws.origins.set(stream.id, origin);
            }
        }
        draws.references.push(&trial.trace);
    }

    fn add_effect(&mut self, effect: &Effect<'e>) {
        let Effect { base, varied, moved, sizes, .. } = effect;
        let size = Distance::worst(sizes.iter().copied());
        let (earlier, later) = (base.number.min(varied.number), base.number.max(varied.number));
        self.comparisons.entry(later).or_insert(earlier);
        let frames = &mut self.frames;
        match effect.topic {
            Topic::Seed => frames.between_seeds |= moved,
            Topic::Draws(Origin::Seeded) => frames.with_seed |= moved,
            Topic::Draws(Origin::Fixed) => frames.with_fixed |= moved,
            Topic::Draws(Origin::Unseeded) => frames.with_unseeded |= moved,
            Topic::Memory => frames.with_memory |= moved,
            Topic::Race if !moved.is_empty() => {
                frames.unsteady |= moved;
                self.repeats.racing.get_or_insert(base);
                self.repeats.noise = Distance::worst([self.repeats.noise, size]);
            }
            Topic::Race | Topic::Mixed => {}
        }
        if matches!(effect.topic, Topic::Seed | Topic::Draws(Origin::Seeded)) {
            frames.seed_effect = Distance::worst([frames.seed_effect, size]);
        }
        if let Topic::Draws(origin @ (Origin::Seeded | Origin::Unseeded)) = effect.topic {
            self.draws.origins.inherit(&reseeded(&base.trace, &varied.trace), origin);
        }
        let is_telling = match effect.topic {
            Topic::Draws(_) => !moved.is_empty() || !effect.is_drowned,
            Topic::Mixed => moved.is_empty() && !effect.is_drowned,
            Topic::Seed | Topic::Memory | Topic::Race => false,
        };
        if is_telling {
            self.draws
                .tests
                .push(DrawTest { sources: effect.source_keys(), frames: moved.clone() });
        }
    }

    /// Decides which of the frames that differ between the seeds hold more than an echo of the seed,
    /// and what the fixed noise in each amounts to.
    fn weigh_the_seed(&mut self, effects: &[&Effect], shares: &[&ShareDistances]) {
        let sizes = SeedSizes::of(effects, self.frames.count);
        let is_of_fixed = |effect: &&Effect| effect.topic == Topic::Draws(Origin::Fixed);
        let fixed = effects.iter().copied().filter(is_of_fixed).collect_vec();
        let weighing = sizes.weigh(shares, &fixed);

        let frames = &mut self.frames;
        let is_caption =
            |frame: usize| sizes.between.get(frame).copied().is_some_and(may_be_an_echo);
        let has_only_captions =
            frames.with_seed.is_empty() && frames.between_seeds.iter().all(is_caption);
        let fixed_noise = &frames.with_fixed - &weighing.marked;
        // The distance between two texts says nothing about how much of them has changed.
        let is_text = |frame: usize| self.first.frames.get(frame).is_some_and(|one| one.is_text);
        let is_only_echoed = |&frame: &usize| {
            let is_lost_in_fixed_noise = fixed_noise.contains(frame)
                && (is_caption(frame) || is_text(frame) || weighing.outweighed.contains(frame));
            frames.unsteady.is_empty() && (has_only_captions || is_lost_in_fixed_noise)
        };
        let by_no_draw = &frames.between_seeds - &frames.with_seed;
        let seed_only_echoed = by_no_draw.iter().filter(is_only_echoed).collect();

        frames.with_seed |= &(&by_no_draw - &seed_only_echoed);
        frames.like_a_caption =
            (&by_no_draw - &seed_only_echoed).iter().filter(|&frame| is_caption(frame)).collect();
        frames.seed_only_echoed = seed_only_echoed;
        frames.largest_mark = sizes.largest_mark();
        if !frames.with_seed.is_empty() {
            frames.marked = weighing.marked;
            frames.outweighed = weighing.outweighed;
            // Noise that makes some frames by itself is no mark where it does less.
            for culprit in &self.draws.culprits {
                if !frames.ignoring(&culprit.frames).is_empty() {
                    frames.marked = &frames.marked - &culprit.frames;
                }
            }
        }
        frames.seed_share = match (frames.with_seed.is_empty(), frames.with_fixed.is_empty()) {
            (true, true) => None,
            (true, false) => Some(0.0),
            (false, true) => Some(1.0),
            (false, false) => weighing.share,
        };
    }

    /// Adds whatever a trial could not see or did not test.
    fn add_gaps_of(&mut self, trial: &Trial) {
        let Trial { trace, number: render, .. } = trial;
        let gaps = &mut self.gaps;
        if trial.turn.failed_later {
            gaps.untested.push(Untested::FailedLaterCall(*render));
        }
        if !trial.spec.watched || trial.spec.ops.is_some() || trial.frames.is_empty() {
            return;
        }
        gaps.unseen.extend(trace.unseen.clone());
        gaps.seen_to_draw.extend(trace.seen_to_draw.iter().cloned());
        gaps.trusted.extend(trace.trusted.iter().cloned());
        gaps.untested.extend(trace.untested.iter().cloned().map(Untested::Recorder));
        if trial.spec.perturbation.is_none() {
            let moved_unseen = trace.gaps.iter().filter_map(|&id| trace.stream(id));
            gaps.blind_spots.extend(moved_unseen.map(|stream| stream.name.clone()));
        }
        if let Some(name) = trace.abandoned.first() {
            gaps.doubts.push(Doubt::AbandonedProcess { render: *render, name: name.clone() });
        }
        for (what, name) in trace.untried.clone() {
            let doubt = Doubt::Untried { what, name };
            gaps.doubts.extend((!gaps.doubts.contains(&doubt)).then_some(doubt));
        }
        if trace.is_damaged() {
            gaps.doubts.push(Doubt::DamagedRecord { render: *render });
        } else if self.first.trace.is_watched() && !trace.is_whole() {
            gaps.unseen.insert("a process that ended before it could report".to_owned(), None);
        }
    }

    fn add_doubt_about_ranks(&mut self) {
        let trace = &self.first.trace;
        let processes = trace.noise().map(|source| trace.stream_of(source).process);
        let is_one_process = HashSet::<_>::from_iter(processes).len() < 2;
        if self.ranks.is_some() && is_one_process && trace.ranks.values().all(|&rank| rank == 0) {
            self.gaps.doubts.push(Doubt::OneRank);
        }
    }
}
