//! A row for each trial of a sweep, and a column for each metric.

use super::SweepReport;
use crate::error::{Error, Result};
use crate::sweep::Reading;

impl SweepReport {
    pub fn csv(&self) -> Result<Vec<u8>> {
        let names = self.metrics.iter().map(|metric| text(&metric.name));
        let headings = ["seed", "variant", "repeat", "source", "error"].map(String::from);
        let mut rows = vec![Vec::from_iter(headings.into_iter().chain(names))];
        for trial in &self.trials {
            let (key, error) =
                (&trial.key, trial.error.as_deref().and_then(|it| it.lines().next()));
            let [source, error] =
                [key.source.as_deref(), error].map(|it| text(it.unwrap_or_default()));
            let own =
                [key.seed.to_string(), text(&key.variant), key.repeat.to_string(), source, error];
            let values = self.metrics.iter().map(|metric| match trial.metrics.get(&metric.name) {
                Some(Reading::Number(number)) => format!("{number:?}"),
                Some(Reading::Other(other)) => text(other),
                None => String::new(),
            });
            rows.push(own.into_iter().chain(values).collect());
        }
        let failed = |cause: String| Error::Input(format!("cannot write CSV: {cause}"));
        let mut writer = ::csv::Writer::from_writer(Vec::new());
        rows.iter()
            .try_for_each(|row| writer.write_record(row))
            .map_err(|it| failed(it.to_string()))?;
        writer.into_inner().map_err(|it| failed(it.to_string()))
    }
}

/// A spreadsheet takes a cell that starts with one of these for a formula.
fn text(cell: &str) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
