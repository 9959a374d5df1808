//! The experiment behind `compare`: do two ways of rendering give the same frames, and why not?
//!
//! It reads and writes the values of draws between renders, so it runs once from start to end and
//! is not driven as a check is.

mod alignment;
mod batch;
mod cause;
mod claims;
mod counterparts;
mod locate;
mod mixing;
mod renders;
mod repeats;

use std::rc::Rc;

use self::cause::Further;
use self::renders::{Process, Renders, Run, Stop};
use super::evidence::EvidenceSource;
use crate::base::{Error, Result, Seed, bail, counted};
use crate::facts::{Cause, Compared, Obstacle, Pair, View};
use crate::trial::{RunDir, Spec, Trial};

pub struct CompareDesign {
    /// The plain render of each side. For a batch, that of the batch and then of each item alone.
    pub sides: Vec<Spec>,
    pub is_batch: bool,
    /// Whether one loaded renderer can make every side.
    pub shares_load: bool,
    pub tolerance: Option<f64>,
    pub locate: bool,
}

impl CompareDesign {
    pub fn seed(&self) -> Seed {
        self.sides[0].seed
    }
}

/// Is told of two sides that are sure to fail, before the search for the cause.
pub type CompareWatcher<'w> = &'w dyn Fn(&Pair);

/// What the renders showed, and the error that ended them early if one did.
pub fn compare(
    source: &mut dyn EvidenceSource,
    dir: &RunDir,
    design: &CompareDesign,
    watcher: CompareWatcher,
) -> Result<(Compared, Option<Error>)> {
    let mut renders = Renders::new(source, dir, design.shares_load);
    loop {
        let mut found = Compared::default();
        let mut ended_by = None;
        let experiment = if design.is_batch { batch::compare } else { compare_sides };
        match experiment(&mut renders, design, &mut found, watcher) {
            Ok(()) => {}
            Err(Stop::Obstacle(obstacle)) => found.obstacle = Some(obstacle),
            Err(Stop::Error(error)) if renders.has_failed => ended_by = Some(error),
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Afresh) => continue,
        }
        if let Some(failure) = renders.evidence.later_failure().cloned() {
            found.obstacle = Some(Obstacle::FailsLater(Box::new(failure)));
        }
        let (went_fresh, trials) =
            (renders.evidence.went_fresh, renders.evidence.trials().to_vec());
        return Ok((Compared { went_fresh, trials, ..found }, ended_by));
    }
}

/// Explains a `pair` that differs. If no tolerance can cover it, it is among the `found` meanwhile, so
/// that a comparison which stops in the search still fails.
fn explain(
    pair: &Pair,
    design: &CompareDesign,
    found: &mut Compared,
    watcher: CompareWatcher,
    find_cause: impl FnOnce() -> Run<Cause>,
) -> Run<Cause> {
    if pair.contrast.is_within(design.tolerance) {
        return find_cause();
    }
    watcher(pair);
    let Pair { reference, other, item, contrast, .. } = pair;
    let (reference, other, contrast) = (reference.clone(), other.clone(), contrast.clone());
    found.pairs.push(Pair { reference, other, item: *item, contrast, cause: None });
    let cause = find_cause();
    if !matches!(cause, Err(Stop::Error(_))) {
        found.pairs.pop();
    }
    cause
}

/// Compares each later side with the first.
///
/// Every side is once the first call of a process. A renderer that builds its model at its first
/// call, with that call's arguments, would otherwise make all sides look alike.
fn compare_sides(
    renders: &mut Renders,
    design: &CompareDesign,
    found: &mut Compared,
    watcher: CompareWatcher,
) -> Run<()> {
    let (first, others) = (&design.sides[0], &design.sides[1..]);
    let mut steadiness = repeats::Steadiness::default();
    if design.shares_load {
        renders.expect(design.sides.iter().cloned());
        design.sides.iter().try_for_each(|side| renders.get(side).map(drop))?;
        for side in others {
            steadiness.repeat(renders, Process::New, side)?;
        }
        steadiness.repeat(renders, Process::Any, first)?;
    } else {
        renders.expect(design.sides.iter().flat_map(|it| [it.clone(), repeats::repeat_of(it)]));
    }

    for side in others {
        // A side that has its own load is explained while it is still loaded.
        for side in [first, side].into_iter().filter(|_| !design.shares_load) {
            steadiness.repeat(renders, Process::New, side)?;
        }
        let (reference, other) = (renders.get(first)?, renders.get(side)?);
        require_equally_many(&reference, &other)?;
        let mut pair = renders.pair(View::whole(&reference), View::whole(&other), None)?;
        steadiness.test_remaining_choices(renders, &[first, side])?;
        require_evidence(&pair)?;
        if !pair.contrast.changed.is_empty() {
            let further = if design.locate { Further::FirstOp } else { Further::Nothing };
            let find_cause = || cause::find(renders, &pair, &steadiness.unseeded, further);
            pair.cause = Some(explain(&pair, design, found, watcher, find_cause)?);
        }
        found.pairs.push(pair);
    }
    Ok(())
}

fn label(trial: &Trial) -> &str {
    trial.spec.side.as_ref().map_or("", |side| &side.label)
}

fn require_equally_many(one: &Trial, other: &Trial) -> Result<()> {
    if one.frames.len() != other.frames.len() {
        let [ours, theirs] = [one, other].map(|it| counted(it.frames.len(), "frame"));
        bail!(
            "the sides have different numbers of frames: {} gives {ours}, and {} gives {theirs}; \
             for a batch size, use `--batch`, and `--exclude` leaves files out",
            label(one),
            label(other)
        );
    }
    Ok(())
}

/// Stops if frames that are equal, or nearly so, would not show that the outputs are.
fn require_evidence(pair: &Pair) -> Run<()> {
    let Pair { reference, other, contrast, .. } = pair;
    let stored = |trial: &Rc<Trial>| {
        let is_idle = trial.trace.is_watched() && trial.trace.noise().next().is_none();
        let read = trial.files.copied.or(trial.files.left_by_earlier.filter(|_| is_idle))?;
        Some(Obstacle::Copied(trial.clone(), read))
    };
    let undecoded = |one: &Trial, other: &Trial| {
        let file = one.undecoded.iter().find(|it| it.is_opaque && !other.wrote(&it.hash))?;
        Some(Obstacle::Undecoded(file.name.clone()))
    };
    let (ours, theirs) = (&reference.trial, &other.trial);
    let blank = (reference.is_blank() && other.is_blank()).then(|| Obstacle::Blank(theirs.clone()));
    let doubt = (stored(ours).or(stored(theirs)))
        .or(undecoded(theirs, ours))
        .or(undecoded(ours, theirs).filter(|_| pair.item.is_none()));
    let doubt = doubt.filter(|_| !contrast.is_of_content());
    blank.or(doubt).map_or(Ok(()), |it| Err(Stop::Obstacle(it)))
}
