//! Tests each seed of a ComfyUI workflow by itself, and each node against the cache of the others.

use itertools::Itertools;

use super::call_order::in_calls;
use super::control::Control;
use super::lab::Lab;
use super::vary::{Until, Variation, moved_in};
use crate::experiment::evidence::Step;
use crate::facts::{
    CallOrder, Doubt, Effect, Factor, IgnoredSeed, KeptNoise, NodeSeed, Note, Topic, Untested,
};
use crate::frames::FrameSet;
use crate::protocol::Node;
use crate::trace::{Origin, Source, Trace, reseeded};
use crate::trial::{Spec, Subject};

/// Gives one input after another the second seed, while all the others keep the first.
pub fn test_seeds<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let trace = &control.reference.trace;
    for (place, input) in trace.seed_inputs.iter().enumerate() {
        // The other seed has changed a lone input by itself already.
        let is_alone =
            trace.seed_inputs.len() == 1 && !trace.unvaried_nodes.contains(&input.node.id);
        let reseeded_input = Some((place, lab.seeds.1));
        let trial = match is_alone {
            true => control.other,
            false => lab.render(Spec { reseeded_input, ..control.recipe.clone() })?,
        };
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

/// Runs one node after another again while those before it come from the cache, as when its user edits
/// only that node.
pub fn test_cache<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let (facts, first) = (lab.facts(), control.reference);
    if facts.frames.vary() || facts.repeats.call_order.is_some() {
        lab.note(Note::Untested(Untested::NodeCache));
        return Ok(());
    }
    let matters = |source: &&Source| !facts.draws.is_idle(source);
    let drawing = in_calls(&first.trace).filter(matters);
    let drawing = drawing.filter_map(|source| first.trace.chain_of(source).node.as_ref());
    let drawing = drawing.map(|node| &node.id).collect_vec();
    let writing = lab.survey.trace.input_writes.iter().map(|write| &write.node);
    // A node may draw where it cannot be watched.
    let seeded =
        first.trace.seed_inputs.iter().map(|input| &input.node.id).filter(|_| drawing.is_empty());
    for id in drawing.iter().copied().chain(writing).chain(seeded).unique() {
        let (seed, rerun_node) = (first.spec.seed, Some(id.clone()));
        let spec = Spec { after: vec![seed], rerun_node, ..Spec::plain(seed) };
        // A new process follows the lines that change its state, which a sound workflow is spared.
        let followed = Spec { needs_new_process: true, ..spec.clone() };
        let mut trial = lab.render(if lab.evidence.is_warm() { spec } else { followed.clone() })?;
        if !first.matches(trial) {
            trial = Some(lab.render(followed)?).filter(|own| !first.matches(own)).unwrap_or(trial);
        }
        let trace = &trial.trace;
        let is_drawn_again = |source: &&Source| {
            source.call == trace.calls
                && trace.chain_of(source).node.as_ref().is_some_and(|node| node.id == *id)
        };
        let again = trace.noise().filter(is_drawn_again).filter(matters).collect_vec();
        let effect = Effect::between(first, trial, Topic::Mixed, vec![Factor::History]);
        let frames = effect.moved.clone();
        lab.note(Note::Effect(effect));
        if frames.is_empty() {
            let has_skipped = drawing.contains(&id) && again.is_empty();
            lab.notes.extend(has_skipped.then(|| Note::Untested(Untested::Rerun(id.clone()))));
            continue;
        }
        let persisting = again.iter().find(|source| trace.stream_of(source).call < source.call);
        let noise = persisting.map(|source| KeptNoise {
            used_up_by: None,
            draw: trace.chain_of(source),
            seeding: trace.seeding_of(trace.stream_of(source)),
            is_skipped: false,
        });
        let (after, rerun) = (vec![seed], Some(&**id));
        lab.note(Note::CallOrder(CallOrder { seed, after, frames, noise, trace, rerun }));
        break;
    }
    Ok(())
}

/// Those of the fixed `sources` that can be judged. Where noise makes a frame by itself, in a node that
/// got the same inputs under both seeds, nothing shows that the node ignores a seed.
pub fn without_unvaried<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    sources: Vec<&'e Source>,
    still: &FrameSet,
) -> Step<Vec<&'e Source>> {
    let trace = &control.reference.trace;
    let node_of = |source: &Source| {
        trace.chain_of(source).node.as_ref().filter(|node| trace.unvaried_nodes.contains(&node.id))
    };
    let (unvaried, others): (Vec<_>, Vec<_>) =
        sources.iter().copied().partition(|source| node_of(source).is_some());
    if unvaried.is_empty()
        || still.is_empty()
        || (&moved_by(lab, control, &unvaried)? & still).is_empty()
    {
        return Ok(sources);
    }
    let first =
        unvaried.iter().find_map(|source| Some((node_of(source)?, trace.chain_of(source).site())));
    lab.notes.extend(first.map(|(node, site)| {
        let place = site.map(|site| format!(" at {site}")).unwrap_or_default();
        Note::Doubt(Doubt::SeedNotVaried {
            draw: format!("{node} draws{place}"),
            node: node.id.clone(),
        })
    }));
    Ok(others)
}

fn is_of(node: &Node, trace: &Trace, source: &Source) -> bool {
    trace.chain_of(source).node.as_ref() == Some(node)
}
