//! Finds a renderer whose frames depend on its earlier calls, and what it keeps between them.

use itertools::Itertools;

use super::lab::Lab;
use super::pinning::race_between;
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::Step;
use crate::facts::{CallOrder, Effect, Factor, KeptNoise, Note, Topic};
use crate::protocol::Role;
use crate::trace::{Origin, Origins, Source, Trace};
use crate::trial::{Spec, Trial};

/// Looks for an earlier call that changes the frames of a renderer that has passed.
pub fn test(lab: &mut Lab, tries_both_seeds: bool) -> Step<()> {
    let (Seeds(a, b), survey) = (lab.seeds, lab.survey);
    let facts = lab.facts();
    let may_matter =
        |source: &Source| may_persist(&survey.trace, source) && !facts.draws.is_idle(source);
    if facts.repeats.later_failure.is_some() || facts.repeats.call_order.is_some() {
        return Ok(());
    } else if tries_both_seeds {
        // A generator that is kept shows after the same seed, and noise only after another.
        after_each(lab, survey, &[b, a])?;
    } else if lab.evidence.is_warm() && in_calls(&survey.trace).any(may_matter) {
        after_each(lab, survey, &[b])?;
    }
    if lab.facts().repeats.call_order.is_none() {
        replay(lab)?;
    }
    Ok(())
}

/// Renders the seed of `first` after a call with each of `seeds`, until that changes its frames.
pub fn after_each<'e>(lab: &mut Lab<'e>, first: &'e Trial, seeds: &[Seed]) -> Step<()> {
    for &seed in seeds {
        let trial = lab.render(Spec { after: vec![seed], ..Spec::plain(first.spec.seed) })?;
        if trial.later_failure.is_some() {
            break;
        }
        lab.note(Note::Effect(Effect::between(first, trial, Topic::Mixed, vec![Factor::History])));
        if !first.matches(trial) {
            lab.note(Note::CallOrder(describe(
                first,
                trial,
                vec![seed],
                &lab.facts().draws.origins,
            )));
            break;
        }
    }
    Ok(())
}

/// Makes the same calls again that gave a warm trial other frames than a fresh one has. Kept state
/// gives those frames again, and a race does not.
fn replay(lab: &mut Lab) -> Step<()> {
    let evidence = lab.evidence;
    let superseded = evidence.trials().iter().filter(|trial| evidence.is_superseded(trial));
    let mut with_twins = superseded.filter(|warm| !warm.frames.is_empty()).filter_map(|warm| {
        let is_twin =
            |fresh: &&Trial| fresh.spec.original() == warm.spec.original() && !fresh.is_blank();
        Some((&**warm, evidence.counted().find(is_twin)?))
    });
    let Some((warm, twin)) = with_twins.find(|(warm, twin)| !warm.matches(twin)) else {
        return Ok(());
    };
    let plain = evidence.plain_trials(warm.spec.seed).into_iter().find(|trial| !trial.is_blank());
    let fresh = plain.unwrap_or(twin);
    let before = evidence.trials()[..warm.number - 1].iter();
    let history = before
        .filter(|trial| trial.turn.load == warm.turn.load)
        .map(|trial| &**trial)
        .collect_vec();
    // A seed that the renderer refused would end these calls early.
    let worked = history.iter().filter(|trial| !trial.frames.is_empty());
    let after = worked.map(|trial| trial.spec.seed).collect_vec();
    let trial = lab.render(Spec { after: after.clone(), ..Spec::plain(warm.spec.seed) })?;
    if trial.later_failure.is_some() {
        return Ok(());
    }

    // These calls are not quite those if they had an intervention, or a generator set back or unseeded.
    let origins = lab.facts().draws.origins;
    let is_alike = |trial: &&Trial| {
        let trace = &trial.trace;
        let is_for_a_name = |own: &Source| own.role == Role::Setup && trace.stream_of(own).entropy;
        let mut sources = trace.sources.iter().filter(|own| own.call > 0 && !is_for_a_name(own));
        trial.spec.is_plain()
            && !sources.any(|source| may_persist(trace, source))
            && origins.noise(trace, Origin::Unseeded).is_empty()
    };
    // Nor are they if they may have gone to other workers.
    let has_one_worker = history.iter().chain([&warm, &trial]).all(|own| own.trace.workers <= 1);
    let is_exact = has_one_worker && history.iter().chain([&warm]).all(is_alike);
    // Nothing was set back for a server's trial, so it is evidence by itself.
    let stands = lab.design.is_server && !is_exact;
    let trial = if stands && trial.matches(fresh) { warm } else { trial };
    let found = describe(fresh, trial, after, &origins);
    if is_exact && !trial.matches(warm) && (found.frames.is_empty() || found.noise.is_none()) {
        lab.note(Note::Effect(race_between(lab, fresh, warm, vec![Factor::Process])?));
    } else if !found.frames.is_empty() {
        lab.note(Note::Effect(Effect::between(fresh, trial, Topic::Mixed, vec![Factor::History])));
        lab.note(Note::CallOrder(found));
    }
    Ok(())
}

