//! One page with no script and nothing to fetch. Each module makes the values for the template of
//! its name, and the templates escape every value.

mod diagram;
mod exhibits;
mod strips;
mod sweep;
mod timeline;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, RgbImage};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context, escape_formatter};

use super::Format;
use crate::base::{Error, Exit, Result, secrets};
use crate::frames::Comparison;
use crate::protocol::Site;
use crate::report::compare::CompareReport;
use crate::report::diagnostic::{self, Diagnostic};
use crate::report::diff::DiffReport;
use crate::report::flags::FlagsReport;
use crate::report::overview::{Failure, Overview};
use crate::report::stored::{ProbeResult, Run, StoredRun};
use crate::report::sweep::SweepReport;
use crate::report::text::{status, title};
use crate::report::{drift, patch};
use crate::trial::RunDir;

pub const FORMAT: Format = Format {
    help: "Write a page that shows the frames, the seed's path and the findings",
    only_for_sweeps: false,
    endings: &["html", "htm"],
    render,
};

/// For all the pictures on a page. As text they take a third more, which keeps it under 10 MB.
const PICTURE_BYTES: usize = 6_000_000;

/// The longest side of a picture, in pixels. The page shows a picture a little smaller.
const SIDE: usize = 128;

const TEMPLATES: [(&str, &str); 6] = [
    ("sweep.html", include_str!("sweep.html")),
    ("page.html", include_str!("page.html")),
    ("strips.html", include_str!("strips.html")),
    ("diagram.html", include_str!("diagram.html")),
    ("timeline.html", include_str!("timeline.html")),
    ("style.css", include_str!("style.css")),
];

fn render(run: &StoredRun) -> Result<Vec<u8>> {
    let probe = |result: &ProbeResult, count: usize| {
        result.as_ref().map_or_else(failure, |run| check(run, PICTURE_BYTES / count))
    };
    let sections = match run {
        StoredRun::Probe(one) => vec![probe(one, 1)],
        StoredRun::Folder(all, _) => all.iter().map(|it| probe(it, all.len())).collect(),
        StoredRun::Trace(_) => Vec::new(),
        StoredRun::Flags(report) => vec![flags(report)],
        StoredRun::Compare(report, dir) => vec![compare(report, dir)],
        StoredRun::Sweep(report, dir) => vec![sweep(report, dir)],
    };
    page_of(sections)
}

/// The page of `diff`.
pub fn diff_page(report: &DiffReport, comparison: &Comparison) -> Result<Vec<u8>> {
    page_of(vec![context! {
        name => format!("{} against {}", comparison.a.name, comparison.b.name),
        answer => answer(report.exit_code, report.word(), &report.summary),
        tables => Serde([("Differences", report.table())]),
        notes => Serde(&report.notes),
        exhibits => exhibits::of_diff(comparison)?,
    }])
}

fn page_of(sections: Vec<Value>) -> Result<Vec<u8>> {
    let page = || {
        let mut templates = Environment::new();
        // A section may lack any part, but a misspelt name must not print as nothing.
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        templates.set_formatter(|page, state, value| match value.as_str() {
            // A picture is no text, and may hold any row of letters by chance.
            Some(text) if !value.is_safe() && !text.starts_with("data:") => {
                escape_formatter(page, state, &Value::from(secrets::hide(text).as_ref()))
            }
            _ => escape_formatter(page, state, value),
        });
        TEMPLATES.iter().try_for_each(|(name, text)| templates.add_template(name, text))?;
        let version = env!("CARGO_PKG_VERSION");
        templates.get_template("page.html")?.render(context!(sections, version))
    };
    let page = page().map_err(|cause| Error::Input(format!("cannot make the page: {cause}")))?;
    // A control character has no place in a page, and no escape either.
    Ok(page.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}").into())
}

/// The parts that the section of every result has.
fn section(overview: Overview) -> Value {
    let Overview { name, word, sentence, unmet, exit, footer, diagnostics, .. } = overview;
    let findings = Value::from_iter(diagnostics.iter().map(finding));
    context!(name, answer => answer(exit, word, &sentence), unmet => Serde(unmet), footer, findings)
}

