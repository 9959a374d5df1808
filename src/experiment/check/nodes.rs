//! Tests each seed of a ComfyUI workflow by itself, and each node against the cache of the others.

use itertools::Itertools;

use super::call_order::in_calls;
use super::control::Control;
use super::lab::Lab;
use super::vary::{Until, Variation, moved_in};
use crate::base::Seeds;
use crate::experiment::evidence::Step;
use crate::facts::{CallOrder, IgnoredSeed, KeptNoise, NodeSeed, Note, Untested};
use crate::frames::FrameSet;
use crate::protocol::Node;
use crate::trace::{Origin, Source, Trace, reseeded};
use crate::trial::{Spec, Subject};

/// Gives one input after another the second seed, while all the others keep the first.
pub fn test_seeds<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let trace = &control.reference.trace;
    for (place, input) in trace.seed_inputs.iter().enumerate() {
        let reseeded_input = Some((place, lab.seeds.1));
        let trial = lab.render(Spec { reseeded_input, ..control.recipe.clone() })?;
        let mut frames = control.moved(trial)?;

        let is_steady = |source: &&Source| !control.origins.is(source.key.stream, Origin::Unseeded);
        let changed = reseeded(trace, &trial.trace);
        let (seeded, others): (Vec<_>, Vec<_>) = in_calls(trace)
            .filter(is_steady)
            .partition(|source| changed.contains(&source.key.stream));
        if frames.is_empty() {
            // Two seeds can agree on a choice.
            frames = moved_by(lab, control, &seeded)?;
        }
        let own =
            others.into_iter().filter(|source| is_of(&input.node, trace, source)).collect_vec();
        let mut ignored = None;
        if frames.is_empty() {
            let frames = moved_by(lab, control, &own)?;
            ignored = (!frames.is_empty()).then(|| IgnoredSeed { trace, source: own[0], frames });
        }
        lab.note(Note::Node(NodeSeed { input, frames, ignored }));
    }
    Ok(())
}

fn moved_by<'e>(lab: &mut Lab<'e>, control: &Control<'e>, sources: &[&Source]) -> Step<FrameSet> {
    let variation = Variation::mixed(sources, Subject::Remaining);
    let levels = Control::usual_levels(sources);
    Ok(moved_in(&control.vary(lab, &variation, &levels, Until::AnyMoved)?))
}

/// Runs the workflow with ComfyUI's cache on, which also keeps each node's object. First the seed comes
/// after another. Then each node that draws runs again while those before it come from the cache, as
/// when its user changes only that node.
pub fn test_cache(lab: &mut Lab) -> Step<()> {
    let (facts, first, Seeds(other, seed)) = (lab.facts(), lab.survey, lab.seeds);
    if facts.frames.vary() || facts.repeats.call_order.is_some() {
        lab.note(Note::Untested(Untested::NodeCache));
        return Ok(());
    }
    let drawing = in_calls(&first.trace).filter(|source| !facts.draws.is_idle(source));
    let nodes = drawing.filter_map(|source| first.trace.chain_of(source).node.as_ref());
    let reruns = [None].into_iter().chain(nodes.unique_by(|node| &node.id).map(Some)).collect_vec();
    for rerun in reruns {
        let (after, rerun_node) =
            (vec![rerun.map_or(other, |_| seed)], rerun.map(|node| node.id.clone()));
        let spec =
            Spec { after: after.clone(), has_node_cache: true, rerun_node, ..Spec::plain(seed) };
        let trial = lab.render(spec)?;
        let (trace, frames) = (&trial.trace, first.differs_from(trial));
        let mut again = trace.noise().filter(|source| source.call == trace.calls).collect_vec();
        again.retain(|source| {
            !facts.draws.is_idle(source) && rerun.is_none_or(|node| is_of(node, trace, source))
        });
        if frames.is_empty() {
            let skipped = rerun.filter(|_| again.is_empty());
            lab.notes.extend(skipped.map(|node| Note::Untested(Untested::Rerun(node.to_string()))));
            continue;
        }
        let persisting = again.iter().find(|source| trace.stream_of(source).call < source.call);
        let noise = persisting.map(|source| KeptNoise {
            draw: trace.chain_of(source),
            seeding: trace.seeding_of(trace.stream_of(source)),
            is_skipped: false,
        });
        lab.note(Note::CallOrder(CallOrder { seed, after, frames, noise, trace, rerun }));
        break;
    }
    Ok(())
}

fn is_of(node: &Node, trace: &Trace, source: &Source) -> bool {
    trace.chain_of(source).node.as_ref() == Some(node)
}
