//! The experiment behind `seedprobe check`. `docs/verdicts.md` walks through it.
//!
//! It has three stages, for the first seed and then for any other render that may hide a fault:
//!
//! 1. [`control`] finds a render that repeats, by pinning the unseeded draws if need be.
//! 2. [`frame_causes`] perturbs the draws of each origin, and sees which frames move.
//! 3. [`culprit`] narrows the draws that should not have moved them down to single lines.
//!
//! Where trials share a process, [`second_process`] or [`only_process`] makes sure that this changed
//! nothing, and [`call_order`] finds what a renderer keeps. [`server`], [`concurrent`] and [`nodes`]
//! add what is particular to servers and workflows.
//!
//! A *source* is all the draws that one call chain makes from one stream. A draw is *loose* if it
//! is unseeded and not pinned.

mod cache;
mod call_order;
mod clock;
mod concurrent;
mod control;
mod culprit;
mod frame_causes;
mod locate;
mod nodes;
mod only_process;
mod perturb;
mod renders;
mod screen;
mod second_process;
mod server;
mod set_aside;
mod thorough;
mod undecoded;

use std::collections::{HashSet, VecDeque};

use self::control::{Control, ControlDesign};
use self::frame_causes::FrameCauses;
use self::renders::Renders;
use super::evidence::{Evidence, Need, Step};
use super::probe::{CheckDesign, USUAL_REPEATS};
use crate::base::{Seed, Seeds};
use crate::facts::{Doubt, Facts, Untested};
use crate::judge::Verdict;
use crate::protocol::Id;
use crate::trace::Origin;
use crate::trial::{Reuse, Spec, Trial};

/// How often a blank output is tried again, with another seed or other replacement values.
const RETRIES: u32 = 3;
/// The step from a seed to its replacement. It is even, so that an odd and an even seed stay so.
const SEED_STRIDE: u64 = 7918;

/// Establishes the facts that a verdict is judged from.
pub fn check<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<Facts<'e>> {
    let mut facts = if design.has_seed {
        check_seeds(evidence, design)?
    } else {
        let mut facts = repeatability(evidence, &Spec::plain(design.seeds.0), design.repeats)?;
        facts.gaps.doubts.push(Doubt::NothingToLocate);
        facts
    };
    facts.gaps.untested.extend(
        evidence
            .counted()
            .find(|it| it.turn.failed_later)
            .map(|it| Untested::FailedLaterCall(it.number)),
    );
    facts.repeats.later_failure = evidence.later_failure();
    if evidence.reuse() == Reuse::Attached {
        facts.gaps.untested.insert(0, Untested::OtherProcess);
    }
    let is_watched = facts.first.trace.environment.as_ref().is_some_and(|it| it.torch.is_some());
    match facts.repeats.racing.filter(|_| design.locate) {
        Some(racing) if is_watched => facts.repeats.located = Some(locate::run(evidence, racing)?),
        Some(_) => facts.gaps.untested.push(Untested::OpWithoutTorch),
        None => {}
    }
    Ok(facts)
}

/// Whether `base` repeats, and which unseeded draws move it. It says nothing about the seed.
pub fn repeatability<'e>(evidence: &'e Evidence, base: &Spec, repeats: u32) -> Step<Facts<'e>> {
    let mut facts = Facts::new(evidence.trial(base.clone())?, Seeds(base.seed, base.seed));
    let (other_seed, thorough, screens_other_seed) = (base.seed, false, false);
    let design = ControlDesign { other_seed, repeats, thorough, screens_other_seed };
    let control = Control::establish(evidence, base, design)?;
    facts.repeats.count_outputs(&control.plain.repeats);
    FrameCauses::run(control, &mut facts)?.find_culprits(&mut facts)?;
    note_missing_evidence(evidence, &mut facts);
    Ok(facts)
}

