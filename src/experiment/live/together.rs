//! Makes several renders at once, and tells whether each is what it would have been alone.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;

use super::journal::Journal;
use super::render::{Rendered, Shared, Slot};
use super::shared_files::SharedFiles;
use crate::base::{Error, Result, shown_path};
use crate::exec::{CLOCK_TICK, has_plain_seeds, interrupted};
use crate::experiment::loads::DrawnOnce;
use crate::trial::{Reuse, Spec, Trial};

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
    files: &SharedFiles,
    journal: Option<&Journal>,
) -> Vec<(usize, Result<Rendered>)> {
    let run_lane = |slot: &mut Slot, place: usize| {
        let (_, first) = lanes[place][0];
        let has_the_seed = |lane: &&Lane| lane.iter().any(|(_, spec)| spec.seed == first.seed);
        sleep_unless_interrupted(
            STAGGER * lanes[..place].iter().filter(has_the_seed).count() as u32,
        );
        let results = lanes[place].iter().map(|&(number, spec)| {
            let stored = slot.render(shared, number, spec, &[]).and_then(|mut rendered| {
                rendered.had_company = true;
                let journal = journal.filter(|_| files.is_apart(&rendered.trial));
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

/// Why renders that ran at once may have disturbed each other, if they may have. Those on one machine
/// share more than files, such as its memory and its ports.
pub fn clash(
    results: &[(usize, Result<Rendered>)],
    files: &SharedFiles,
    share_a_machine: bool,
) -> Option<String> {
    let finished = results.iter().filter_map(|(_, result)| result.as_ref().ok());
    let trials = finished.map(|rendered| &rendered.trial).collect_vec();
    if let Some(path) = files.first(&trials) {
        return Some(format!("the renders seem to share {}", shown_path(&path)));
    }
    let has_failed = |(_, result): &(usize, Result<Rendered>)| match result {
        Ok(rendered) => rendered.trial.frames.is_empty(),
        Err(error) => matches!(error, Error::Renderer(_)),
    };
    if share_a_machine && results.iter().any(has_failed) {
        return Some("a render failed beside the others".to_owned());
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
