//! Finds a renderer whose frames depend on its earlier calls, and what it keeps between them.

use itertools::Itertools;

use super::control::Control;
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Need, Step};
use crate::experiment::loads::ends_as_before;
use crate::facts::{CallOrder, Doubt, Facts, KeptNoise};
use crate::frames::FrameSet;
use crate::protocol::{Holder, Kept, Role};
use crate::trace::{Origin, Origins, Source, Trace};
use crate::trial::{Reuse, Spec, Trial};

/// Compares the first seed's first two renders in one process, before anything is built on them.
/// Returns whether `facts` has all that can be known.
pub fn screen<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<bool> {
    let (Seeds(a, b), first) = (facts.seeds, facts.first);
    let other = evidence.trial(Spec::plain(b))?;
    let again = evidence.trial(Spec::plain(a).repeated(1))?;
    let origins = Origins::compare(&[&first.trace, &again.trace], &other.trace);
    let drawn_by = |trial: &Trial, source: &Source| trial.trace.source(source.key).is_some();
    let is_unseeded = |it: &Source| origins.is(it.key.stream, Origin::Unseeded);
    // An unseeded choice can skip draws too.
    let has_chance = in_calls(&first.trace).any(|it| drawn_by(again, it) && is_unseeded(it));
    let skipped = in_calls(&first.trace).find(|it| !drawn_by(again, it) && !has_chance);

    if evidence.is_warm() {
        let is_shared = again.turn.earlier > 0 && again.turn.load == first.turn.load;
        return if is_shared && skipped.is_none() { Ok(false) } else { Err(Need::Afresh) };
    }
    let frames = first.differs_from(again);
    match skipped {
        // A cache that knows the seed has its own finding.
        Some(source) if frames.is_empty() && drawn_by(other, source) => {}
        Some(_) => {
            let frames = if frames.is_empty() { FrameSet::all(first.frames.len()) } else { frames };
            facts.repeats.call_order = Some(describe(first, again, vec![a, b], frames, &origins));
        }
        None if !frames.is_empty() && !has_chance => {
            // Without a new process, only the renderer's own state can tell this from a race.
            let later = evidence.trial(Spec { after: vec![a], ..Spec::plain(a) })?;
            let is_visible = evidence.distance(first, again)?.is_visible();
            let builds_up = |it: &Kept| {
                let is_weight = matches!(it.holder, Holder::Parameter | Holder::Buffer);
                it.again && (is_weight || (is_visible && !it.library))
            };
            let has_settled = later.matches(again);
            if later.trace.kept.iter().any(|it| has_settled || builds_up(it)) {
                facts.frames.count = first.frames.len();
                facts.frames.between_seeds = first.differs_from(other);
                facts.draws.origins.absorb(&origins);
                facts.gaps.doubts.push(Doubt::KeepsState);
                facts.repeats.call_order =
                    Some(describe(first, later, vec![a, b], frames, &origins));
                return Ok(true);
            }
        }
        None => {}
    }
    Ok(false)
}

/// Makes sure that an attached process still gives the reference after the interventions that it made.
/// One that changes with its fifth call, or after an error, would have the draws blamed for that.
pub fn close<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (evidence, reference) = (control.evidence, control.reference());
    let spec = reference.spec.repeated(control.spare_repeat());
    let so_far =
        evidence.trials().iter().take_while(|it| it.spec.after.is_empty() && it.spec != spec);
    let is_closed = !facts.frames.unsteady.is_empty() || ends_as_before(&so_far.collect_vec());
    if is_closed || evidence.trial(spec)?.matches(reference) {
        return Ok(());
    }
    let (first, seeds) = (facts.first, facts.seeds);
    *facts = Facts::new(first, seeds);
    facts.frames.count = first.frames.len();
    facts.gaps.doubts.push(Doubt::KeepsState);
    after_each(evidence, &[seeds.0], facts)
}

/// Looks for an earlier call that changes the frames of a renderer that has passed.
pub fn test<'e>(evidence: &'e Evidence, is_thorough: bool, facts: &mut Facts<'e>) -> Step<()> {
    let (Seeds(a, b), trace) = (facts.seeds, &facts.first.trace);
    let may_matter = |source: &Source| goes_on(trace, source) && !facts.draws.is_idle(source);
    if is_thorough {
        // A generator that is kept shows after the same seed, and noise only after another.
        after_each(evidence, &[a, b], facts)?;
    } else if evidence.is_warm() && in_calls(trace).any(may_matter) {
        after_each(evidence, &[a], facts)?;
    }
    if facts.repeats.call_order.is_none() {
        replay(evidence, facts)?;
    }
    if evidence.reuse() == Reuse::Attached && facts.frames.with_seed.is_empty() {
        doubt_idle_noise(evidence, facts)?;
    }
    facts.repeats.call_order.iter_mut().for_each(|it| it.is_error = is_thorough);
    Ok(())
}

