//! A comparison's tables, and its whole text for a terminal.

use super::{CompareReport, PairReport};
use crate::base::{counted, figure};
use crate::judge::{CompareOutcome, Drift};
use crate::report::diagnostic;
use crate::report::overview::Overview;
use crate::report::text::{
    Table, answer, closing, footer_with_loads, likeness, paragraphs, psnr, table,
};

impl CompareReport {
    pub fn overview(&self) -> Overview<'_> {
        // A difference is called by its cause.
        let word = match (self.outcome, self.drift) {
            (CompareOutcome::Differs, Some(drift)) => drift.into(),
            (outcome, _) => outcome.into(),
        };
        let renders = counted(self.trials.len(), "render");
        let footer = footer_with_loads(
            &renders,
            &self.platform,
            self.seconds,
            Some(self.loads),
            &self.run_dir,
        );
        let diagnostics: Vec<_> = self.findings.iter().map(|it| it.named()).collect();
        let text = paragraphs(&[
            &answer(self.exit_code, word, &self.summary),
            &diagnostic::render_all(diagnostics.clone()),
            &self.differences(),
            &self.environment(),
            &closing(&self.notes, &footer),
        ]);
        Overview {
            name: self.probe.as_ref().unwrap_or(&self.target),
            word,
            sentence: self.summary.clone(),
            unmet: &[],
            exit: self.exit_code,
            seconds: self.seconds,
            footer,
            text,
            diagnostics,
            working_dir: &self.working_dir,
        }
    }

    /// A row for each side after the first or for each item, unless all are the same.
    pub fn differences(&self) -> Table {
        let is_batch = self.comparisons.iter().any(|it| it.item.is_some());
        let row = |pair: &PairReport| {
            let (name, seed) = match pair.item {
                Some(item) => (item.to_string(), pair.other.seed.to_string()),
                None => (pair.other.label.clone(), String::new()),
            };
            let changed = &pair.contrast.changed;
            let changed = if changed.is_empty() {
                "none".to_owned()
            } else {
                changed.among_with(pair.other.frames.len(), &pair.other.sounds)
            };
            let [largest, psnr, looks] =
                pair.contrast.worst.map_or_else(Default::default, |worst| {
                    // Here `noise` alone would be taken for the cause.
                    [
                        figure(worst.largest),
                        psnr(&worst),
                        likeness(&worst).replace("noise", "faint speckle"),
                    ]
                });
            let cause = pair.drift.filter(|&it| it != Drift::Unknown).map_or("", Into::into);
            [name, seed, changed, cause.to_owned(), largest, psnr, looks]
        };
        let has_any = self.comparisons.iter().any(|it| it.drift.is_some());
        let first = if is_batch { ">item" } else { "side" };
        let rows = self.comparisons.iter().filter(|_| has_any).map(row);
        table(
            [first, ">alone at seed", "differs in", "cause", ">largest", ">PSNR", "looks like"],
            rows,
        )
    }

    /// A row for each setting or version in which a side differs from the first.
    pub fn environment(&self) -> Table {
        let rows = self.comparisons.iter().flat_map(|pair| {
            pair.environment.iter().map(|it| {
                let [first, own] =
                    [&it.before, &it.after].map(|it| it.clone().unwrap_or("-".into()));
                let side = if self.comparisons.len() > 1 {
                    pair.other.label.clone()
                } else {
                    String::new()
                };
                [side, it.name.clone(), first, own]
            })
        });
        table(["side", "environment", "first side", "other side"], rows)
    }
}
