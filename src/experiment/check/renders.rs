//! One seed several times and another seed once, all under the same pins.

use std::collections::HashSet;

use crate::experiment::{Evidence, Step};
use crate::frames::FrameSet;
use crate::probe::Seed;
use crate::trace::{Id, Origin, Origins, Source, reseeded};
use crate::trial::{Spec, Trial};

#[derive(Clone)]
pub struct Renders<'e> {
    pub repeats: Vec<&'e Trial>,
    pub other: &'e Trial,
    pub origins: Origins,
    /// The frames that differ among the repeats.
    pub unsteady: FrameSet,
    /// Whether some unseeded noise may have its seed from a draw that is set aside.
    has_effects: bool,
}

impl<'e> Renders<'e> {
    /// The other seed goes second, to use the time that a repeat must wait anyway.
    pub fn specs(spec: &Spec, other_seed: Seed, count: u32) -> Vec<Spec> {
        let both = [spec.clone(), Spec { seed: other_seed, ..spec.clone() }];
        both.into_iter().chain((1..count).map(|repeat| spec.repeated(repeat))).collect()
    }

    pub fn get(evidence: &'e Evidence, spec: &Spec, other_seed: Seed, count: u32) -> Step<Self> {
        let mut repeats = evidence.all(&Self::specs(spec, other_seed, count))?;
        let (other, first) = (repeats.remove(1), repeats[0]);
        let traces: Vec<_> = repeats.iter().map(|trial| &trial.trace).collect();
        let unsteady = repeats.iter().flat_map(|trial| first.differs_from(trial)).collect();
        let origins = Origins::compare(&traces, &other.trace);
        let unseeded = origins.noise(&first.trace, Origin::Unseeded);
        let has_effects = unseeded.iter().any(|source| !first.trace.stream_of(source).entropy);
        Ok(Self { repeats, other, origins, unsteady, has_effects })
    }

    pub fn first(&self) -> &'e Trial {
        self.repeats[0]
    }

    /// Weights and a library's own draws are suspects only where the frames do not repeat, or where
    /// they may have seeded a stream that does not.
    pub fn suspects(&self, source: &Source) -> bool {
        source.is_noise() || !self.unsteady.is_empty() || self.has_effects
    }

    /// Whether it is a suspect that is unseeded and not pinned.
    pub fn is_loose(&self, source: &Source) -> bool {
        let stream = source.key.stream;
        self.origins.is(stream, Origin::Unseeded)
            && !self.first().spec.pins.holds(stream)
            && self.suspects(source)
    }

    /// The unseeded streams to pin next: those that no other loose draw can have seeded, and their
    /// families. Pinning an effect with its cause would hide a seed that flows through it.
    pub fn loose_causes(&self, effects_too: bool) -> HashSet<Id> {
        let mut causes = HashSet::new();
        for trace in self.repeats.iter().map(|trial| &trial.trace) {
            let loose: Vec<_> = trace.sources.iter().filter(|it| self.is_loose(it)).collect();
            let Some(earliest) = loose.first().map(|source| source.position) else { continue };
            let streams = || loose.iter().map(|source| trace.stream_of(source));
            let roots = streams()
                .filter(|stream| effects_too || stream.entropy || stream.position <= earliest);
            let families: HashSet<_> = roots.map(|stream| stream.family()).collect();
            causes.extend(streams().filter(|it| families.contains(&it.family())).map(|it| it.id));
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

    pub fn has_blank(&self) -> bool {
        self.first().is_blank() || self.other.is_blank()
    }
}