/// Renders the first seed after a call with each of `seeds`, until that changes its frames.
fn after_each<'e>(evidence: &'e Evidence, seeds: &[Seed], facts: &mut Facts<'e>) -> Step<()> {
    for &seed in seeds {
        let trial = evidence.trial(Spec { after: vec![seed], ..Spec::plain(facts.seeds.0) })?;
        let frames = facts.first.differs_from(trial);
        if !frames.is_empty() {
            let origins = &facts.draws.origins;
            facts.repeats.call_order =
                Some(describe(facts.first, trial, vec![seed], frames, origins));
            break;
        }
    }
    Ok(())
}

/// Makes the same calls again that gave a warm trial other frames than a fresh one has. Kept state
/// gives those frames again, and a race does not.
fn replay<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<()> {
    let differs = |warm: &&Trial| {
        let own = evidence.known(&warm.spec.repeated(0));
        let plain = evidence.known(&Spec::plain(warm.spec.seed)).filter(|_| warm.spec.is_plain());
        let is_comparable = warm.is_superseded && warm.spec.pins.draws.is_empty();
        is_comparable && own.or(plain).is_some_and(|fresh| !fresh.matches(warm))
    };
    let Some(warm) = evidence.trials().iter().find(differs) else { return Ok(()) };
    let fresh = evidence.trial(Spec::plain(warm.spec.seed))?;
    let before = evidence.trials()[..warm.number - 1].iter();
    let history: Vec<_> = before.filter(|it| it.turn.load == warm.turn.load).collect();
    let after: Vec<_> = history.iter().map(|it| it.spec.seed).collect();
    let trial = evidence.trial(Spec { after: after.clone(), ..fresh.spec.clone() })?;

    // These calls are not quite those if they had an intervention, or a generator set back or unseeded.
    let is_alike = |it: &&Trial| {
        let is_for_a_name =
            |own: &Source| own.role == Role::Setup && it.trace.stream_of(own).entropy;
        let mut sources = it.trace.sources.iter().filter(|own| own.call > 0 && !is_for_a_name(own));
        it.spec.is_plain()
            && !sources.any(|source| goes_on(&it.trace, source))
            && facts.draws.origins.noise(&it.trace, Origin::Unseeded).is_empty()
    };
    let is_exact = history.iter().chain([&warm]).all(is_alike);
    let (origins, frames) = (&facts.draws.origins, fresh.differs_from(trial));
    let found = describe(fresh, trial, after, frames, origins);
    if is_exact && !trial.matches(warm) && (found.frames.is_empty() || found.noise.is_none()) {
        facts.frames.unsteady |= &fresh.differs_from(warm);
        facts.repeats.noise = evidence.distance(fresh, warm)?;
        facts.repeats.racing = Some(fresh);
    } else if !found.frames.is_empty() {
        facts.repeats.call_order = Some(found);
    }
    Ok(())
}

/// Withholds `deterministic` from a renderer that draws noise and keeps something of its own, since
/// it may return what an earlier call made.
fn doubt_idle_noise<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<()> {
    if facts.draws.has_noise() {
        let a = facts.seeds.0;
        let later = evidence.trial(Spec { after: vec![a], ..Spec::plain(a) })?;
        if let Some(kept) = later.trace.kept.iter().find(|it| !it.library && !it.again) {
            facts.gaps.doubts.push(Doubt::StateMayReplaceNoise(kept.name.clone()));
        }
    }
    Ok(())
}

/// Whether `source` is from a generator that may go on from call to call. A warm trial has that set
/// back, and the renderer's users do not.
fn goes_on(trace: &Trace, source: &Source) -> bool {
    let stream = trace.stream_of(source);
    stream.call == 0 || stream.by.is_none()
}

/// The noise that is drawn in a call, and not while loading.
fn in_calls(trace: &Trace) -> impl Iterator<Item = &Source> {
    trace.noise().filter(|source| source.call > 0)
}

/// Tells whether the last call of `later` drew what `first` did.
fn describe<'e>(
    first: &'e Trial,
    later: &'e Trial,
    after: Vec<Seed>,
    frames: FrameSet,
    origins: &Origins,
) -> CallOrder<'e> {
    let (own, trace) = (&first.trace, &later.trace);
    let in_last_call = |source: &Source| {
        let chain = source.key.chain;
        trace.noise().filter(move |it| it.key.chain == chain && it.call == trace.calls)
    };
    let is_drawn_alike = |source: &Source| {
        let is_new = |it: &Source| trace.stream_of(it).call == it.call;
        in_last_call(source).any(|it| is_new(it) && it.state == source.state)
    };
    let is_chance = |it: &Source| {
        origins.is(it.key.stream, Origin::Unseeded) && trace.stream(it.key.stream).is_some()
    };
    let differing = in_calls(own).filter(|it| !is_chance(it) && !is_drawn_alike(it));
    let source = differing.min_by_key(|it| origins.get(it.key.stream));
    let noise = source.map(|source| KeptNoise {
        draw: own.chain_of(source),
        seeding: own.seeding_of(own.stream_of(source)),
        is_skipped: in_last_call(source).next().is_none(),
    });
    CallOrder { seed: first.spec.seed, after, frames, noise, trace, is_error: false }
}
