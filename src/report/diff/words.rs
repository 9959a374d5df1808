//! A comparison in words: its summary, its notes, and the whole of it for a terminal.

use itertools::Itertools;

use super::{DiffReport, InputRow, Row};
use crate::base::{counted, figure, shown_path};
use crate::frames::{
    Change, Comparison, FrameKind, FrameSet, HeatMaps, Likeness, SoundChange, word,
};
use crate::report::text::{self, BOLD, DIM, Table, likeness, prefixed, printable, psnr, table};

impl DiffReport {
    pub fn for_terminal(&self) -> String {
        text::paragraphs(&[
            &text::answer(self.exit_code, self.word(), &self.summary),
            &(input("A", &self.inputs.a) + &input("B", &self.inputs.b)),
            &self.ranges_in_words(),
            &self.rows(),
            &text::note_lines(&self.notes),
        ])
    }

    pub fn word(&self) -> &'static str {
        if self.same { "same" } else { "different" }
    }

    fn ranges_in_words(&self) -> String {
        let lines = self.changes().into_iter().map(|(change, frames)| {
            let (heading, rest) = match change {
                Change::Values => ("other values", ""),
                Change::Shape => ("another shape", ""),
                Change::Type => ("another type", ""),
                Change::Dropped => ("dropped", " of A"),
                Change::Inserted => ("inserted", " of B"),
                Change::Moved => ("moved", " of A"),
                Change::Tolerated => ("tolerated", ""),
            };
            let noun = if frames.len() == 1 { "frame" } else { "frames" };
            format!("  {heading:13}  {noun} {frames}{rest}\n")
        });
        lines.collect()
    }

    /// The rows that fit: the first of each kind, the worst, and then the earliest.
    fn shown(&self) -> Vec<&Row> {
        let rows = &self.differences;
        let size =
            |&at: &usize| rows[at].difference.map(|it| (it.looks_like, it.largest.to_bits()));
        let firsts =
            self.ranges.keys().filter_map(|&it| rows.iter().position(|row| row.change == it));
        let faults = (0..rows.len()).filter(|&at| rows[at].change != Change::Tolerated);
        let worst = (0..rows.len()).rev().max_by_key(size);
        let wanted = firsts.chain(worst).chain(faults).chain(0..rows.len());
        wanted.unique().take(MOST_ROWS).sorted().map(|place| &rows[place]).collect()
    }

    pub fn table(&self) -> Table {
        let shown = self.shown();
        let is_tensor = |row: &&Row| row.subject().is_some_and(|it| !it.form.is_picture());
        let share = if shown.iter().all(is_tensor) { ">values" } else { ">pixels" };
        let headings =
            [">A", ">B", "from", ">largest", ">mean", ">PSNR", share, ">ULPs", "difference"];
        table(headings, shown.iter().map(|row| cells(row)))
    }

    fn rows(&self) -> String {
        let text = self.table();
        match self.differences.len() - text.rows.len() {
            0 => text.to_string(),
            more => format!("{text}  {DIM}and {more} more; --json lists them all{DIM:#}\n"),
        }
    }
}

fn input(letter: &str, input: &InputRow) -> String {
    let listed = if input.listing { "a listing of " } else { "" };
    let form = prefixed(", ", input.form.as_ref());
    let skipped = prefixed("; ", input.skipped.in_words());
    let (path, frames) = (printable(&input.path), counted(input.count, "frame"));
    format!("  {BOLD}{letter}{BOLD:#}  {path}: {listed}{frames}{form}{skipped}\n")
}

fn cells(row: &Row) -> [String; 9] {
    let [a, b] =
        [&row.a, &row.b].map(|it| it.as_ref().map_or("-".into(), |it| it.frame.to_string()));
    let from = row.subject().map(|frame| frame.label.to_string()).unwrap_or_default();
    let what = match (row.change, row.a.as_ref().zip(row.b.as_ref())) {
        (Change::Shape | Change::Type, Some((a, b))) => &format!("{} against {}", a.form, b.form),
        (Change::Dropped, _) => "only in A",
        (Change::Inserted, _) => "only in B",
        (Change::Moved, _) => "moved",
        (Change::Tolerated, _) => "tolerated",
        _ => "",
    };
    let [largest, mean, psnr, share, ulps, looks] =
        row.difference.map_or_else(Default::default, |it| {
            let rounded =
                |ulps: u64| if ulps < MANY_ULPS { ulps.to_string() } else { figure(ulps as f64) };
            let (share, ulps) =
                (figure(it.share * 100.0), it.ulps.map(rounded).unwrap_or_default());
            [figure(it.largest), figure(it.mean), psnr(&it), share + "%", ulps, likeness(&it)]
        });
    let difference = [what, &looks].iter().filter(|it| !it.is_empty()).join(": ")
        + &prefixed(", ", row.sound.map(|it| format!("from {:.3} s", it.from_second)));
    [a, b, from, largest, mean, psnr, share, ulps, difference]
}

const MOST_ROWS: usize = 12;

/// A count of ULPs from this one on is rounded.
const MANY_ULPS: u64 = 100_000;

