//! The experiment behind `seedprobe check`. `docs/contributing/method.md` walks through it.
//!
//! It writes notes in a [`Lab`], and the facts are a fold of those.
//!
//! 1. [`opening`] makes three renders, which are all that a sound renderer needs.
//! 2. [`unseeded`] clears whatever differed between the two repeats, or else pins it and finds the
//!    cause. That gives a [`Control`](control::Control).
//! 3. [`steady`] tests the draws that repeat: the seeded ones, the fixed ones, and the [`weights`].
//!
//! Both get their effects from [`vary`], and their proofs from [`minimise`]. The other modules each
//! test one more factor, or one kind of target.
//!
//! A *source* is all the draws that one call chain makes from one stream.

mod cache;
mod call_order;
mod clock;
mod concurrent;
mod control;
mod files;
mod history;
mod lab;
mod locate;
mod minimise;
mod nodes;
mod opening;
mod pinning;
mod seeds;
mod server;
mod steady;
mod stored_noise;
mod suspects;
mod unseeded;
mod vary;
mod weights;

use self::control::Control;
use self::lab::Lab;
pub use self::opening::{Opening, warm_survey};
use super::evidence::{Evidence, Step};
use super::probe::CheckDesign;
use crate::base::{Seed, Seeds};
use crate::facts::{Doubt, Facts, Note, Stop, Untested};
use crate::judge::Verdict;
use crate::trace::{Origin, Source};
use crate::trial::{Level, Reuse, Spec, Trial};

/// How often a blank output is tried again, with another seed or other replacement values.
const RETRIES: u32 = 3;

/// Establishes the facts that a verdict is judged from.
pub fn check<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<Facts<'e>> {
    Ok(experiment(evidence, design)?.facts())
}

/// What the evidence establishes if the renders `stop` here. None before the first has ended.
pub fn check_so_far<'e>(
    evidence: &'e Evidence,
    design: &CheckDesign,
    stop: Stop,
) -> Option<Facts<'e>> {
    let mut begun = None;
    if run_in(&mut begun, evidence, design).is_ok() {
        begun.iter_mut().for_each(Lab::settle_notes);
    }
    let with_survey = || {
        let survey = evidence.counted().min_by_key(|trial| trial.spec.seed != design.seeds.1)?;
        Some(Lab::new(evidence, *design, survey, design.seeds))
    };
    Some(begun.or_else(with_survey)?.into_facts_at(stop))
}

/// Whether `base` repeats, and which unseeded draws move it. It says nothing about the seed.
pub fn repeatability<'e>(evidence: &'e Evidence, base: &Spec, repeats: u32) -> Step<Facts<'e>> {
    Ok(test_repeats(&mut None, evidence, base, repeats)?.facts())
}

fn experiment<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<Lab<'e>> {
    let mut begun = None;
    run_in(&mut begun, evidence, design)?;
    Ok(begun.expect("an experiment that has ended has a lab"))
}

/// Runs the experiment in a lab that it puts in `place`, where the notes outlast a missing trial.
fn run_in<'e>(
    place: &mut Option<Lab<'e>>,
    evidence: &'e Evidence,
    design: &CheckDesign,
) -> Step<()> {
    let lab = if design.has_seed {
        match Opening::render(evidence, design)? {
            Ok(opening) => {
                let lab =
                    place.insert(Lab::new(evidence, *design, opening.survey, opening.seeds()));
                test_seeds(lab, &opening)?;
                lab
            }
            Err(blank) => place.insert(blank.into_lab(evidence, design)),
        }
    } else {
        let lab = test_repeats(place, evidence, &Spec::plain(Seed::USUAL), design.repeats)?;
        lab.note(Note::Doubt(Doubt::NothingToLocate));
        lab
    };
    lab.settle_notes();
    if design.locate {
        locate::test(lab)?;
    }
    Ok(())
}

fn test_repeats<'l, 'e>(
    place: &'l mut Option<Lab<'e>>,
    evidence: &'e Evidence,
    base: &Spec,
    count: u32,
) -> Step<&'l mut Lab<'e>> {
    let specs = Vec::from_iter((0..count.max(2)).map(|repeat| base.repeated(repeat)));
    let repeats = evidence.all(&specs)?;
    let design = CheckDesign { repeats: count, ..CheckDesign::default() };
    let lab = place.insert(Lab::new(evidence, design, repeats[0], Seeds(base.seed, base.seed)));
    lab.note(Note::Repeats(repeats.clone()));
    lab.settle_notes();
    unseeded::settle(lab, &repeats, repeats[0], &Source::may_be_a_choice)?;
    Ok(lab)
}

