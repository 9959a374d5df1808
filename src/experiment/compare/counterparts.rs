//! Holds the draws of two renders against each other: which differ, why, and which can be lent.

use std::collections::HashSet;
use std::rc::Rc;

use itertools::Itertools;

use super::alignment::{Aligner, Alignment, Part};
use crate::facts::{Drawn, GuiltyDraw, Item, Pair, Why};
use crate::protocol::{Id, Role};
use crate::trace::Draw;
use crate::trial::{Noise, NoiseFiles, Trial};

/// A draw is named by its place among its render's.
pub struct Counterparts {
    pub reference: Rc<Trial>,
    pub other: Rc<Trial>,
    pub item: Option<Item>,
    pub alignment: Alignment,
    /// The other render's draws that differ, and that can be given the reference's values.
    pub lendable: Vec<usize>,
    /// Those that differ and cannot, with those that have no counterpart.
    pub lone: Vec<usize>,
}

impl Counterparts {
    pub fn of(pair: &Pair, files: &NoiseFiles, unseeded: &HashSet<Id>, second_guess: bool) -> Self {
        let (reference, other) = (pair.reference.trial.clone(), pair.other.trial.clone());
        let [theirs, ours] = [&reference, &other].map(|it| steady_draws(it, unseeded));
        let aligner = Aligner {
            reference: &reference.trace,
            other: &other.trace,
            item: pair.item,
            second_guess,
        };
        let alignment = aligner.align(theirs, ours);
        let (mut lendable, mut lone) = (Vec::new(), alignment.added.clone());
        let found =
            Self { reference, other, item: pair.item, alignment, lendable: vec![], lone: vec![] };

        for (&own, part) in &found.alignment.parts {
            let (ours, theirs) =
                (&found.other.trace.draws[own], &found.reference.trace.draws[part.draws()[0]]);
            let has_same_hash = matches!(part, Part::Whole(_))
                && (ours.noise, ours.values) == (theirs.noise, theirs.values);
            match files.values(&found.other, own).zip(found.answer(files, own)) {
                Some((ours, theirs)) if !ours.can_take(&theirs) => lone.push(own),
                _ if has_same_hash => {}
                Some((ours, theirs)) if ours.equals(&theirs) => {}
                Some(_) => lendable.push(own),
                None => lone.push(own),
            }
        }
        lone.sort_unstable();
        Self { lendable, lone, ..found }
    }

    /// The reference's values that answer to a draw of the other render.
    fn answer(&self, files: &NoiseFiles, own: usize) -> Option<Noise> {
        let values = |&draw: &usize| files.values(&self.reference, draw);
        match self.alignment.parts.get(&own)? {
            Part::Whole(draw) => values(draw),
            Part::Row(draw) => {
                let (item, alone) = (self.item?, files.values(&self.other, own)?);
                Some(values(draw)?.row(item.number, item.among, &alone.shape))
            }
            Part::Span { draws, start } => {
                let draws: Option<Vec<_>> = draws.iter().map(values).collect();
                Noise::span(&draws?, *start as usize, self.other.trace.draws[own].values as usize)
            }
        }
    }

    /// The reference's values for each of `draws`.
    pub fn loans<'a>(
        &'a self,
        files: &'a NoiseFiles,
        draws: &'a [usize],
    ) -> impl Iterator<Item = (usize, Noise)> + 'a {
        draws.iter().filter_map(|&own| Some((own, self.answer(files, own)?)))
    }

    /// The reference's draws that have no counterpart. Those of a batch serve its other items.
    pub fn removed(&self) -> &[usize] {
        if self.item.is_some() { &[] } else { &self.alignment.removed }
    }

    pub fn blame_removed(&self, place: usize) -> GuiltyDraw {
        let reference = Some(Drawn { trial: self.reference.clone(), place });
        let (other, forms, shifted_by, replaces, replays) = Default::default();
        GuiltyDraw {
            why: Why::Removed,
            start: 0,
            reference,
            other,
            forms,
            shifted_by,
            replaces,
            replays,
        }
    }

    /// Says why a draw of the other render differs.
    pub fn blame(&self, files: &NoiseFiles, place: usize) -> GuiltyDraw {
        let other = Drawn { trial: self.other.clone(), place };
        let part = self.alignment.parts.get(&place);
        let reference =
            part.map(|it| Drawn { trial: self.reference.clone(), place: it.draws()[0] });
        let [theirs, ours] =
            [reference.as_ref(), Some(&other)].map(|it| files.values(&it?.trial, it?.place));
        let kept = theirs.as_ref().zip(ours.as_ref());
        let start = if let Some(&Part::Span { start, .. }) = part { start } else { 0 };
        let why = match reference.as_ref().zip(part) {
            None => Why::Added,
            Some((it, _)) if it.source().device != other.source().device => Why::Device,
            Some((_, Part::Row(_))) => Why::Batch,
            Some((it, _)) if it.stream().state != other.stream().state => Why::Seed,
            Some((it, Part::Span { .. })) if it.position() + start != other.position() => {
                Why::Position
            }
            Some((it, _)) if it.draw().values != other.draw().values => Why::Shape,
            Some((it, _)) if it.draw().state != other.draw().state => Why::Position,
            _ if kept.is_some_and(|(a, b)| a.dtype != b.dtype) => Why::Type,
            _ if kept.is_some_and(|(a, b)| !a.can_take(b)) => Why::Shape,
            _ => Why::Algorithm,
        };
        let form = |it: Noise| {
            format!("{} {}", it.dtype.to_string().to_lowercase(), format_args!("{:?}", it.shape))
        };
        let function = |it: &Drawn| it.chain().site().map(|site| site.function.clone());
        let mut removed =
            self.removed().iter().map(|&place| Drawn { trial: self.reference.clone(), place });
        let replaces = removed.find(|it| why == Why::Added && function(it) == function(&other));
        let replays = other
            .earlier()
            .find(|it| it.source().is_noise() && it.draw().state == other.draw().state);
        GuiltyDraw {
            why,
            start,
            forms: [theirs, ours].map(|it| it.map(form)),
            shifted_by: reference
                .as_ref()
                .and_then(|it| self.shifter(it, &other))
                .filter(|_| why == Why::Position),
            replaces,
            replays,
            reference,
            other: Some(other),
        }
    }

    /// The first earlier draw from either's stream that the other side lacks, or has at another size.
    fn shifter(&self, reference: &Drawn, other: &Drawn) -> Option<Drawn> {
        let size_of = |part: &Part| self.reference.trace.draws[part.draws()[0]].values;
        let is_ours = |it: &Drawn| {
            let part = self.alignment.parts.get(&it.place);
            it.stream().id == other.stream().id
                && !matches!(part, Some(Part::Span { .. }))
                && part.map(size_of) != Some(it.draw().values)
        };
        let is_theirs = |it: &Drawn| {
            it.stream().id == reference.stream().id && self.alignment.removed.contains(&it.place)
        };
        other.earlier().find(is_ours).or_else(|| reference.earlier().find(is_theirs))
    }
}

/// The draws that may tell two sides apart: all that repeat, but a library's set-up.
pub fn steady_draws(trial: &Trial, unseeded: &HashSet<Id>) -> Vec<usize> {
    let trace = &trial.trace;
    let is_steady = |draw: &Draw| {
        let source = &trace.sources[draw.source];
        let is_unseeded = unseeded.contains(&source.key.stream) || trace.stream_of(source).entropy;
        source.role != Role::Setup && !is_unseeded
    };
    trace.draws.iter().positions(is_steady).collect()
}