pub fn summary(report: &DiffReport) -> String {
    let stated = report.viewing.iter().filter(|it| it.is_stated);
    let shown = stated.map(|it| format!("the {} is {} in A and {} in B", it.what, it.a, it.b));
    let sounds = report.faults().filter_map(|row| {
        let SoundChange { from_second, seconds: [a, b] } = row.sound?;
        let by = prefixed(
            ", by up to ",
            row.difference.filter(|it| it.largest > 0.0).map(|it| figure(it.largest)),
        );
        let lengths =
            prefixed(", and ", (a != b).then(|| format!("lasts {a:.3} s in A and {b:.3} s in B")));
        Some(format!("the sound differs from {from_second:.3} s on{by}{lengths}"))
    });
    let is_one_sound =
        report.inputs.a.count.max(report.inputs.b.count) == 1 && sounds.clone().count() == 1;
    let frames = (!is_one_sound).then(|| summary_of_frames(report));
    frames.into_iter().chain(sounds.take(1)).chain(shown).join("; ")
}

fn summary_of_frames(report: &DiffReport) -> String {
    let (count, other_count) = (report.inputs.a.count, report.inputs.b.count);
    let Some(first) = report.faults().next().and_then(|row| row.subject()) else {
        let sizes = report.differences.iter().filter_map(|row| Some(row.difference?.largest));
        let all =
            if count == 1 { "the frame is".to_owned() } else { format!("all {count} frames are") };
        let sentence = match sizes.reduce(f64::max).zip(report.tolerance) {
            Some((largest, most)) => {
                let [most, largest] = [most, largest].map(figure);
                format!("{all} within {most}; the largest difference is {largest}")
            }
            None => format!("{all} identical"),
        };
        return match report.inputs.a.skipped.values.max(report.inputs.b.skipped.values) {
            0 => sentence,
            values => format!("{sentence}; not compared: {}", counted(values, "non-tensor value")),
        };
    };

    let total =
        |changes: &[Change]| report.faults().filter(|row| changes.contains(&row.change)).count();
    let counts = match count == other_count {
        true => "",
        false => &format!("A has {} and B has {other_count}; ", counted(count, "frame")),
    };
    let mut events = Vec::new();
    match total(&[Change::Values, Change::Shape, Change::Type]) {
        0 => {}
        1 if count == 1 => events.push("the frame differs".to_owned()),
        1 => events.push(format!("1 of {count} frames differs")),
        differing => events.push(format!("{differing} of {count} frames differ")),
    }
    for (change, verb) in
        [(Change::Dropped, "dropped"), (Change::Inserted, "inserted"), (Change::Moved, "moved")]
    {
        match total(&[change]) {
            0 => {}
            1 => events.push(format!("1 frame was {verb}")),
            many => events.push(format!("{many} frames were {verb}")),
        }
    }
    let name = first.label.name.as_ref().map_or(String::new(), |it| format!(" ({})", word(it)));
    let place = match report.faults().count() {
        _ if count.max(other_count) == 1 => String::new(),
        1 => format!(": frame {}{name}", first.frame),
        _ => format!(", starting at frame {}{name}", first.frame),
    };
    let found = format!("{counts}{}{place}", events.join(", "));

    let cause = match report.faults().filter_map(|row| Some(row.difference?.looks_like)).max() {
        _ if total(&[Change::Shape]) > 0 => "the shapes differ",
        Some(Likeness::NotFinite) => "one side has NaN or infinity where the other does not",
        _ if total(&[Change::Type]) > 0 => "the types differ",
        Some(Likeness::EqualValues) => {
            "the numbers are equal, but for signs of zero or bits of NaN"
        }
        Some(Likeness::Rounding) => "it looks like rounding",
        Some(Likeness::Noise) => {
            "it looks like faint noise, from compression or grown from rounding"
        }
        Some(Likeness::Content) => "it looks like different content",
        None => return found,
    };
    format!("{found}; {cause}")
}

pub fn notes(comparison: &Comparison, heat_maps: Option<&HeatMaps>) -> Vec<String> {
    let Comparison { a, b, mismatches, tolerance } = comparison;
    let mut notes = Vec::new();
    for (letter, side, other) in [("A", a, b), ("B", b, a)] {
        let mut note = |text: &str| notes.push(format!("{letter} {text}"));
        let with_nan: FrameSet = side.frames_with_nan().collect();
        if !with_nan.is_empty() {
            note(&format!("has NaN in {}", with_nan.among(side.entries().len())));
        }
        if side.is_muted {
            note(
                "has sound, which is not compared, as the other side holds no video, or is a listing that does not say whether it had any",
            );
        }
        if side.is_converted {
            note("is YUV video, compared as the RGB that this machine's ffmpeg makes of it");
        }
        if side.has(FrameKind::Yuv) && !other.has(FrameKind::Yuv) && side.input.is_none() {
            note("lists YUV video, which only the video itself can match to RGB");
        }
        if side.has_names() && !other.has_names() {
            notes.push(format!("only {letter} has named tensors, so frames are paired in order"));
        }
    }
    let unstated = comparison.viewing_changes().into_iter().filter(|it| !it.2);
    notes.extend(unstated.map(|(what, [a, b], _)| {
        format!("the {what} is {a} in A and {b} in B, so a player may show other colours")
    }));
    let has_other_values = mismatches.iter().any(|it| it.change == Change::Values);
    if has_other_values && (a.input.is_none() || b.input.is_none()) {
        let and = if tolerance.is_some() { ", so the tolerance was not applied" } else { "" };
        notes.push(format!("a listing has no values to measure a difference by{and}"));
    }
    notes.extend(heat_maps.map(|maps| match maps.written() {
        0 => "no heat map was written, as no pair of frames was measured".to_owned(),
        count => format!(
            "{} in {}: violet is the least difference in a frame, yellow its largest, and cyan NaN",
            counted(count, "heat map"),
            shown_path(&maps.folder)
        ),
    }));
    notes
}
