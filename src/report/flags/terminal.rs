//! The result of `flags` in words: the answer, a row for each setting, and the lines to paste.

use super::settings::{Setting, Status, Tried};
use super::{FlagsReport, Outcome};
use crate::report::diagnostic;
use crate::report::terminal::answer;
use crate::report::text::{DIM, counted, printable, table};
use crate::stats::{Estimate, as_percent};
use crate::trial::Flags;

pub const HEADINGS: [&str; 4] = ["setting", "needed", "by itself", "time (95% interval)"];

pub fn render(report: &FlagsReport) -> String {
    let mut parts = vec![answer(report.exit_code, report.outcome.name(), &report.summary)];
    let rows = report.rows();
    parts.extend((!rows.is_empty()).then(|| table(HEADINGS, &rows)));
    let line = |(lead, text): (&str, String)| format!("{lead:>13}: {}\n", printable(&text));
    parts.push(report.evidence().into_iter().map(line).collect());
    parts.extend(report.diagnostics().iter().map(|it| diagnostic::render(it) + "\n"));
    parts.extend(Some(report.paste.text()).filter(|text| !text.is_empty()));
    let notes = report.notes.iter().map(|it| format!("{DIM}note: {}{DIM:#}\n", printable(it)));
    parts.push(notes.collect::<String>() + &report.footer() + "\n");
    parts.join("\n")
}

impl FlagsReport {
    /// None where no setting was the question.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let is_shown = matches!(self.outcome, Outcome::Found | Outcome::NothingSuffices);
        self.settings.iter().filter(|_| is_shown).map(Setting::row).collect()
    }

    /// Each with a word that leads it.
    pub fn evidence(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("with none", self.plain.outputs())];
        lines.extend(self.first_difference.iter().map(|it| ("two of those", it.to_string())));
        if let Some(confirmation) = &self.confirmation {
            let (runs, share) = (confirmation.equal_runs, confirmation.could_still_differ);
            lines.push((
                "how sure",
                format!(
                    "after {runs} equal runs, up to {:.0}% could still differ (at 95% confidence; \
                 raise --repeats)",
                    as_percent(share)
                ),
            ));
            let together = confirmation.slowdown.filter(|_| self.needed.len() > 1);
            lines.extend(together.map(|it| ("together", time(it))));
        }
        for other in &self.alternatives {
            let flags = Flags::from_iter(other.settings.iter().copied());
            let cost = other.slowdown.map(|it| format!(", {}", time(it))).unwrap_or_default();
            lines.push(("alternative", format!("{flags}: {}{cost}", other.outputs())));
        }
        let has_none =
            |op| ("no kernel", format!("{op} has no deterministic one, so torch could only warn"));
        lines.extend(self.no_deterministic_kernel.iter().map(has_none));
        lines
    }
}

impl Setting {
    fn row(&self) -> [String; 4] {
        let status = match self.status {
            Status::Needed => "yes",
            Status::Alternative => "an alternative",
            Status::NotNeeded => "no",
            Status::NotEnough => "not enough",
            Status::Breaks => "unusable",
            Status::AlreadyOn => "already on",
            Status::NotApplicable => "not applicable",
            Status::NotTried => "not tried",
        };
        let was_run = self.tried.runs > 1 && self.reason.is_none();
        let effect = self.reason.clone().or(was_run.then(|| self.tried.outputs()));
        let others: Flags =
            self.tried.settings.iter().copied().filter(|&it| it != self.name).collect();
        let with = if others.is_empty() { String::new() } else { format!(" with {others}") };
        let cost = self.tried.slowdown.filter(|_| was_run).map(|it| time(it) + &with);
        [
            self.name.to_string(),
            status.to_owned(),
            effect.unwrap_or_default(),
            cost.unwrap_or_default(),
        ]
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
