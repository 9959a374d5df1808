//! Guards a check whose process cannot be replaced.
//!
//! No first call can be had again there. So a renderer that keeps state is told from a race by what
//! has changed in it, and gets no pass.

use itertools::Itertools;

use super::cache;
use super::call_order::{FirstCalls, after_each, describe, drawn_by_first_call_alone};
use super::control::Control;
use crate::base::Seeds;
use crate::experiment::evidence::{Evidence, Step};
use crate::experiment::loads::ends_as_before;
use crate::facts::{Doubt, Facts, Untested};
use crate::judge::Verdict;
use crate::protocol::Kept;

use crate::trial::{Spec, Trial};

/// Compares the first seed's first two renders. Returns whether `facts` has all that can be known.
pub fn screen<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<bool> {
    let calls = FirstCalls::of(evidence, facts)?;
    let (FirstCalls { first, other, again, .. }, Seeds(a, b)) = (&calls, facts.seeds);
    let frames = first.differs_from(again);
    match calls.skipped() {
        // A cache that knows the seed has its own finding.
        Some(source) if frames.is_empty() && other.trace.source(source.key).is_some() => Ok(false),
        Some(_) => {
            // Unless the seed has no effect, that may have been a warm-up. Nothing can tell.
            let is_open = frames.is_empty() && !first.matches(other);
            if is_open {
                give_up(&calls, Doubt::DrawnInFirstCall, facts);
            }
            facts.repeats.call_order =
                Some(describe(first, again, vec![a, b], frames, &calls.origins));
            Ok(is_open)
        }
        None if frames.is_empty() || calls.has_chance() => Ok(false),
        None => blame_state(evidence, &calls, facts),
    }
}

/// Looks again at what the experiment has concluded, for signs that earlier calls had a part in it.
pub fn review<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (evidence, reference) = (control.evidence, control.reference());
    let calls = FirstCalls::of(evidence, facts)?;
    let (FirstCalls { first, again, .. }, Seeds(a, b)) = (&calls, facts.seeds);
    if Verdict::of(facts).passes() && drawn_by_first_call_alone(evidence, first).is_some() {
        give_up(&calls, Doubt::DrawnInFirstCall, facts);
        let frames = first.differs_from(again);
        facts.repeats.call_order = Some(describe(first, again, vec![a, b], frames, &calls.origins));
        return Ok(());
    }
    // The unseeded draws are pinned now, so it is known if they were not the cause.
    let is_unexplained = !facts.frames.unsteady.is_empty() || again.matches(reference);
    if calls.has_chance()
        && !first.matches(again)
        && is_unexplained
        && blame_state(evidence, &calls, facts)?
    {
        return Ok(());
    }
    if facts.frames.unsteady.is_empty() && !still_repeats(control, &calls)? {
        give_up(&calls, Doubt::KeepsState, facts);
        after_each(evidence, &[a, b], facts)?;
    } else if Verdict::of(facts).passes() {
        doubt_kept_results(evidence, &calls, facts)?;
    }
    Ok(())
}

/// Whether the process gives the reference once more, if there is any reason to ask. One that changes
/// with its fourth call, or after an error, would have the draws blamed for that.
fn still_repeats(control: &Control, calls: &FirstCalls) -> Step<bool> {
    let (evidence, reference) = (control.evidence, control.reference());
    let spec = reference.spec.repeated(control.spare_repeat());
    let so_far = evidence.trials().iter().take_while(|it| it.spec != spec).collect_vec();
    let is_known = ends_as_before(&so_far) && own_state(calls.again).next().is_none();
    Ok(is_known && evidence.known(&spec).is_none() || evidence.trial(spec)?.matches(reference))
}

/// Blames what the renderer keeps for a repeat that differs, if that has settled or is building up.
fn blame_state<'e>(
    evidence: &'e Evidence,
    calls: &FirstCalls<'e>,
    facts: &mut Facts<'e>,
) -> Step<bool> {
    let (FirstCalls { first, again, origins, .. }, Seeds(a, b)) = (calls, facts.seeds);
    let later = evidence.trial(Spec { after: vec![a], ..Spec::plain(a) })?;
    // A library's objects note much about their first call, and two choices can agree by luck.
    let has_settled = later.matches(again);
    let is_cause = |it: &Kept| match it.is_telling() {
        true => has_settled || it.again,
        false => has_settled && !calls.has_chance(),
    };
    let is_kept = later.trace.kept.iter().any(is_cause);
    if is_kept {
        give_up(calls, Doubt::KeepsState, facts);
        let frames = first.differs_from(again);
        facts.repeats.call_order = Some(describe(first, later, vec![a, b], frames, origins));
    }
    Ok(is_kept)
}

/// Withholds a pass from a renderer that may return what an earlier call made.
fn doubt_kept_results<'e>(
    evidence: &'e Evidence,
    calls: &FirstCalls<'e>,
    facts: &mut Facts<'e>,
) -> Step<()> {
    let is_noise_idle = facts.frames.with_seed.is_empty() && facts.draws.has_noise();
    if let Some(kept) = own_state(calls.again).find(|it| is_noise_idle && !it.again) {
        facts.gaps.doubts.push(Doubt::StateMayReplaceNoise(kept.name.clone()));
    } else if let Some(kept) = own_state(calls.again).find(|it| it.again) {
        facts.gaps.untested.push(Untested::ChangingState(kept.name.clone()));
    }
    if facts.draws.has_noise() || facts.frames.with_seed.is_empty() {
        return Ok(());
    }
    let Some(seed) = cache::unheard_of_seed(facts) else { return Ok(()) };
    let new = evidence.trial(Spec { may_fail: true, ..Spec::plain(seed) })?;
    if let Some(source) = new.trace.noise().next() {
        cache::note_spared_draw(new, source, facts);
    }
    Ok(())
}

/// Drops what the experiment has concluded, which rests on calls that cannot be compared.
fn give_up<'e>(calls: &FirstCalls<'e>, doubt: Doubt, facts: &mut Facts<'e>) {
    *facts = Facts::new(calls.first, facts.seeds);
    facts.frames.count = calls.first.frames.len();
    facts.frames.between_seeds = calls.first.differs_from(calls.other);
    facts.draws.origins = calls.origins.clone();
    facts.gaps.doubts.push(doubt);
}

/// What had changed before `trial`, among weights and the user's own values.
fn own_state(trial: &Trial) -> impl Iterator<Item = &Kept> {
    trial.trace.kept.iter().filter(|it| it.is_telling())
}
