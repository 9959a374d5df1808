//! When each stream was seeded and drawn from, in the order of the first render's draws.

use serde::Serialize;

use super::super::Report;
use super::super::streams::StreamRow;
use super::super::terminal::times;
use super::super::text::counted;
use super::diagram::class;

const MOST_LANES: usize = 24;

#[derive(Serialize)]
pub struct Timeline {
    draws: String,
    lanes: Vec<Lane>,
    left_out: usize,
}

/// Places and lengths are percentages of the lane.
#[derive(Serialize)]
struct Lane {
    generator: String,
    class: String,
    seeded_at: String,
    draws: u64,
    reach: String,
    seedings: Vec<f32>,
    runs: Vec<[f32; 2]>,
}

impl Timeline {
    pub fn of(report: &Report) -> Option<Self> {
        // What libraries draw as they are imported would squeeze the render into a corner.
        let is_shown = |row: &&StreamRow| {
            row.setup == 0
                || row.setup < row.draws
                || row.reaches.as_ref().is_some_and(|it| !it.is_empty())
        };
        let rows: Vec<_> = report.streams.iter().filter(is_shown).collect();
        let lines = || rows.iter().map(|row| &row.timeline);
        let moments = || {
            lines().flat_map(|it| {
                it.runs
                    .iter()
                    .flat_map(|run| [run[0], run[1].saturating_add(1)])
                    .chain(it.seedings.clone())
            })
        };
        let (start, end) = (moments().min()?, moments().max()?);
        let place =
            |moment: u64| 100.0 * moment.saturating_sub(start) as f32 / (end - start).max(1) as f32;
        let lane = |row: &StreamRow| Lane {
            generator: row.generator.clone(),
            class: class(row.origin),
            seeded_at: times(&row.seeded_at, row.count),
            draws: row.draws,
            reach: row.reach_in_words(report),
            seedings: row.timeline.seedings.iter().copied().map(place).collect(),
            runs: Vec::from_iter(row.timeline.runs.iter().map(|&[first, last]| {
                [place(first), place(last.saturating_add(1)) - place(first)]
            })),
        };
        Some(Self {
            draws: counted(rows.iter().map(|row| row.draws).fold(0, u64::saturating_add), "draw"),
            lanes: rows.iter().take(MOST_LANES).copied().map(lane).collect(),
            left_out: rows.len().saturating_sub(MOST_LANES),
        })
    }
}
