//! A comparison for a terminal.

use super::super::terminal::style_of;
use super::super::text::{BOLD, DIM, counted, figure, likeness, printable, table};
use super::{DiffReport, InputRow, Row};
use crate::diff::Change;
use crate::frames::Kind;

const MOST_ROWS: usize = 12;

impl DiffReport {
    pub fn for_terminal(&self) -> String {
        let (style, answer) =
            (style_of(self.exit_code), if self.same { "same" } else { "different" });
        let mut parts = vec![format!("{style}{answer}{style:#}  {}\n", printable(&self.summary))];
        parts.push(input("A", &self.inputs.a) + &input("B", &self.inputs.b));
        if !self.differences.is_empty() {
            parts.extend([self.ranges_in_words(), self.rows()]);
        }
        if !self.notes.is_empty() {
            let line = |note: &String| format!("{DIM}note:{DIM:#} {}\n", printable(note));
            parts.push(self.notes.iter().map(line).collect());
        }
        parts.join("\n")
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

    /// Where there are too many, the first of each kind, the worst, and then the earliest.
    fn shown(&self) -> Vec<&Row> {
        let rows = &self.differences;
        let size =
            |&at: &usize| rows[at].difference.map(|it| (it.looks_like, it.largest.to_bits()));
        let firsts =
            self.ranges.keys().filter_map(|&it| rows.iter().position(|row| row.change == it));
        let faults = (0..rows.len()).filter(|&at| rows[at].change != Change::Tolerated);
        let wanted =
            firsts.chain((0..rows.len()).rev().max_by_key(size)).chain(faults).chain(0..rows.len());
        let mut places = std::collections::BTreeSet::new();
        for place in wanted {
            if places.len() < MOST_ROWS {
                places.insert(place);
            }
        }
        places.into_iter().map(|place| &rows[place]).collect()
    }

    fn rows(&self) -> String {
        let shown = self.shown();
        let is_tensor = |row: &&Row| row.subject().is_some_and(|it| it.form.kind == Kind::Tensor);
        let share = if shown.iter().all(is_tensor) { ">values" } else { ">pixels" };
        let headings =
            [">A", ">B", "from", ">largest", ">mean", ">PSNR", share, ">ULPs", "difference"];
        let text = table(headings, &shown.iter().map(|row| cells(row)).collect::<Vec<_>>());
        match self.differences.len() - shown.len() {
            0 => text,
            more => format!("{text}  {DIM}and {more} more; --json lists them all{DIM:#}\n"),
        }
    }
}

fn input(letter: &str, input: &InputRow) -> String {
    let listed = if input.listing { "a listing of " } else { "" };
    let form = input.form.as_ref().map(|form| format!(", {form}")).unwrap_or_default();
    let skipped = input.skipped.in_words().map(|words| format!("; {words}")).unwrap_or_default();
    let (path, frames) = (printable(&input.path), counted(input.count, "frame"));
    format!("  {BOLD}{letter}{BOLD:#}  {path}: {listed}{frames}{form}{skipped}\n")
}

fn cells(row: &Row) -> [String; 9] {
    let [a, b] =
        [&row.a, &row.b].map(|it| it.as_ref().map_or("-".into(), |it| it.frame.to_string()));
    let from = row.subject().map(|frame| frame.label.to_string()).unwrap_or_default();
    let looks = row.difference.map(|found| likeness(&found));
    let what = match (row.change, row.a.as_ref().zip(row.b.as_ref())) {
        (Change::Shape | Change::Type, Some((a, b))) => {
            Some(format!("{} against {}", a.form, b.form))
        }
        (Change::Dropped, _) => Some("only in A".to_owned()),
        (Change::Inserted, _) => Some("only in B".to_owned()),
        (Change::Moved, _) => Some("moved".to_owned()),
        (Change::Tolerated, _) => Some("tolerated".to_owned()),
        _ => None,
    };
    let [largest, mean, psnr, share, ulps] =
        row.difference.map_or_else(Default::default, |found| {
            let psnr = found.psnr.map_or("-".to_owned(), |psnr| format!("{psnr:.1} dB"));
            let ulps = found
                .ulps
                .map(|ulps| if ulps < 100_000 { ulps.to_string() } else { figure(ulps as f64) });
            [
                figure(found.largest),
                figure(found.mean),
                psnr,
                figure(found.share * 100.0) + "%",
                ulps.unwrap_or_default(),
            ]
        });
    [
        a,
        b,
        from,
        largest,
        mean,
        psnr,
        share,
        ulps,
        Vec::from_iter(what.into_iter().chain(looks)).join(": "),
    ]
}