/// The plain render of the first seed. The other renders that every check needs may start with it.
pub fn first_render<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<&'e Trial> {
    let Seeds(a, b) = design.seeds;
    let mut specs = Renders::specs(&Spec::plain(a), b, design.repeats);
    specs.extend(design.repeat_both.then(|| Spec::plain(b).repeated(1)));
    evidence.trial_before(&specs[0], &specs)
}

/// The check of a renderer that takes a seed.
fn check_seeds<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<Facts<'e>> {
    let Seeds(a, b) = design.seeds;
    let mut facts = Facts::new(first_render(evidence, design)?, design.seeds);
    let Some(a) = usable_seed(evidence, a, b, &mut facts)? else { return Ok(facts) };
    let Some(b) = usable_seed(evidence, b, a, &mut facts)? else { return Ok(facts) };
    facts = Facts::new(evidence.trial(Spec::plain(a))?, Seeds(a, b));

    (facts.ranks, facts.is_injected) = (design.ranks, design.injects_seed);
    facts.is_server = design.is_server;
    match evidence.reuse() {
        Reuse::Warm if design.is_server && server::screen(evidence, &mut facts)? => {
            return Ok(facts);
        }
        Reuse::Warm => call_order::require_same_draws(evidence, &facts)?,
        Reuse::Attached if only_process::screen(evidence, &mut facts)? => return Ok(facts),
        _ => {}
    }
    if cache::detect(evidence, &mut facts)? {
        return Ok(facts);
    }
    if evidence.is_warm() && (design.repeat_both || design.thorough) {
        // Later on, the first process may have had to make room for another.
        evidence.trial(Spec::plain(b).repeated(1))?;
    }

    let (repeats, thorough) = (design.repeats, design.thorough);
    let wanted = ControlDesign { other_seed: b, repeats, thorough, screens_other_seed: true };
    let control = Control::establish(evidence, &Spec::plain(a), wanted)?;
    facts.repeats.count_outputs(&control.plain.repeats);
    if evidence.is_warm() {
        second_process::prepare(&control)?;
    }
    let mut first = FrameCauses::run(control, &mut facts)?;

    // The renders that may hold a fault which the first does not, each with a seed to compare with.
    let mut further = VecDeque::new();
    let is_wanted =
        (thorough && Verdict::of(&facts).passes()) || (design.repeat_both && !facts.frames.vary());
    if first.other_seed_needs_testing()? || is_wanted {
        further.push_back((Spec::plain(b), a));
    } else if evidence.known(&Spec::plain(b).repeated(1)).is_none() {
        facts.gaps.untested.push(Untested::RepeatOf(b));
    }
    further.extend(first.branches.iter().map(|trial| (trial.spec.holding(), b)));
    while let Some((base, other_seed)) = further.pop_front() {
        let (repeats, screens_other_seed) = (USUAL_REPEATS, false);
        let wanted = ControlDesign { other_seed, repeats, thorough, screens_other_seed };
        let mut causes =
            FrameCauses::run(Control::establish(evidence, &base, wanted)?, &mut facts)?;
        // No further branch is opened from within a branch, so this loop ends.
        further.extend(causes.branches.iter().map(|trial| (trial.spec.holding(), other_seed)));
        causes.drop_suspects_known_to(&first);
        causes.find_culprits(&mut facts)?;
    }
    first.find_culprits(&mut facts)?;
    nodes::test_seeds(&first.control, &mut facts)?;
    if Verdict::of(&facts).passes() {
        undecoded::test(&first.control, &mut facts)?;
    }
    if let Some(count) = design.concurrent.filter(|_| Verdict::of(&facts).passes()) {
        concurrent::prepare(evidence, count, &facts)?;
    }
    match evidence.reuse() {
        Reuse::Fresh => {}
        Reuse::Warm => second_process::test(&first.control, &mut facts)?,
        Reuse::Attached => only_process::review(&first.control, &mut facts)?,
    }
    cache::doubt_discarded_noise(evidence, &mut facts);
    cache::doubt_skipped_noise(evidence, &mut facts);

    if thorough && Verdict::of(&facts).passes() {
        thorough::run(evidence, design, &mut facts)?;
    } else {
        let can_call_twice =
            design.can_call_twice && evidence.trials().iter().all(|it| it.turn.earlier == 0);
        facts.gaps.untested.push(Untested::Thorough { was_asked: thorough, can_call_twice });
    }
    if design.is_server {
        server::review(evidence, thorough, &mut facts)?;
        design.is_workflow.then(|| nodes::test_cache(evidence, &mut facts)).transpose()?;
    } else if design.can_call_twice && Verdict::of(&facts).passes() {
        call_order::test(evidence, thorough, &mut facts)?;
    }
    let is_sound = Verdict::of(&facts).passes()
        && facts.repeats.call_order.is_none()
        && evidence.later_failure().is_none();
    match design.concurrent {
        // It comes last, since a race may leave the server in any state.
        Some(count) if is_sound => concurrent::test(evidence, count, &mut facts)?,
        asked if design.is_server && !design.is_workflow => {
            facts.gaps.untested.push(Untested::AtOnce { was_asked: asked.is_some() });
        }
        _ => {}
    }
    note_missing_evidence(evidence, &mut facts);
    clock::review(evidence, &mut facts);
    Ok(facts)
}

