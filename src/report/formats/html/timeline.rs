//! When each stream was seeded and drawn from, in the order of the first render's draws.

use itertools::Itertools;
use minijinja::{Value, context};

use crate::base::counted;
use crate::report::check::Report;
use crate::report::streams::StreamRow;
use crate::report::text::times;

const MOST_LANES: usize = 24;

/// A lane for each stream. Places and lengths are percentages of the lane.
pub fn of(report: &Report) -> Option<Value> {
    // What libraries draw as they are imported would squeeze the render into a corner.
    let moves_frames = |row: &StreamRow| row.reaches.as_ref().is_some_and(|it| !it.is_empty());
    let is_shown = |row: &&StreamRow| row.setup == 0 || row.setup < row.draws || moves_frames(row);
    let rows = report.streams.iter().filter(is_shown).collect_vec();
    let ends = |&[first, last]: &[u64; 2]| [first, last.saturating_add(1)];
    let runs = rows.iter().flat_map(|row| &row.timeline.runs).flat_map(ends);
    let seedings = rows.iter().flat_map(|row| &row.timeline.seedings).copied();
    let (start, end) = runs.chain(seedings).minmax().into_option()?;
    let place = |moment: u64| 100.0 * (moment - start) as f32 / (end - start).max(1) as f32;
    let bar = |[from, to]: [u64; 2]| [place(from), place(to) - place(from)];
    let lane = |row: &&StreamRow| {
        context! {
            generator => &row.generator,
            class => row.origin_name(),
            seeded_at => times(&row.seeded_at, row.count),
            draws => row.draws,
            reach => row.reach_in_words(report),
            seedings => Value::from_iter(row.timeline.seedings.iter().copied().map(place)),
            runs => Value::from_iter(row.timeline.runs.iter().map(ends).map(bar)),
        }
    };
    Some(context! {
        draws => counted(rows.iter().map(|row| row.draws).fold(0, u64::saturating_add), "draw"),
        lanes => Value::from_iter(rows.iter().take(MOST_LANES).map(lane)),
        left_out => rows.len().saturating_sub(MOST_LANES),
    })
}