/// `budget` is the most bytes that its pictures may take.
fn check(run: &Run, budget: usize) -> Value {
    let (report, verdict) = (&run.report, run.report.verdict);
    let changes = report.changes().map(|it| {
        let (frames, environment) = (drift::frames(it).rows, drift::environment(it).rows);
        context!(inputs => drift::inputs(it).rows, frames, environment, notes => drift::notes(it))
    });
    context! {
        torch => &report.platform.torch,
        expected => Serde(report.expected),
        verdict => report.gate.as_ref().map(|_| answer(verdict.exit(), verdict.name(), &report.summary)),
        changes,
        tables => Serde([("The workflow's seeds", report.node_table())]),
        ledger => Serde(report.ledger_table()),
        films => strips::films(run, budget),
        exhibits => (budget == PICTURE_BYTES).then(|| exhibits::of_check(run)),
        diagram => diagram::of(report),
        timeline => timeline::of(report),
        allowed => Value::from_iter(report.allowed.iter().map(|it| finding(&it.named()))),
        not_tested => report.limits(),
        usually_not_tested => report.usual_limits(),
        summary => (report.gate.is_none() && !report.headline().ends_with(&report.summary)).then_some(&report.summary),
        patch => report.patch.as_ref().map(|it| context!(lines => patch::in_words(&it.changes), ..Serde(it))),
        ..section(report.overview())
    }
}

fn flags(report: &FlagsReport) -> Value {
    let tables = Serde([("Settings", report.settings()), ("Evidence", report.evidence())]);
    let (paste, notes) = (report.paste.text(), Serde(&report.notes));
    context!(tables, paste, notes, ..section(report.overview()))
}

fn compare(report: &CompareReport, dir: &RunDir) -> Value {
    context! {
        torch => &report.platform.torch,
        tables => Serde([("Differences", report.differences()), ("Environment", report.environment())]),
        notes => Serde(&report.notes),
        films => strips::of_comparison(report, dir, PICTURE_BYTES),
        exhibits => exhibits::of_comparison(report, dir),
        ..section(report.overview())
    }
}

fn sweep(report: &SweepReport, dir: &RunDir) -> Value {
    let tables = Serde([
        ("Spreads", report.spreads()),
        ("Extremes", report.extremes()),
        ("By source", report.sources()),
        ("Variants", report.variants()),
        ("Remarks", report.remarks()),
    ]);
    let (plots, sheets) = (sweep::plots(report), sweep::sheets(report, dir));
    context!(tables, plots, sheets, notes => Serde(&report.notes), ..section(report.overview()))
}

fn failure(Failure { probe, error, exit_code, .. }: &Failure) -> Value {
    let (sentence, log) = error.split_once('\n').unwrap_or((error, ""));
    let name = probe.as_deref().unwrap_or_default();
    context!(name, answer => answer(*exit_code, "error", sentence), log)
}

fn answer(exit: Exit, word: &str, sentence: &str) -> Value {
    context!(word, sentence, status => status(exit), title => title(exit, word), tone => tone(exit))
}

/// A finding with its lines of source, each split around the call to underline.
fn finding(found: &Diagnostic) -> Value {
    let line = |(site, label): (&Site, &str)| {
        let parts = site.text.as_ref().map(|text| {
            let call = diagnostic::span(text, site.column);
            Serde([text[..call.start].trim_start(), &text[call.clone()], &text[call.end..]])
        });
        context!(place => site.to_string(), number => site.line, parts, label)
    };
    let lines = Value::from_iter(diagnostic::marks(found).into_iter().map(line));
    context!(lines, notes => Serde(diagnostic::notes(found)), ..Serde(found))
}

/// The style sheet's class for an exit code.
fn tone(exit: Exit) -> &'static str {
    match exit {
        Exit::Passed => "good",
        Exit::Inconclusive => "unsure",
        _ => "bad",
    }
}

/// How many bytes a picture of a frame with this shape may take.
fn allowance([height, width, _]: [usize; 3]) -> usize {
    height.saturating_mul(width).saturating_mul(3).saturating_add(300).clamp(1000, 9000)
}

/// A picture as a `data:` address: lossless if that fits in `most` bytes, and as large as fits.
fn address(picture: RgbImage, most: usize) -> Option<String> {
    address_within(picture, SIDE, most)
}

fn address_within(picture: RgbImage, most_side: usize, most: usize) -> Option<String> {
    let picture = DynamicImage::from(picture);
    let longest = picture.width().max(picture.height());
    let sides = [4, 3, 2, 1].map(|quarters| (most_side as u32).min(longest) * quarters / 4);
    sides.into_iter().find_map(|side| {
        let small =
            if side < longest { &picture.thumbnail(side.max(1), side.max(1)) } else { &picture };
        let (mut png, mut jpeg) = (Vec::new(), Vec::new());
        small.write_with_encoder(PngEncoder::new(&mut png)).ok()?;
        small.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 80)).ok()?;
        let (kind, bytes) =
            [("png", png), ("jpeg", jpeg)].into_iter().find(|it| it.1.len() <= most)?;
        Some(format!("data:image/{kind};base64,{}", STANDARD.encode(bytes)))
    })
}
