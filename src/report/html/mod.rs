//! One page with no script and nothing to fetch. The templates escape every value.

mod diagram;
mod findings;
mod pictures;
mod strips;
mod sweep;
mod timeline;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde::Serialize;

use self::diagram::Diagram;
use self::findings::Shown;
use self::strips::Film;
use self::timeline::Timeline;
use super::drift::Tables;
use super::{Brief, Failure, FlagsReport, Outcome, Run, SweepReport, flags};
use crate::error::{Error, Exit, Result};
use crate::trial::RunDir;

/// For all the pictures on a page. As text they take a third more, which keeps it under 10 MB.
const PICTURE_BYTES: usize = 6_000_000;

const TEMPLATES: [(&str, &str); 6] = [
    ("sweep.html", include_str!("sweep.html")),
    ("page.html", include_str!("page.html")),
    ("strips.html", include_str!("strips.html")),
    ("diagram.html", include_str!("diagram.html")),
    ("timeline.html", include_str!("timeline.html")),
    ("style.css", include_str!("style.css")),
];

#[derive(Default, Serialize)]
struct Section<'a> {
    name: &'a str,
    answer: Answer<'a>,
    /// The check's own, under the answer about a baseline.
    verdict: Option<Answer<'a>>,
    unmet: &'a [String],
    log: Option<&'a str>,
    facts: Vec<String>,
    tables: Vec<Table>,
    plots: Vec<sweep::Plot>,
    sheets: Vec<sweep::Sheet>,
    paste: String,
    notes: Vec<String>,
    changes: Option<Tables>,
    films: Vec<Film>,
    diagram: Option<Diagram>,
    timeline: Option<Timeline>,
    findings: Vec<Shown>,
    allowed: Vec<Shown>,
    not_tested: Vec<String>,
}

#[derive(Serialize)]
struct Table {
    title: &'static str,
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    fn new<const N: usize>(
        title: &'static str,
        headings: [&str; N],
        rows: Vec<[String; N]>,
    ) -> Self {
        let headings = headings.map(|it| it.trim_start_matches('>').to_owned()).into();
        Self { title, headings, rows: rows.into_iter().map(Vec::from).collect() }
    }
}

#[derive(Default, Serialize)]
struct Answer<'a> {
    word: &'a str,
    sentence: &'a str,
    tone: &'a str,
}

pub fn render(outcomes: &[Outcome]) -> Result<String> {
    let budget = PICTURE_BYTES / outcomes.len().max(1);
    let sections: Vec<_> = outcomes
        .iter()
        .map(|it| it.as_ref().map_or_else(failed, |run| judged(run, budget)))
        .collect();
    page(&sections)
}

pub fn flags(report: &FlagsReport) -> Result<String> {
    let evidence = report.evidence().into_iter().map(|(lead, text)| [lead.to_owned(), text]);
    let tables = vec![
        Table::new("Settings", flags::terminal::HEADINGS, report.rows()),
        Table::new("Evidence", ["", ""], evidence.collect()),
    ];
    let (paste, notes) = (report.paste.text(), report.notes.clone());
    page(&[Section { tables, paste, notes, ..Section::of(report.brief()) }])
}

pub fn sweep(report: &SweepReport, dir: &RunDir) -> Result<String> {
    use super::sweep::tables::{SOURCES, SPREADS, VARIANTS};
    let remarks = report.remarks().into_iter().map(|(lead, text)| [lead.to_owned(), text]);
    let spreads = report.shown_metrics().iter().map(|metric| metric.spread_row());
    let tables = vec![
        Table::new("Spreads", SPREADS, spreads.collect()),
        Table::new(
            "Extremes",
            report.extreme_headings().each_ref().map(|it| &**it),
            report.extreme_rows(),
        ),
        Table::new("By source", SOURCES, report.source_rows()),
        Table::new("Variants", VARIANTS, report.variant_rows()),
        Table::new("Remarks", ["", ""], remarks.collect()),
    ];
    let (plots, sheets, notes) =
        (sweep::plots(report), sweep::sheets(report, dir), report.notes.clone());
    page(&[Section { tables, plots, sheets, notes, ..Section::of(report.brief()) }])
}

impl<'a> Section<'a> {
    fn of(brief: Brief<'a>) -> Self {
        let (word, sentence) = brief.headline;
        Self {
            name: brief.name,
            answer: Answer { word, sentence, tone: tone(brief.exit) },
            unmet: brief.unmet,
            facts: vec![brief.footer],
            findings: brief.diagnostics.iter().map(Shown::of).collect(),
            ..Self::default()
        }
    }
}

fn page(sections: &[Section]) -> Result<String> {
    let passed = sections.iter().filter(|it| it.answer.tone == tone(Exit::Passed)).count();
    let page = || {
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        TEMPLATES.iter().try_for_each(|(name, text)| templates.add_template(name, text))?;
        let version = env!("CARGO_PKG_VERSION");
        templates
            .get_template("page.html")?
            .render(context!(sections => Serde(sections), passed, version))
    };
    // A control character has no place in a page, and no escape either.
    let page =
        page().map(|text| text.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}"));
    page.map_err(|cause| Error::Input(format!("cannot make the page: {cause}")))
}

fn judged(run: &Run, budget: usize) -> Section<'_> {
    let report = &run.report;
    let mut section = Section::of(report.brief());
    section.facts.extend(report.platform.torch.iter().map(|torch| format!("torch {torch}")));
    section.facts.extend(report.expected.map(|verdict| format!("expected {verdict}")));
    let verdict = Answer {
        word: report.verdict.name(),
        sentence: &report.summary,
        tone: tone(report.verdict.exit()),
    };
    let allowed = report.allowed.iter().map(|it| it.clone().with_code(it.code.name()));
    Section {
        verdict: report.gate.is_some().then_some(verdict),
        changes: report.gate.iter().flat_map(|gate| &gate.changes).map(Tables::of).next(),
        films: strips::films(run, budget),
        diagram: Some(Diagram::of(report)),
        timeline: Timeline::of(report),
        allowed: allowed.map(|it| Shown::of(&it)).collect(),
        not_tested: report.limits(),
        ..section
    }
}

fn failed(failure: &Failure) -> Section<'_> {
    let (sentence, log) = failure.error.split_once('\n').unzip();
    let sentence = sentence.unwrap_or(&failure.error);
    Section {
        name: failure.probe.as_deref().unwrap_or_default(),
        answer: Answer { word: "error", sentence, tone: tone(failure.exit_code) },
        log,
        ..Section::default()
    }
}

fn tone(exit: Exit) -> &'static str {
    match exit {
        Exit::Passed => "good",
        Exit::Inconclusive => "unsure",
        _ => "bad",
    }
}

/// A text for a drawing, where it cannot wrap. The end of a path says more than its start.
#[derive(Default, Serialize)]
struct Caption {
    shown: String,
    whole: String,
}

impl Caption {
    fn new(text: &str, most: usize) -> Self {
        let surplus = text.chars().count().saturating_sub(most);
        let shown = match surplus {
            0 => text.to_owned(),
            _ => std::iter::once('…').chain(text.chars().skip(surplus + 1)).collect(),
        };
        Self { shown, whole: text.to_owned() }
    }
}
