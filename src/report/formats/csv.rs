//! A row for each trial of a sweep, and a column for each metric.

use super::Format;
use crate::base::{Error, Result, secrets};
use crate::report::stored::StoredRun;
use crate::trial::Reading;

pub const FORMAT: Format = Format {
    help: "Write a row for each trial of a sweep, with a column for each metric",
    only_for_sweeps: true,
    endings: &["csv"],
    render,
};

fn render(run: &StoredRun) -> Result<Vec<u8>> {
    let StoredRun::Sweep(report, _) = run else { return Ok(Vec::new()) };
    let headings = ["seed", "variant", "repeat", "source", "error"].map(String::from);
    let names = report.metrics.iter().map(|metric| {
        let is_taken = |name: &String| {
            report.metrics.iter().any(|it| it.name == *name) || headings.contains(name)
        };
        let mut others =
            std::iter::successors(Some(metric.name.clone()), |it| Some(format!("metric.{it}")));
        let renamed =
            headings.contains(&metric.name).then(|| others.find(|it| !is_taken(it))).flatten();
        text(renamed.as_ref().unwrap_or(&metric.name))
    });
    let mut rows = vec![Vec::from_iter(headings.iter().cloned().chain(names))];
    for trial in &report.trials {
        let (key, error) = (&trial.key, trial.error.as_deref().and_then(|it| it.lines().next()));
        let [source, error] = [key.source.as_deref(), error].map(|it| text(it.unwrap_or_default()));
        let own = [key.seed.to_string(), text(&key.variant), key.repeat.to_string(), source, error];
        let values = report.metrics.iter().map(|metric| match trial.metrics.get(&metric.name) {
            Some(Reading::Number(number)) => format!("{number:?}"),
            Some(Reading::Other(other)) => text(other),
            None => String::new(),
        });
        rows.push(own.into_iter().chain(values).collect());
    }
    let failed = |cause: String| Error::Input(format!("cannot write CSV: {cause}"));
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row).map_err(|it| failed(it.to_string()))?;
    }
    writer.into_inner().map_err(|it| failed(it.to_string()))
}

/// A cell of text, quoted if a spreadsheet would take it for a formula.
fn text(cell: &str) -> String {
    let cell = secrets::hide(cell);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.into_owned() }
}
