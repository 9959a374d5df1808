//! One seed several times and another seed once, all under the same pins.

use std::collections::HashSet;

use crate::base::Seed;
use crate::experiment::evidence::{Evidence, Step};
use crate::frames::FrameSet;
use crate::protocol::{Id, SetOrder};
use crate::trace::{Origin, Origins, Source, SourceKey, reseeded};
use crate::trial::{Spec, Subject, Trial};

/// How many hash seeds are tried. Each leaves a set of two in the same order half of the time.
pub const MOST_HASH_SEEDS: u32 = 12;

#[derive(Clone)]
pub struct Renders<'e> {
    /// The renders of the one seed. Never empty.
    pub repeats: Vec<&'e Trial>,
    pub other: &'e Trial,
    pub origins: Origins,
    /// The frames that differ among the repeats.
    pub unsteady: FrameSet,
    /// Whether some unseeded noise is from a stream that the system did not seed, so that a
    /// set-aside draw may have.
    has_derived_stream: bool,
    evidence: &'e Evidence,
}

impl<'e> Renders<'e> {
    /// What to render, in order. The other seed goes second, to use the time that a repeat must
    /// wait.
    pub fn specs(spec: &Spec, other_seed: Seed, count: u32) -> Vec<Spec> {
        let both = [spec.clone(), Spec { seed: other_seed, ..spec.clone() }];
        both.into_iter().chain((1..count).map(|repeat| spec.repeated(repeat))).collect()
    }

    /// Renders `spec` `count` times and `other_seed` once, and finds each stream's origin from
    /// them.
    pub fn get(evidence: &'e Evidence, spec: &Spec, other_seed: Seed, count: u32) -> Step<Self> {
        let mut repeats = evidence.all(&Self::specs(spec, other_seed, count))?;
        let (other, first) = (repeats.remove(1), repeats[0]);
        let traces: Vec<_> = repeats.iter().map(|trial| &trial.trace).collect();
        let unsteady = repeats.iter().flat_map(|trial| first.differs_from(trial)).collect();
        let mut origins = Origins::compare(&traces, &other.trace);
        // A stream that only a first call begins is missing from the repeats, and has not changed.
        for source in first.trace.sources.iter().filter(|it| evidence.is_drawn_once(it)) {
            let stream = first.trace.stream_of(source);
            if !stream.entropy && traces.iter().any(|it| it.stream(stream.id).is_none()) {
                origins.set(stream.id, Origin::Fixed);
            }
        }
        let unseeded = origins.noise(&first.trace, Origin::Unseeded);
        let has_derived_stream = unseeded
            .iter()
            .any(|it| !first.trace.stream_of(it).entropy && !evidence.is_drawn_once(it));
        Ok(Self { repeats, other, origins, unsteady, has_derived_stream, evidence })
    }

    /// Tries other hash seeds until each set that the renderer goes through has had another order.
    /// A trial whose frames then differ is one more repeat, as any run could have been that one.
    pub fn vary_set_order(&mut self, evidence: &'e Evidence) -> Step<()> {
        let (first, stream) = (self.first(), Id::HASH_SEED);
        if !self.unsteady.is_empty() || !self.origins.is(stream, Origin::Unseeded) {
            return Ok(());
        }
        let has_order = |trial: &Trial, set: &SetOrder| trial.trace.set_orders.contains(set);
        let mut unvaried = first.trace.set_orders.clone();
        unvaried.retain(|set| self.repeats.iter().all(|trial| has_order(trial, set)));
        for salt in 0..MOST_HASH_SEEDS {
            if unvaried.is_empty() || first.is_blank() {
                break;
            }
            let hash_seed = [SourceKey { stream, chain: stream }].into();
            let trial = evidence.trial(first.spec.perturbed(hash_seed, Subject::Loose, salt))?;
            self.unsteady = first.differs_from(trial);
            if !self.unsteady.is_empty() {
                self.repeats.push(trial);
                break;
            }
            unvaried.retain(|set| has_order(trial, set));
        }
        Ok(())
    }

    pub fn first(&self) -> &'e Trial {
        self.repeats[0]
    }

    /// Whether `source` needs testing. Noise always does. Set-aside draws do only where the frames
    /// do not repeat, or where they may have seeded a stream that does not.
    pub fn is_suspect(&self, source: &Source) -> bool {
        !self.is_held_by_process(source)
            && (source.is_noise() || !self.unsteady.is_empty() || self.has_derived_stream)
    }

    /// Whether `source` is unseeded, and is still the same in these renders, which share a process.
    pub fn is_held_by_process(&self, source: &Source) -> bool {
        self.evidence.is_drawn_once(source) && self.origins.is(source.key.stream, Origin::Unseeded)
    }

    /// Whether `source` is a suspect that is unseeded and not pinned.
    pub fn is_loose(&self, source: &Source) -> bool {
        let stream = source.key.stream;
        self.origins.is(stream, Origin::Unseeded)
            && !self.first().spec.pins.holds(stream)
            && self.is_suspect(source)
    }

    /// The loose streams to pin next: `all`, or those that no other loose draw can have seeded,
    /// with the others that the same line begins. Pinning a stream together with the draw that
    /// seeds it would hide a seed that flows through it.
    pub fn streams_to_pin(&self, all: bool) -> HashSet<Id> {
        let mut causes = HashSet::new();
        for trace in self.repeats.iter().map(|trial| &trial.trace) {
            let loose: Vec<_> = trace.sources.iter().filter(|it| self.is_loose(it)).collect();
            let Some(earliest) = loose.first().map(|source| source.position) else { continue };
            let streams = || loose.iter().map(|source| trace.stream_of(source));
            let roots =
                streams().filter(|stream| all || stream.entropy || stream.position <= earliest);
            let groups: HashSet<_> = roots.map(|stream| stream.group()).collect();
            causes.extend(streams().filter(|it| groups.contains(&it.group())).map(|it| it.id));
        }
        causes
    }

    /// Whether `trial` draws from no stream but these renders', and from each steady one in the
    /// state that it has here.
    pub fn has_the_streams_of(&self, trial: &Trial) -> bool {
        let first = &self.first().trace;
        let changed = reseeded(first, &trial.trace);
        trial.trace.sources.iter().map(|source| source.key.stream).all(|stream| {
            first.stream(stream).is_some()
                && (self.origins.is(stream, Origin::Unseeded) || !changed.contains(&stream))
        })
    }

    /// Whether every repeat made as many draws of noise as the first, leaving the loose ones aside.
    pub fn draw_alike(&self) -> bool {
        let draws = |trial: &Trial| {
            trial.trace.noise().filter(|it| !self.is_loose(it)).map(|it| it.draws).sum::<u64>()
        };
        self.repeats.iter().all(|trial| draws(trial) == draws(self.first()))
    }

    /// Whether the output of either seed is blank.
    pub fn has_blank(&self) -> bool {
        self.first().is_blank() || self.other.is_blank()
    }
}
