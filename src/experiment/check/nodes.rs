//! Tests each seed of a ComfyUI workflow by itself, and each node against the cache of the others.

use itertools::Itertools;

use super::call_order::in_calls;
use super::control::Control;
use super::perturb::Until;
use crate::base::Seeds;
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{CallOrder, Facts, IgnoredSeed, KeptNoise, NodeSeed, Untested};
use crate::protocol::Node;
use crate::trace::{Origin, Source, Trace, reseeded};
use crate::trial::{Spec, Subject};

/// Gives one input after another the second seed, while all the others keep the first.
pub fn test_seeds<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (reference, all) = (control.reference(), control.all_frames());
    let (trace, until) = (&reference.trace, Until::AnyMoved(&all));
    for (place, input) in trace.seed_inputs.iter().enumerate() {
        let reseeded_input = Some((place, facts.seeds.1));
        let trial = control.evidence.trial(Spec { reseeded_input, ..reference.spec.clone() })?;
        let (mut frames, mut ignored) = (control.moved(trial)?, None);

        let is_steady = |it: &&Source| !facts.draws.origins.is(it.key.stream, Origin::Unseeded);
        let changed = reseeded(trace, &trial.trace);
        let (seeded, others): (Vec<_>, Vec<_>) =
            in_calls(trace).filter(is_steady).partition(|it| changed.contains(&it.key.stream));
        if frames.is_empty() && !seeded.is_empty() {
            // Two seeds can agree on a choice.
            frames = control.perturb(&seeded, Subject::Noise(Origin::Seeded), until, facts)?.frames;
        }
        let own = others.into_iter().filter(|it| is_of(&input.node, trace, it)).collect_vec();
        if frames.is_empty() && !own.is_empty() {
            let frames = control.perturb(&own, Subject::Remaining, until, facts)?.frames;
            ignored = (!frames.is_empty()).then_some(IgnoredSeed { trace, source: own[0], frames });
        }
        facts.nodes.push(NodeSeed { input, frames, ignored });
    }
    Ok(())
}

/// Runs the workflow with ComfyUI's cache on, which also keeps each node's object. First the seed comes
/// after another. Then each node that draws runs again while those before it come from the cache, as
/// when its user changes only that node.
pub fn test_cache<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<()> {
    let (first, Seeds(seed, other)) = (facts.first, facts.seeds);
    if facts.frames.vary() || facts.repeats.call_order.is_some() {
        facts.gaps.untested.push(Untested::NodeCache);
        return Ok(());
    }
    let drawing = in_calls(&first.trace).filter(|it| !facts.draws.is_idle(it));
    let nodes = drawing.filter_map(|it| first.trace.chain_of(it).node.as_ref());
    let reruns = [None].into_iter().chain(nodes.unique_by(|node| &node.id).map(Some)).collect_vec();
    for rerun in reruns {
        let (after, rerun_node) =
            (vec![rerun.map_or(other, |_| seed)], rerun.map(|it| it.id.clone()));
        let spec =
            Spec { after: after.clone(), has_node_cache: true, rerun_node, ..Spec::plain(seed) };
        let trial = evidence.trial(spec)?;
        let (trace, frames) = (&trial.trace, first.differs_from(trial));
        let mut again = trace.noise().filter(|it| it.call == trace.calls).collect_vec();
        again.retain(|it| {
            !facts.draws.is_idle(it) && rerun.is_none_or(|node| is_of(node, trace, it))
        });
        if frames.is_empty() {
            let skipped = rerun.filter(|_| again.is_empty());
            facts.gaps.untested.extend(skipped.map(|node| Untested::Rerun(node.to_string())));
            continue;
        }
        let goes_on = again.iter().find(|it| trace.stream_of(it).call < it.call);
        let noise = goes_on.map(|source| KeptNoise {
            draw: trace.chain_of(source),
            seeding: trace.seeding_of(trace.stream_of(source)),
            is_skipped: false,
        });

        facts.repeats.call_order =
            Some(CallOrder { seed, after, frames, noise, trace, rerun, is_error: true });
        break;
    }
    Ok(())
}

fn is_of(node: &Node, trace: &Trace, source: &Source) -> bool {
    trace.chain_of(source).node.as_ref() == Some(node)
}
