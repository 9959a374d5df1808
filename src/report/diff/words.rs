//! The sentences of a comparison: its summary, and its notes.

use super::super::text::{counted, figure, shown_path};
use super::DiffReport;
use crate::diff::{Change, Comparison, HeatMaps};
use crate::frames::{FrameSet, Kind, Likeness};
use crate::listing::word;

pub fn summary(report: &DiffReport) -> String {
    let (count, other_count) = (report.inputs.a.count, report.inputs.b.count);
    let Some(first) = report.faults().next().and_then(|row| row.subject()) else {
        let sizes = report.differences.iter().filter_map(|row| Some(row.difference?.largest));
        let all =
            if count == 1 { "the frame is".to_owned() } else { format!("all {count} frames are") };
        let sentence = match sizes.reduce(f64::max).zip(report.tolerance) {
            Some((largest, most)) => {
                format!(
                    "{all} within {}; the largest difference is {}",
                    figure(most),
                    figure(largest)
                )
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
    let mut parts = Vec::new();
    if count != other_count {
        parts.push(format!("A has {} and B has {other_count}", counted(count, "frame")));
    }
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
    let name =
        first.label.name.as_ref().map(|name| format!(" ({})", word(name))).unwrap_or_default();
    let place = match report.faults().count() {
        _ if count.max(other_count) == 1 => String::new(),
        1 => format!(": frame {}{name}", first.frame),
        _ => format!(", starting at frame {}{name}", first.frame),
    };
    parts.push(events.join(", ") + &place);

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
        None => return parts.join("; "),
    };
    format!("{}; {cause}", parts.join("; "))
}

pub fn notes(comparison: &Comparison, heat_maps: Option<&HeatMaps>) -> Vec<String> {
    let Comparison { a, b, mismatches, tolerance } = comparison;
    let any = |change| mismatches.iter().any(|mismatch| mismatch.change == change);
    let mut notes = Vec::new();
    for (letter, side, other) in [("A", a, b), ("B", b, a)] {
        let with_nan: FrameSet = side.frames_with_nan().collect();
        if !with_nan.is_empty() {
            notes.push(format!("{letter} has NaN in {}", with_nan.among(side.entries().len())));
        }
        if side.is_converted {
            notes.push(format!(
                "{letter} is YUV video, compared as the RGB that this machine's ffmpeg makes of it"
            ));
        }
        if side.has(Kind::Yuv) && !other.has(Kind::Yuv) && side.input.is_none() {
            notes.push(format!(
                "{letter} lists YUV video, which only the video itself can match to RGB"
            ));
        }
        if side.has_names() && !other.has_names() {
            notes.push(format!("only {letter} has named tensors, so frames are paired in order"));
        }
    }
    if any(Change::Values) && (a.input.is_none() || b.input.is_none()) {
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
