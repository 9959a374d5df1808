//! The control: a render that repeats, which every intervention is compared with.

use std::collections::HashSet;

use super::RETRIES;
use crate::experiment::{Evidence, Step};
use crate::frames::{Distance, FrameSet};
use crate::probe::Seed;
use crate::trace::{Id, Origin, Origins, Role, Source};
use crate::trial::{Spec, Trial};

/// Each round of pinning costs three renders, so the last one pins all that is still loose.
const ROUNDS: usize = 6;

/// Where frames do not repeat, a change counts only if it is this many times their own noise.
const ABOVE_NOISE: f64 = 4.0;

/// Two repeats can be close by luck, so a change of less than this many times their noise has to
/// stand out from more of them.
const BEYOND_LUCK: f64 = 200.0;
const MOST_REPEATS: u32 = 8;

/// One seed several times and another seed once, all under the same pins.
#[derive(Clone)]
pub struct Renders<'e> {
    pub repeats: Vec<&'e Trial>,
    pub other: &'e Trial,
    pub origins: Origins,
    /// The frames that differ among the repeats.
    pub unsteady: FrameSet,
}

impl<'e> Renders<'e> {
    /// The other seed goes second, to use the time that a repeat must wait anyway.
    pub fn specs(spec: &Spec, other_seed: Seed, count: u32) -> Vec<Spec> {
        let both = [spec.clone(), Spec { seed: other_seed, ..spec.clone() }];
        both.into_iter().chain((1..count).map(|repeat| spec.repeated(repeat))).collect()
    }

    fn get(evidence: &'e Evidence, spec: &Spec, other_seed: Seed, count: u32) -> Step<Self> {
        let mut repeats = evidence.all(&Self::specs(spec, other_seed, count))?;
        let (other, first) = (repeats.remove(1), repeats[0]);
        let traces: Vec<_> = repeats.iter().map(|trial| &trial.trace).collect();
        let unsteady = repeats.iter().flat_map(|trial| first.differs_from(trial)).collect();
        Ok(Self { origins: Origins::compare(&traces, &other.trace), repeats, other, unsteady })
    }

    pub fn first(&self) -> &'e Trial {
        self.repeats[0]
    }

    /// Weights and a library's own draws are suspects only where the frames do not repeat.
    pub fn suspects(&self, source: &Source) -> bool {
        source.role == Role::Noise || !self.unsteady.is_empty()
    }

    /// The unseeded streams to pin next: those that no other loose draw can have seeded, and their
    /// families. Pinning an effect with its cause would hide a seed that flows through it.
    fn loose_causes(&self, effects_too: bool) -> HashSet<Id> {
        let pins = &self.first().spec.pins;
        let mut causes = HashSet::new();
        for trace in self.repeats.iter().map(|trial| &trial.trace) {
            let is_loose = |source: &&Source| {
                let stream = source.key.stream;
                self.origins.is(stream, Origin::Unseeded) && !pins.holds(stream)
            };
            let loose: Vec<_> =
                trace.sources.iter().filter(is_loose).filter(|it| self.suspects(it)).collect();
            let Some(earliest) = loose.first().map(|source| source.position) else { continue };
            let streams = || loose.iter().map(|source| trace.stream_of(source));
            let roots = streams()
                .filter(|stream| effects_too || stream.entropy || stream.position <= earliest);
            let families: HashSet<_> = roots.map(|stream| stream.family()).collect();
            causes.extend(streams().filter(|it| families.contains(&it.family())).map(|it| it.id));
        }
        causes
    }

    pub fn has_blank(&self) -> bool {
        self.first().is_blank() || self.other.is_blank()
    }
}

pub struct Control<'e> {
    evidence: &'e Evidence,
    /// As the renderer's users run it.
    pub plain: Renders<'e>,
    /// With the unseeded draws pinned; the same as `plain` if there are none.
    pub pinned: Renders<'e>,
    /// How far the pinned repeats are from each other.
    pub noise: Distance,
    /// Why the control cannot be trusted, if it cannot.
    pub doubt: Option<String>,
}

impl<'e> Control<'e> {
    pub fn settle(evidence: &'e Evidence, base: &Spec, other: Seed, count: u32) -> Step<Self> {
        let plain = Renders::get(evidence, base, other, count)?;
        let mut pinned = plain.clone();
        let mut pins = base.pins.clone();
        for round in 1..=ROUNDS {
            let causes = pinned.loose_causes(round == ROUNDS);
            if causes.is_empty() {
                break;
            }
            pins.draws.extend(causes.into_iter().map(|stream| (stream, None)));
            loop {
                let spec = Spec { pins: pins.clone(), ..base.clone() };
                pinned = Renders::get(evidence, &spec, other, count)?;
                if !pinned.has_blank() || pins.salt >= RETRIES {
                    break;
                }
                pins.salt += 1;
            }
        }
        let apart = pinned.repeats.iter().map(|trial| evidence.distance(pinned.first(), trial));
        let noise = Distance::worst(apart.collect::<Step<Vec<_>>>()?);
        let doubt = doubt_about(&pinned).map(str::to_owned);
        Ok(Self { evidence, plain, pinned, noise, doubt })
    }

    pub fn reference(&self) -> &'e Trial {
        self.pinned.first()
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
        let mut differing = one.differs_from(other);
        let unsteady = &self.pinned.unsteady;
        if !unsteady.is_empty() && !differing.is_empty() {
            let distances = self.evidence.distances(one, other)?;
            let mut counted = Vec::new();
            for frame in differing {
                // A frame may have repeated by luck, so a faint change proves nothing there either.
                let is_plain = !unsteady.contains(frame) && distances[frame].is_visible();
                if is_plain || self.stands_out(distances[frame])? {
                    counted.push(frame);
                }
            }
            differing = counted.into_iter().collect();
        }
        Ok(self.within_output(differing))
    }

    /// Renders further repeats only for as long as they could change the answer.
    fn stands_out(&self, change: Distance) -> Step<bool> {
        if change.rms > BEYOND_LUCK * self.noise.rms {
            return Ok(true);
        }
        let exceeds = |noise: Distance| change.rms > ABOVE_NOISE * noise.rms;
        if !exceeds(self.noise) {
            return Ok(false);
        }
        for repeat in self.pinned.repeats.len() as u32..MOST_REPEATS {
            let again = self.render(|spec| *spec = spec.repeated(repeat))?;
            if !again.is_blank() && !exceeds(self.distance(again)?) {
                return Ok(false);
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

fn doubt_about(pinned: &Renders) -> Option<&'static str> {
    let draws = |trial: &Trial| trial.trace.noise().map(|source| source.draws).sum::<u64>();
    if pinned.has_blank() {
        Some("the output is blank once the unseeded draws are pinned; turn off any safety checker")
    } else if !pinned.loose_causes(true).is_empty() {
        Some("each render brings new unseeded generators, so not all could be pinned; seed them")
    } else if pinned.repeats.iter().any(|trial| draws(trial) != draws(pinned.first())) {
        Some("one seed made different draws in two renders, as a cache would; turn it off")
    } else {
        None
    }
}