/// The check of a renderer that takes a seed.
fn test_seeds<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<()> {
    let design = lab.design;
    if lab.evidence.reuse() == Reuse::Attached {
        lab.note(Note::Untested(Untested::OtherProcess));
    }
    if !history::can_compare_calls(lab, opening)? || cache::has_answered(lab, opening)? {
        return Ok(());
    }

    let control = test_draws(lab, opening)?;
    nodes::test_seeds(lab, &control)?;
    history::review(lab, &control, opening)?;
    files::review(lab, &control);
    cache::review(lab, opening);
    lab.settle_notes();

    seeds::test(lab)?;
    lab.settle_notes();
    if design.is_server {
        server::review(lab, &control)?;
    } else if design.can_call_twice && lab.passes() {
        call_order::test(lab, design.thorough)?;
    }
    lab.settle_notes();
    if design.is_server && !design.is_workflow {
        // It is the last to render, since a race may leave the server in any state.
        concurrent::test(lab, opening)?;
    }
    lab.settle_notes();
    stored_noise::test(lab, &control)?;
    clock::review(lab);
    Ok(())
}

/// Tests the draws of the repeated seed, and then those of any render that may hide a fault which
/// that seed does not have. Returns the repeated seed's control.
fn test_draws<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<Control<'e>> {
    let mut repeats = vec![opening.low, opening.high];
    lab.note(Note::Repeats(repeats.clone()));
    lab.settle_notes();
    let further = (2..lab.design.repeats).map(|repeat| Spec::plain(lab.seeds.0).repeated(repeat));
    repeats.extend(lab.evidence.all(&Vec::from_iter(further))?);
    lab.note(Note::Repeats(repeats.clone()));
    let control = unseeded::settle(lab, &repeats, opening.survey, &|_| true)?;
    lab.settle_notes();
    steady::test(lab, &control, &|_| true)?;
    lab.settle_notes();
    let mut examined = vec![control.reference];

    if survey_needs_a_repeat(lab, &control) {
        test_like_the_first(lab, opening.survey, &mut examined)?;
    } else {
        lab.note(Note::Untested(Untested::RepeatOf(lab.seeds.1)));
    }
    if lab.design.thorough && lab.passes() {
        for trial in seeds::that_take_other_branches(lab, &examined)? {
            test_like_the_first(lab, trial, &mut examined)?;
        }
    }
    // No branch is opened from within a branch, so this ends.
    for (trial, staying) in lab.branches(opening) {
        if draws_something_new(trial, &examined) && !lab.facts().frames.vary() {
            let first = opening::at_level(lab, &staying, Level::LOW)?;
            test_like_the_first(lab, first, &mut examined)?;
        }
    }
    Ok(control)
}

/// Repeats `trial`, and tests the sources that it has beyond those of the `examined` renders.
fn test_like_the_first<'e>(
    lab: &mut Lab<'e>,
    trial: &'e Trial,
    examined: &mut Vec<&'e Trial>,
) -> Step<()> {
    let base = Spec { may_fail: trial.spec.held.is_some(), ..trial.spec.original() };
    let again = opening::at_level(lab, &base, Level::HIGH)?;
    if trial.is_blank() || again.is_blank() {
        lab.note(Note::Doubt(Doubt::BlankWhenPinned));
        return Ok(());
    }
    let Seeds(a, b) = lab.seeds;
    let other = match base.held {
        Some(_) => lab.render(Spec { seed: if base.seed == a { b } else { a }, ..base })?,
        None => examined[0],
    };
    let is_new =
        |source: &Source| examined.iter().all(|old| old.trace.source(source.key).is_none());
    let control = unseeded::settle(lab, &[trial, again], other, &is_new)?;
    steady::test(lab, &control, &is_new)?;
    examined.push(control.reference);
    Ok(())
}

/// Whether the survey's seed may do something that the repeated seed says nothing about.
fn survey_needs_a_repeat(lab: &Lab, control: &Control) -> bool {
    let facts = lab.facts();
    let (survey, reference) = (lab.survey, control.reference);
    let noise = |origin| facts.draws.origins.noise(&reference.trace, origin);
    let is_known = |set| reference.trace.set_orders.iter().any(|known| known.is_same_set(set));
    // A faint difference, or one that no seeded draw explains, may be a race that the repeat missed.
    let is_unexplained = !facts.frames.between_seeds.is_empty()
        && (noise(Origin::Seeded).is_empty() || !facts.frames.seed_effect.is_visible());
    let has_idle_noise = noise(Origin::Unseeded).iter().any(|source| !source.is_key());
    let has_more =
        draws_something_new(survey, &[reference]) || !survey.trace.set_orders.iter().all(is_known);
    let may_pass = Verdict::of(&facts) <= Verdict::Inconclusive;
    let is_unproved =
        is_unexplained || has_idle_noise || seeds::zero_hides_a_factor(reference, survey);
    let may_hide_a_fault = may_pass && (is_unproved || lab.design.thorough);
    !facts.frames.vary() && (lab.design.repeat_both || has_more || may_hide_a_fault)
}

/// Whether `trial` draws noise at a place where none of the `examined` renders does.
fn draws_something_new(trial: &Trial, examined: &[&Trial]) -> bool {
    let is_new =
        |source: &Source| examined.iter().all(|old| old.trace.source(source.key).is_none());
    trial.trace.noise().any(is_new)
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/check/mod.rs"]
mod tests;
