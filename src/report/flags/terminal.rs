//! The result of `flags` in words: the answer, a row for each setting, and the lines to paste.

use super::settings::{SettingRow, Tried};
use super::{Confirmation, FirstDifference, FlagsReport};
use crate::base::counted;
use crate::judge::{Finding, FlagStatus, FlagsOutcome};
use crate::protocol::Flags;
use crate::report::diagnostic::render_all;
use crate::report::overview::Overview;
use crate::report::summary::could_still_differ;
use crate::report::text::{Table, answer, closing, footer, paragraphs, prefixed, printable, table};
use crate::stats::Estimate;

impl FlagsReport {
    pub fn overview(&self) -> Overview<'_> {
        let footer =
            footer(&counted(self.runs, "run"), &self.platform, self.seconds, &self.run_dir);
        let mut diagnostics = Vec::from_iter(self.findings.iter().map(Finding::named));
        diagnostics.extend(self.settings.iter().flat_map(SettingRow::diagnostics));
        let line = |row: &Vec<String>| format!("{:>13}: {}\n", row[0], printable(&row[1]));
        Overview {
            name: self.probe.as_ref().unwrap_or(&self.target),
            word: self.outcome.into(),
            sentence: self.summary.clone(),
            unmet: &[],
            exit: self.exit_code,
            seconds: self.seconds,
            text: paragraphs(&[
                &answer(self.exit_code, self.outcome.into(), &self.summary),
                &self.settings(),
                &self.evidence().rows.iter().map(line).collect::<String>(),
                &render_all(diagnostics.clone()),
                &self.paste.text(),
                &closing(&self.notes, &footer),
            ]),
            footer,
            diagnostics,
            working_dir: &self.working_dir,
        }
    }

    /// A row for each setting, or none if the answer is not about settings.
    pub fn settings(&self) -> Table {
        let is_shown = matches!(self.outcome, FlagsOutcome::Found | FlagsOutcome::NothingSuffices);
        let rows = self.settings.iter().filter(|_| is_shown).map(SettingRow::row);
        table(["setting", "needed", "by itself", "time (95% interval)"], rows)
    }

    /// What the runs showed, each line after a word or two that lead it.
    pub fn evidence(&self) -> Table {
        let mut lines = vec![("with none", self.plain.outputs())];
        lines.extend(self.first_difference.iter().map(|it| ("two of those", it.in_words())));
        if let Some(it @ Confirmation { equal_runs, slowdown, .. }) = &self.confirmation {
            let risk = could_still_differ(it.could_still_differ);
            lines.push(("how sure", format!("after {equal_runs} equal runs, {risk}")));
            let together = slowdown.filter(|_| self.needed.len() > 1);
            lines.extend(together.map(|it| ("together", time(it))));
        }
        for other in &self.alternatives {
            let flags = Flags::from_iter(other.settings.iter().copied());
            let cost = prefixed(", ", other.slowdown.map(time));
            lines.push(("alternative", format!("{flags}: {}{cost}", other.outputs())));
        }
        let warned = |op| format!("{op} has no deterministic one, so torch could only warn");
        lines.extend(self.no_deterministic_kernel.iter().map(|op| ("no kernel", warned(op))));
        table(["", ""], lines.into_iter().map(|(lead, text)| [lead.to_owned(), text]))
    }
}

impl FirstDifference {
    fn in_words(&self) -> String {
        let Self { file, tensor, frame, differing, total, distance } = self;
        let (noun, first) = match tensor {
            Some(tensor) => ("tensors", format!("`{tensor}`")),
            None => ("frames", format!("frame {frame}")),
        };
        let (file, distance) = (prefixed(" in ", file.as_ref()), prefixed(", by ", *distance));
        format!("{differing} of {total} {noun} differ; the first is {first}{file}{distance}")
    }
}

impl SettingRow {
    fn row(&self) -> [String; 4] {
        let status = match self.status {
            FlagStatus::Needed => "yes",
            FlagStatus::Alternative => "an alternative",
            FlagStatus::NotNeeded => "no",
            FlagStatus::NotEnough => "not enough",
            FlagStatus::Breaks => "unusable",
            FlagStatus::AlreadyOn => "already on",
            FlagStatus::NotApplicable => "not applicable",
            FlagStatus::NotTried => "not tried",
        };
        let was_run = self.tried.runs > 1 && self.reason.is_none();
        let effect = self.reason.clone().or(was_run.then(|| self.tried.outputs()));
        let others: Flags =
            self.tried.settings.iter().copied().filter(|&it| it != self.name).collect();
        let with = if others.is_empty() { String::new() } else { format!(" with {others}") };
        let cost = self.tried.slowdown.filter(|_| was_run).map(|it| time(it) + &with);
        [self.name.to_string(), status.into(), effect.unwrap_or_default(), cost.unwrap_or_default()]
    }
}

impl Tried {
    fn outputs(&self) -> String {
        match self.distinct_outputs {
            1 if self.runs > 1 => format!("{} equal runs", self.runs),
            distinct => format!("{} in {}", counted(distinct, "output"), counted(self.runs, "run")),
        }
    }
}

fn time(ratio: Estimate) -> String {
    format!("{:.2}x ({:.2} to {:.2})", ratio.value, ratio.low, ratio.high)
}
