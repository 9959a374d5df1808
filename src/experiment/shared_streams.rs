//! For `trace`: finds the outputs of one render that take their noise from one stream in turn, so
//! that each depends on those before it.

use std::path::Path;

use itertools::Itertools;

use super::evidence::EvidenceSource;
use crate::base::{Result, base_name};
use crate::facts::{SharedStream, Turn};
use crate::frames::FrameSet;
use crate::protocol::Id;
use crate::trace::Trace;
use crate::trial::{Spec, Trial};

/// If the renderer writes each output before it draws for the next, its one render shows this.
/// Otherwise, a stream that makes the same draws over again costs a second render.
pub fn shared_streams(source: &mut dyn EvidenceSource, trial: &Trial) -> Result<Vec<SharedStream>> {
    let trace = &trial.trace;
    let stream_of = |&place: &usize| trace.sources[trace.draws[place].source].key.stream;
    let is_noise = |&place: &usize| {
        trace.sources[trace.draws[place].source].is_noise() && !trace.draws[place].aside
    };
    let streams = (0..trace.draws.len()).filter(is_noise).into_group_map_by(stream_of);
    let streams = streams.into_iter().sorted_by_key(|it| it.1[0]).collect_vec();

    let written =
        streams.iter().filter_map(|(stream, draws)| between_writes(trial, *stream, draws));
    let written = written.collect_vec();
    // A stream that gives each output its noise has the first draw too. One for the steps alone has not.
    let first = streams
        .first()
        .filter(|it| trace.stream(it.0).is_some_and(|it| it.by.is_some() && !it.entropy));
    let periodic =
        first.and_then(|(stream, draws)| Some((*stream, &draws[..], rounds(trial, draws)?)));
    match periodic.filter(|_| written.is_empty()) {
        Some((stream, draws, rounds)) => {
            Ok(Vec::from_iter(by_experiment(source, trial, stream, draws, rounds)?))
        }
        None => Ok(written),
    }
}

fn turn(trace: &Trace, output: String, draws: &[usize], first: usize) -> Turn {
    let values = draws[..first].iter().map(|&it| trace.draws[it].values).sum();
    let sites = &trace.chain_of(&trace.sources[trace.draws[draws[first]].source]).sites;
    let site = sites.iter().rfind(|it| !it.library).or(sites.first()).cloned();
    Turn { output, after_draws: first as u64, after_values: values, site }
}

/// The outputs before whose writing the stream gave noise, if there are several.
fn between_writes(trial: &Trial, stream: Id, draws: &[usize]) -> Option<SharedStream> {
    let outputs = trial.labels.iter().map(|it| base_name(Path::new(&*it.file))).collect_vec();
    let (mut turns, mut next) = (Vec::new(), 0);
    for (name, position) in trial.trace.writes.iter().filter(|it| outputs.contains(&it.0)) {
        let end = draws.partition_point(|it| it < position);
        if end > next {
            turns.push(turn(&trial.trace, name.clone(), draws, next));
            next = end;
        }
    }
    (turns.iter().map(|it| &it.output).unique().count() > 1)
        .then(|| SharedStream::new(&trial.trace, stream, turns))
}

/// How often the stream makes the same series of draws, if that is more than once and the frames
/// can be shared out among those rounds.
fn rounds(trial: &Trial, draws: &[usize]) -> Option<usize> {
    let trace = &trial.trace;
    let kind = |&place: &usize| {
        let draw = &trace.draws[place];
        (trace.chain_of(&trace.sources[draw.source]).site(), draw.values)
    };
    let (kinds, frames) = (draws.iter().map(kind).collect_vec(), trial.frames.len());
    let fits = |&rounds: &usize| {
        frames.is_multiple_of(rounds)
            && kinds.len().is_multiple_of(rounds)
            && kinds.chunks(kinds.len() / rounds).all_equal()
    };
    (2..=frames).rev().find(fits)
}

/// Gives the draws after the first round other values. If some frames move and others do not, those
/// that move come later in the stream.
fn by_experiment(
    source: &mut dyn EvidenceSource,
    trial: &Trial,
    stream: Id,
    draws: &[usize],
    rounds: usize,
) -> Result<Option<SharedStream>> {
    let (trace, first) = (&trial.trace, draws.len() / rounds);
    let later = draws[first..].iter().map(|&it| &trace.draws[it]).unique_by(|it| it.source);
    let first_draws = later.map(|it| (trace.sources[it.source].key, it.occurrence)).collect();
    let spec =
        Spec { kept: false, ..trial.spec.perturbed_after(trace, first_draws).swap_remove(0) };
    let moved = source.render(spec, &[])?.differs_from(trial);
    let still = &FrameSet::all(trial.frames.len()) - &moved;
    let name = |frames: &FrameSet| match frames
        .iter()
        .exactly_one()
        .ok()
        .and_then(|it| trial.labels.get(it))
    {
        Some(label) if label.index.is_none() && label.name.is_none() => label.file.to_string(),
        _ => format!("frame{} {frames}", if frames.len() > 1 { "s" } else { "" }),
    };
    let turns = vec![turn(trace, name(&still), draws, 0), turn(trace, name(&moved), draws, first)];
    Ok((!still.is_empty() && !moved.is_empty()).then(|| SharedStream::new(trace, stream, turns)))
}