/// Adds to `facts` whatever any trial could not see or did not test.
fn note_missing_evidence(evidence: &Evidence, facts: &mut Facts) {
    let counts = |it: &&Trial| it.spec.watched && it.spec.ops.is_none() && !it.frames.is_empty();
    for trial in evidence.counted().filter(counts) {
        let (trace, render) = (&trial.trace, trial.number);
        facts.gaps.unseen.extend(trace.unseen.clone());
        facts.gaps.trusted.extend(trace.trusted.iter().cloned());
        facts.gaps.untested.extend(trace.untested.iter().cloned().map(Untested::Recorder));
        if let Some(name) = trace.abandoned.first() {
            facts.gaps.doubts.push(Doubt::AbandonedProcess { render, name: name.clone() });
        }
        if trace.is_damaged() {
            facts.gaps.doubts.push(Doubt::DamagedRecord { render });
        } else if facts.first.trace.is_watched() && !trace.is_whole() {
            let what = "a process that ended before it could report";
            facts.gaps.unseen.insert(what.to_owned(), None);
        }
    }
    let trace = &facts.first.trace;
    let is_lossy = facts.first.frames.iter().any(|it| it.lossy);
    if is_lossy && !facts.frames.with_fixed.is_empty() && !facts.frames.with_seed.is_empty() {
        facts.gaps.doubts.push(Doubt::LossyVideo);
    }
    let drawing: HashSet<_> = trace.noise().map(|source| trace.stream_of(source).process).collect();
    if facts.ranks.is_some() && drawing.len() < 2 && trace.ranks.values().all(|&rank| rank == 0) {
        facts.gaps.doubts.push(Doubt::OneRank);
    }
    if facts.draws.origins.is(Id::HASH_SEED, Origin::Unseeded) && Verdict::of(facts).passes() {
        facts.gaps.untested.push(Untested::SetOrder);
    }
}

/// `wanted`, or a replacement other than `taken` if its output is blank. None if all are blank.
fn usable_seed(
    evidence: &Evidence,
    wanted: Seed,
    taken: Seed,
    facts: &mut Facts,
) -> Step<Option<Seed>> {
    let candidates = (0..).map(|step| Seed(wanted.0.wrapping_add(step * SEED_STRIDE)));
    let distinct = candidates.filter(|&seed| Seeds::try_from(vec![seed, taken]).is_ok());
    for seed in distinct.take(1 + RETRIES as usize) {
        if !evidence.trial(Spec::plain(seed))?.is_blank() {
            return Ok(Some(seed));
        }
    }
    if evidence.is_warm() && !facts.first.is_blank() {
        return Err(Need::Afresh);
    }
    facts.gaps.doubts.push(Doubt::BlankOutput { seed: wanted, retries: RETRIES });
    Ok(None)
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/check/mod.rs"]
mod tests;