/// Whether `source` is from a generator that may persist across calls. A warm trial has that set back,
/// and the renderer's users do not.
fn may_persist(trace: &Trace, source: &Source) -> bool {
    let stream = trace.stream_of(source);
    stream.call == 0 || stream.by.is_none()
}

/// The noise that is drawn in a call, and not while loading.
pub fn in_calls(trace: &Trace) -> impl Iterator<Item = &Source> {
    trace.noise().filter(|source| source.call > 0)
}

/// Tells how the last call of `later` differs from `first`, and whether it drew the same.
pub fn describe<'e>(
    first: &'e Trial,
    later: &'e Trial,
    after: Vec<Seed>,
    origins: &Origins,
) -> CallOrder<'e> {
    let (own, trace) = (&first.trace, &later.trace);
    let frames = first.differs_from(later);
    let in_last_call = |source: &Source| {
        let chain = source.key.chain;
        trace.noise().filter(move |twin| twin.key.chain == chain && twin.call == trace.calls)
    };
    let is_drawn_alike = |source: &Source| {
        let is_new = |twin: &Source| trace.stream_of(twin).call == twin.call;
        in_last_call(source).any(|twin| is_new(twin) && twin.state == source.state)
    };
    let is_chance = |source: &Source| {
        origins.is(source.key.stream, Origin::Unseeded) && trace.stream(source.key.stream).is_some()
    };
    let differing = in_calls(own).filter(|source| !is_chance(source) && !is_drawn_alike(source));
    // Where the frames agree, a draw that is no longer made is all that there is to show.
    let is_skipped = |source: &Source| in_last_call(source).next().is_none();
    let skipped = || in_calls(own).find(|source| is_skipped(source));
    let source = differing.min_by_key(|source| origins.get(source.key.stream)).or_else(skipped);
    let is_drawn_again = |source: &Source| {
        trace
            .sources
            .iter()
            .any(|twin| twin.key.chain == source.key.chain && twin.call == trace.calls)
    };
    let used_up_by = |source: &Source| {
        let earlier = own.sources.iter().filter(|other| other.position < source.position);
        let mut of_stream = earlier.filter(|other| other.key.stream == source.key.stream);
        let is_seeded_anew = |twin: &Source| trace.stream_of(twin).call == twin.call;
        let once = of_stream.find(|other| other.call > 0 && !is_drawn_again(other));
        once.filter(|_| in_last_call(source).any(is_seeded_anew)).map(|once| own.chain_of(once))
    };
    // What is not drawn again may only have shifted the noise that is.
    let shifted = in_calls(own).find(|it| !is_drawn_alike(it) && used_up_by(it).is_some());
    let noise = shifted.or(source).map(|source| KeptNoise {
        used_up_by: used_up_by(source),
        draw: own.chain_of(source),
        seeding: own.seeding_of(own.stream_of(source)),
        is_skipped: is_skipped(source),
    });
    CallOrder { seed: first.spec.seed, after, frames, noise, trace, rerun: None }
}
