//! Finds a renderer whose frames depend on its earlier calls, and what it keeps between them.

use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Need, Step};

use crate::facts::{CallOrder, Facts, KeptNoise};
use crate::frames::FrameSet;
use crate::protocol::Role;
use crate::trace::{Origin, Origins, Source, Trace};
use crate::trial::{Spec, Trial};

/// Makes sure that the first seed's first two warm renders drew alike, before anything is built on them.
pub fn require_same_draws(evidence: &Evidence, facts: &Facts) -> Step<()> {
    let calls = FirstCalls::of(evidence, facts)?;
    let is_shared = calls.again.turn.earlier > 0 && calls.again.turn.load == facts.first.turn.load;
    if is_shared && calls.skipped().is_none() { Ok(()) } else { Err(Need::Afresh) }
}

/// The first three calls of a process: the first seed, the other, and the first again.
pub struct FirstCalls<'e> {
    pub first: &'e Trial,
    pub other: &'e Trial,
    pub again: &'e Trial,
    pub origins: Origins,
}

impl<'e> FirstCalls<'e> {
    pub fn of(evidence: &'e Evidence, facts: &Facts<'e>) -> Step<Self> {
        let (Seeds(a, b), first) = (facts.seeds, facts.first);
        let other = evidence.trial(Spec::plain(b))?;
        let again = evidence.trial(Spec::plain(a).repeated(1))?;
        let origins = Origins::compare(&[&first.trace, &again.trace], &other.trace);
        Ok(Self { first, other, again, origins })
    }

    /// Whether both renders of the first seed drew unseeded noise, which may be why they differ.
    pub fn has_chance(&self) -> bool {
        let is_unseeded = |it: &Source| self.origins.is(it.key.stream, Origin::Unseeded);
        in_calls(&self.first.trace)
            .any(|it| self.again.trace.source(it.key).is_some() && is_unseeded(it))
    }

    /// Noise that the first call drew and its repeat did not, unless chance may be the cause.
    pub fn skipped(&self) -> Option<&'e Source> {
        let is_skipped = |it: &&Source| self.again.trace.source(it.key).is_none();
        in_calls(&self.first.trace).find(is_skipped).filter(|_| !self.has_chance())
    }
}

/// Noise of the first call that no later one has drawn. Had chance led to it, some other would have.
pub fn drawn_by_first_call_alone<'e>(evidence: &Evidence, first: &'e Trial) -> Option<&'e Source> {
    let later_calls = || evidence.counted().filter(|it| it.turn.earlier > 0);
    first.trace.noise().find(|own| later_calls().all(|it| it.trace.source(own.key).is_none()))
}

/// Looks for an earlier call that changes the frames of a renderer that has passed.
pub fn test<'e>(evidence: &'e Evidence, is_thorough: bool, facts: &mut Facts<'e>) -> Step<()> {
    let (Seeds(a, b), trace) = (facts.seeds, &facts.first.trace);
    let may_matter = |source: &Source| goes_on(trace, source) && !facts.draws.is_idle(source);
    if evidence.later_failure().is_some() {
        return Ok(());
    } else if is_thorough {
        // A generator that is kept shows after the same seed, and noise only after another.
        after_each(evidence, &[a, b], facts)?;
    } else if evidence.is_warm() && in_calls(trace).any(may_matter) {
        after_each(evidence, &[a], facts)?;
    }
    if facts.repeats.call_order.is_none() {
        replay(evidence, facts)?;
    }
    facts.repeats.call_order.iter_mut().for_each(|it| it.is_error = is_thorough);
    Ok(())
}

/// Renders the first seed after a call with each of `seeds`, until that changes its frames.
pub fn after_each<'e>(evidence: &'e Evidence, seeds: &[Seed], facts: &mut Facts<'e>) -> Step<()> {
    for &seed in seeds {
        let trial = evidence.trial(Spec { after: vec![seed], ..Spec::plain(facts.seeds.0) })?;
        let frames = facts.first.differs_from(trial);
        if trial.later_failure.is_some() {
            break;
        } else if !frames.is_empty() {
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
    // A seed that the renderer refused would end these calls early.
    let worked = history.iter().filter(|trial| !trial.frames.is_empty());
    let after: Vec<_> = worked.map(|trial| trial.spec.seed).collect();
    let trial = evidence.trial(Spec { after: after.clone(), ..fresh.spec.clone() })?;
    if trial.later_failure.is_some() {
        return Ok(());
    }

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
    // Nothing was set back for a server's trial, so it is evidence by itself. The calls that were made
    // again may also have gone to other workers.
    let stands = facts.is_server && (!is_exact || warm.trace.workers > 1);
    let trial = if stands && trial.matches(fresh) { warm } else { trial };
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

/// Whether `source` is from a generator that may go on from call to call. A warm trial has that set
/// back, and the renderer's users do not.
fn goes_on(trace: &Trace, source: &Source) -> bool {
    let stream = trace.stream_of(source);
    stream.call == 0 || stream.by.is_none()
}

/// The noise that is drawn in a call, and not while loading.
pub fn in_calls(trace: &Trace) -> impl Iterator<Item = &Source> {
    trace.noise().filter(|source| source.call > 0)
}

/// Tells whether the last call of `later` drew what `first` did.
pub fn describe<'e>(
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
    // Where the frames agree, a draw that is no longer made is all that there is to show.
    let skipped = || own.noise().find(|it| frames.is_empty() && in_last_call(it).next().is_none());
    let source = differing.min_by_key(|it| origins.get(it.key.stream)).or_else(skipped);
    let noise = source.map(|source| KeptNoise {
        draw: own.chain_of(source),
        seeding: own.seeding_of(own.stream_of(source)),
        is_skipped: in_last_call(source).next().is_none(),
    });
    CallOrder { seed: first.spec.seed, after, frames, noise, trace, rerun: None, is_error: false }
}
