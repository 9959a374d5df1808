//! Makes several renders at once, and tells whether each is what it would have been alone.

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;

use super::journal::Journal;
use super::render::{Rendered, Shared, Slot};
use crate::base::{Result, shown_path};
use crate::exec::{CLOCK_TICK, has_plain_seeds, interrupted};
use crate::experiment::loads::DrawnOnce;
use crate::trial::{Reuse, RunDir, Spec, Trial};

/// How long after another render of its seed a repeat starts. See [`may_share_a_second`].
const STAGGER: Duration = Duration::from_millis(1500);

/// The renders that one slot makes in turn, with their numbers.
pub type Lane<'s> = Vec<(usize, &'s Spec)>;

/// Shares out as many of `specs` as `slots` can begin at once. They are numbered from `first`, and one
/// that is to be a later call in a process stays behind the first.
pub fn lanes<'s>(
    specs: impl Iterator<Item = &'s Spec>,
    first: usize,
    slots: usize,
    reuse: Reuse,
) -> Vec<Lane<'s>> {
    let mut lanes: Vec<Lane> = Vec::new();
    for (number, spec) in (first..).zip(specs) {
        let follows = |lane: &&mut Lane| {
            reuse == Reuse::Warm
                && spec.side.is_none()
                && DrawnOnce::default().can_share(lane[0].1, spec)
        };
        if let Some(lane) = lanes.last_mut().filter(follows) {
            lane.push((number, spec));
        } else if lanes.len() < slots {
            lanes.push(vec![(number, spec)]);
        } else {
            break;
        }
    }
    lanes
}

/// Runs each lane in a slot, up to its first error. A render is stored as it ends, unless it may turn
/// out to have shared a file with another.
pub fn render(
    slots: &mut [Slot],
    lanes: &[Lane],
    shared: &Shared,
    dir: &RunDir,
    journal: Option<&Journal>,
) -> Vec<(usize, Result<Rendered>)> {
    let run_lane = |slot: &mut Slot, place: usize| {
        let (_, first) = lanes[place][0];
        let has_the_seed = |lane: &&Lane| lane.iter().any(|(_, spec)| spec.seed == first.seed);
        sleep_unless_interrupted(
            STAGGER * lanes[..place].iter().filter(has_the_seed).count() as u32,
        );
        let results = lanes[place].iter().map(|&(number, spec)| {
            let stored = slot.render(shared, number, spec, &[]).and_then(|rendered| {
                let journal =
                    journal.filter(|_| fixed_paths(&rendered.trial, dir).next().is_none());
                journal.map_or(Ok(()), |journal| journal.add(&rendered)).map(|()| rendered)
            });
            (number, stored)
        });
        results.take_while_inclusive(|(_, result)| result.is_ok()).collect_vec()
    };
    thread::scope(|scope| {
        let places = slots.iter_mut().zip(0..lanes.len());
        let threads = places.map(|(slot, place)| scope.spawn(move || run_lane(slot, place)));
        let ends = threads.collect_vec().into_iter().map(|thread| thread.join());
        ends.flat_map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn sleep_unless_interrupted(time: Duration) {
    let started = Instant::now();
    while started.elapsed() < time && !interrupted() {
        thread::sleep(Duration::from_millis(20));
    }
}

/// The files outside the run directory that a render was seen to write.
pub fn fixed_paths<'t>(trial: &'t Trial, dir: &'t RunDir) -> impl Iterator<Item = &'t PathBuf> {
    let renamed = trial.trace.renamed.iter().map(|(_, new)| new);
    let written = trial.trace.written.iter().chain(renamed);
    written.filter(|path| !path.starts_with(dir.path()) && !path.starts_with("/dev"))
}

/// Why renders that ran at once may have disturbed each other, if they may have.
pub fn clash(results: &[(usize, Result<Rendered>)], dir: &RunDir) -> Option<String> {
    let finished = results.iter().filter_map(|(_, result)| result.as_ref().ok());
    let trials = finished.map(|rendered| &rendered.trial).collect_vec();
    // One that failed may have found another's file half written, or gone.
    let has_failure =
        trials.len() < results.len() || trials.iter().any(|trial| trial.frames.is_empty());
    let paths = trials.iter().flat_map(|trial| HashSet::<_>::from_iter(fixed_paths(trial, dir)));
    let counts = paths.counts();
    let shared =
        counts.into_iter().filter(|&(_, count)| count > 1 || (has_failure && !interrupted()));
    if let Some((path, _)) = shared.min() {
        return Some(format!("the renders write to {}", shown_path(path)));
    }
    let may_have_clashed = |[one, other]: [&&Trial; 2]| {
        one.spec.original() == other.spec.original()
            && !one.matches(other)
            && !one.trace.is_complete()
    };
    let has_unwatched_clash = trials.iter().array_combinations().any(may_have_clashed);
    has_unwatched_clash
        .then(|| "two renders differ, and may share a file that cannot be seen".to_owned())
}

/// Whether a `repeat` may have read the same second from the clock as an `earlier` render beside it,
/// which would hide a seed that is taken from there.
///
/// They are safely apart if the one began later by a second more than their speeds differ.
pub fn may_share_a_second(repeat: &Rendered, earlier: &Rendered) -> bool {
    let (trial, other) = (&repeat.trial, &earlier.trial);
    let is_repeat = trial.spec.original()
        == Spec { keeps_noise: trial.spec.keeps_noise, ..other.spec.original() };
    let needs_no_clock = trial.trace.is_complete()
        && !trial.trace.reads_time
        && has_plain_seeds(&trial.trace, trial.spec.seed);
    let have_overlapped = repeat.began < earlier.ended && earlier.began < repeat.ended;
    let seconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
    };
    let at_start = seconds(repeat.began) - seconds(earlier.began);
    let at_end = seconds(repeat.ended) - seconds(earlier.ended);
    let is_apart = at_start.abs() - (at_end - at_start).abs() >= CLOCK_TICK.as_secs_f64();
    is_repeat && have_overlapped && !needs_no_clock && !is_apart && trial.matches(other)
}
