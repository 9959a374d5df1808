//! The outputs that are hashed and not decoded, such as a caption's text beside a picture.
//!
//! Each effect says which of them it moved. What remains are those that do not repeat.

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::minimise::minimise;
use super::pinning::pin;
use super::vary::{Until, Variation};
use crate::experiment::evidence::Step;
use crate::facts::{Doubt, Factor, Note, Topic, Untested};
use crate::judge::{Verdict, files_that_leak};
use crate::trace::Origin;
use crate::trial::{EVENTS_FILE, Level, OUTPUT_FILE, Trial, Undecoded};

/// Finds the unseeded noise in the files of a control whose frames repeat. A file that repeats once
/// that is pinned is no log with the time in it. Raw bits make the id of a run, which is no noise.
pub fn find_unseeded_noise<'e>(lab: &mut Lab<'e>, plain: &Control<'e>, level: Level) -> Step<()> {
    let noise = plain
        .sources(Origin::Unseeded)
        .filter(|source| source.is_noise() && !source.is_raw_bits())
        .collect_vec();
    let (steady, unsteady) = plain.files();
    let was_moved = lab.effects().any(|effect| !effect.moved_files.is_empty());
    if noise.is_empty() || (unsteady.is_empty() && !was_moved) {
        return Ok(());
    }
    let Some(pinned) = pin(lab, plain)? else { return Ok(()) };
    if pinned.files().0.len() == steady.len() && !was_moved {
        return Ok(());
    }
    let variation = Variation::of(&noise, Origin::Unseeded);
    let levels = [level, Level::LOW].into_iter().unique().collect_vec();
    let outcomes = pinned.vary(lab, &variation, &levels, Until::AnyMoved)?;
    let proofs = minimise(lab, &pinned, &variation, &levels, outcomes)?;
    lab.notes.extend(proofs.found.into_iter().filter_map(|proof| proof.into_note(None)));
    Ok(())
}

/// Notes what is left unknown about the files of a renderer that has passed.
pub fn review(lab: &mut Lab, control: &Control) {
    let facts = lab.facts();
    let verdict = Verdict::of(&facts);
    if !verdict.passes() || !files_that_leak(&facts).is_empty() {
        return;
    }
    let (_, unsteady) = control.files();
    let opaque = names(unsteady.iter().copied().filter(|file| file.is_opaque));
    lab.notes.extend(
        names(unsteady).into_iter().map(|name| Note::Untested(Untested::UnsteadyFile(name))),
    );
    if verdict != Verdict::Deterministic {
        return lab.note(Note::UnsteadyFiles(opaque));
    }

    let is_of_draws =
        |factors: &[Factor]| factors.iter().all(|factor| matches!(factor, Factor::Draws(_)));
    let by_draws =
        lab.effects().filter(|effect| effect.topic != Topic::Seed && is_of_draws(&effect.factors));
    let mut may_hold_noise = by_draws.flat_map(|effect| effect.moved_files.clone()).collect_vec();
    if facts.draws.has_noise() {
        may_hold_noise.extend(opaque);
        let others = written_aside(lab.survey);
        lab.notes
            .extend((!others.is_empty()).then_some(Note::Untested(Untested::OtherFiles(others))));
    }
    if !may_hold_noise.is_empty() {
        let names = may_hold_noise.into_iter().sorted().dedup().collect();
        lab.note(Note::Doubt(Doubt::UndecodedMayHoldNoise(names)));
    }
}

/// The names of the files that Python wrote, and that are no part of the output.
fn written_aside(trial: &Trial) -> Vec<String> {
    let frames = trial.labels.iter().map(|label| &*label.file);
    let outputs =
        frames.chain(trial.undecoded.iter().map(|file| &*file.name)).dedup().collect_vec();
    let names = trial.trace.writes.iter().map(|(name, _)| name).unique();
    let names = names.filter(|name| ![EVENTS_FILE, OUTPUT_FILE].contains(&name.as_str()));
    names.filter(|name| !outputs.iter().any(|output| output.contains(*name))).cloned().collect()
}

fn names<'f>(files: impl IntoIterator<Item = &'f Undecoded>) -> Vec<String> {
    files.into_iter().map(|file| file.name.clone()).sorted().dedup().collect()
}
