//! The result of `seedprobe diff`.

mod runs;
mod words;

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::runs::RunsReport;
use crate::base::{Exit, SCHEMA, shown_path};
use crate::frames::{
    Change, Comparison, Difference, Form, FrameHash, FrameSet, HASH_VERSION, HeatMaps, Label,
    Likeness, Mismatch, Side, Skipped, SoundChange,
};
use crate::judge::exit_for_frames;

/// The result of `diff` on frames.
#[derive(Serialize, JsonSchema)]
pub struct DiffReport {
    schema: u32,
    hash_version: u32,
    /// Within the tolerance, if there is one.
    same: bool,
    pub exit_code: Exit,
    pub summary: String,
    tolerance: Option<f64>,
    first: Option<usize>,
    looks_like: Option<Likeness>,
    /// For each kind of change, the frames that have it, as the first and the last of each range.
    ranges: BTreeMap<Change, Vec<[usize; 2]>>,
    differences: Vec<Row>,
    /// The ways in which a player is told to show the videos otherwise.
    viewing: Vec<ViewingRow>,
    pub notes: Vec<String>,
    inputs: Both<InputRow>,
    frames: Both<Vec<FrameHash>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Both_{T}")]
pub struct Both<T> {
    pub a: T,
    pub b: T,
}

#[derive(Serialize, JsonSchema)]
struct InputRow {
    path: String,
    listing: bool,
    count: usize,
    skipped: Skipped,
    /// Those of its frames with NaN in them; unknown for a listing.
    nan: Option<FrameSet>,
    /// The form that all of its frames have.
    #[serde(skip)]
    form: Option<Form>,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    change: Change,
    a: Option<FrameRow>,
    b: Option<FrameRow>,
    #[serde(flatten)]
    difference: Option<Difference>,
    heat_map: Option<String>,
    #[serde(flatten)]
    sound: Option<SoundChange>,
}

#[derive(Serialize, JsonSchema)]
struct ViewingRow {
    what: &'static str,
    a: String,
    b: String,
    /// Whether both files state it. Only then are they different.
    is_stated: bool,
}

#[derive(Serialize, JsonSchema)]
struct FrameRow {
    frame: usize,
    #[serde(flatten)]
    label: Label,
    #[serde(flatten)]
    form: Form,
}

impl DiffReport {
    pub fn new(comparison: &Comparison, heat_maps: Option<&HeatMaps>) -> Self {
        let Comparison { a, b, mismatches, .. } = comparison;
        let exit_code = exit_for_frames(comparison);
        let row = |mismatch: &Mismatch| Row {
            change: mismatch.change,
            a: mismatch.a.map(|frame| FrameRow::of(a, frame)),
            b: mismatch.b.map(|frame| FrameRow::of(b, frame)),
            difference: mismatch.difference,
            sound: mismatch.sound,
            heat_map: heat_maps
                .zip(mismatch.difference.and(mismatch.a))
                .map(|(maps, frame)| shown_path(&maps.path(frame))),
        };
        let hashes = |side: &Side| side.entries().iter().map(|entry| entry.hash).collect();
        let mut report = Self {
            schema: SCHEMA,
            hash_version: HASH_VERSION,
            same: exit_code == Exit::Passed,
            exit_code,
            summary: String::new(),
            tolerance: comparison.tolerance,
            first: None,
            looks_like: mismatches.iter().filter_map(|it| Some(it.difference?.looks_like)).max(),
            ranges: BTreeMap::new(),
            differences: mismatches.iter().map(row).collect(),
            viewing: comparison
                .viewing_changes()
                .into_iter()
                .map(|(what, [a, b], is_stated)| ViewingRow { what, a, b, is_stated })
                .collect(),
            notes: words::notes(comparison, heat_maps),
            inputs: Both { a: InputRow::of(a), b: InputRow::of(b) },
            frames: Both { a: hashes(a), b: hashes(b) },
        };
        let first = report.faults().next().and_then(Row::subject);
        report.first = first.map(|it| it.frame);
        report.ranges = report.changes().into_iter().map(|(it, set)| (it, set.ranges())).collect();
        report.summary = words::summary(&report);
        report
    }

    /// The differences that are not tolerated.
    fn faults(&self) -> impl Iterator<Item = &Row> + Clone {
        self.differences.iter().filter(|row| row.change != Change::Tolerated)
    }

    /// The frames that have each kind of change.
    fn changes(&self) -> BTreeMap<Change, FrameSet> {
        let frames =
            self.differences.iter().filter_map(|it| Some((it.change, it.subject()?.frame)));
        let by_change = frames.sorted().chunk_by(|it| it.0);
        by_change.into_iter().map(|(change, all)| (change, all.map(|it| it.1).collect())).collect()
    }
}

impl Row {
    /// The frame in A, or in B if A lacks it.
    fn subject(&self) -> Option<&FrameRow> {
        self.a.as_ref().or(self.b.as_ref())
    }
}

impl FrameRow {
    fn of(side: &Side, frame: usize) -> Self {
        let entry = &side.entries()[frame];
        Self { frame, label: entry.label.clone(), form: entry.form.clone() }
    }
}

impl InputRow {
    fn of(side: &Side) -> Self {
        let forms = || side.entries().iter().map(|entry| &entry.form);
        let widest = forms().max_by_key(|form| form.grid()[2]);
        let fits = |all: &&Form| forms().all(|it| it.has_shape_of(all) && it.scalar == all.scalar);
        Self {
            path: side.name.clone(),
            listing: side.input.is_none(),
            count: side.entries().len(),
            skipped: side.listing.skipped,
            nan: side.input.is_some().then(|| side.frames_with_nan().collect()),
            form: widest.filter(fits).cloned(),
        }
    }
}
