//! Shows that each side repeats, and that no unseeded choice made two renders agree by luck.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use super::renders::{Process, Renders, Run, Stop};
use crate::facts::{Obstacle, View};
use crate::protocol::Id;
use crate::trace::{Origin, Source, SourceKey, reseeded};
use crate::trial::{Level, Perturbation, Side, Spec, Subject, Trial};

const ENDS: [Level; 2] = [Level::LOW, Level::HIGH];

#[derive(Default)]
pub struct Steadiness {
    /// The streams that begin in another state in each render. The repeats show them to reach no
    /// frame.
    pub unseeded: HashSet<Id>,
    /// The choices that have been sent to an end of their range, by side, since one may ignore them.
    tested: HashSet<(Option<Side>, SourceKey, Level)>,
    repeated: Vec<Spec>,
}

/// A side's second render. It keeps no noise: to read that waits for the GPU, which may hide a race.
pub fn repeat_of(side: &Spec) -> Spec {
    Spec { keeps_noise: false, ..side.repeated(1) }
}

impl Steadiness {
    /// A repeat also sends the choices that the system seeds to one end of their range.
    pub fn repeat(&mut self, renders: &mut Renders, process: Process, side: &Spec) -> Run<()> {
        if self.repeated.contains(side) {
            return Ok(());
        }
        let (first, end) = (renders.get(side)?, ENDS[0]);
        self.repeated.push(side.clone());
        let is_from_system = |source: &Source| {
            let stream = first.trace.stream_of(source);
            stream.entropy || stream.by.is_none() && stream.name.starts_with("torch default")
        };

        let choices = self.choices(&first, end, is_from_system);
        let mut again = renders.get_in(process, &sent_to(end, choices, repeat_of(side)))?;
        if again.frames.is_empty() {
            again = renders.get_in(process, &repeat_of(side))?;
        }
        self.unseeded.extend(reseeded(&first.trace, &again.trace));
        require_same(renders, first, again)
    }

    /// Sends the unseeded choices of `sides` to whichever end no repeat has sent them to.
    pub fn test_remaining_choices(&mut self, renders: &mut Renders, sides: &[&Spec]) -> Run<()> {
        let unseeded = self.unseeded.clone();
        for (side, end) in sides.iter().rev().flat_map(|side| ENDS.map(|end| (side, end))) {
            let first = renders.get(side)?;
            let choices = self.choices(&first, end, |it| unseeded.contains(&it.key.stream));
            if choices.is_empty() {
                continue;
            }
            let again = renders.get(&sent_to(end, choices, repeat_of(side)))?;
            if !again.frames.is_empty() {
                require_same(renders, first, again)?;
            }
        }
        Ok(())
    }

    /// The wanted choices of `trial` that have yet to be sent to `end`.
    fn choices(
        &mut self,
        trial: &Trial,
        end: Level,
        is_wanted: impl Fn(&Source) -> bool,
    ) -> BTreeSet<SourceKey> {
        let is_choice = |it: &&Source| it.may_be_a_choice() && !it.is_key() && is_wanted(it);
        let keys = trial.trace.noise().filter(is_choice).map(|source| source.key);
        keys.filter(|&key| self.tested.insert((trial.spec.side.clone(), key, end))).collect()
    }
}

fn sent_to(end: Level, sources: BTreeSet<SourceKey>, spec: Spec) -> Spec {
    if sources.is_empty() {
        return spec;
    }
    let subject = Subject::Noise(Origin::Unseeded);
    let perturbation = Some(Perturbation { sources, subject, level: end });
    Spec { perturbation, may_fail: true, ..spec }
}

fn require_same(renders: &mut Renders, first: Rc<Trial>, again: Rc<Trial>) -> Run<()> {
    let draws = |trial: &Trial| trial.trace.noise().any(|source| source.call == trial.trace.calls);
    if first.matches(&again) && draws(&first) == draws(&again) {
        return Ok(());
    }
    if renders.is_later_call(&first) || renders.is_later_call(&again) {
        return Err(renders.go_fresh());
    }
    Err(Stop::Obstacle(if first.matches(&again) {
        Obstacle::Skipped(if draws(&first) { again } else { first })
    } else {
        Obstacle::Varies(renders.pair(View::whole(&first), View::whole(&again), None)?.into())
    }))
}
