//! One page with no script and nothing to fetch. The templates escape every value.

mod diagram;
mod findings;
mod pictures;
mod strips;
mod timeline;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde::Serialize;

use self::diagram::Diagram;
use self::findings::Shown;
use self::strips::Film;
use self::timeline::Timeline;
use super::drift::Tables;
use super::text::{counted, printable};
use super::{Failure, Outcome, Run};
use crate::error::{Error, Exit, Result};

/// For all the pictures on a page. As text they take a third more, which keeps it under 10 MB.
const PICTURE_BYTES: usize = 6_000_000;

const TEMPLATES: [(&str, &str); 5] = [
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
    changes: Option<Tables>,
    films: Vec<Film>,
    diagram: Option<Diagram>,
    timeline: Option<Timeline>,
    findings: Vec<Shown>,
    allowed: Vec<Shown>,
    not_tested: Vec<String>,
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
    let passed = outcomes.iter().filter(|it| super::exit_of(it) == Exit::Passed).count();
    let page = || {
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        TEMPLATES.iter().try_for_each(|(name, text)| templates.add_template(name, text))?;
        let version = env!("CARGO_PKG_VERSION");
        templates
            .get_template("page.html")?
            .render(context!(sections => Serde(&sections), passed, version))
    };
    // A control character has no place in a page, and no escape either.
    let page =
        page().map(|text| text.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}"));
    page.map_err(|cause| Error::Input(format!("cannot make the page: {cause}")))
}

fn judged(run: &Run, budget: usize) -> Section<'_> {
    let report = &run.report;
    let (word, sentence) = report.headline();
    let mut facts = vec![format!(
        "{} on {} in {:.1} s",
        counted(report.trials.len(), "render"),
        report.platform,
        report.seconds
    )];
    facts.extend(report.platform.torch.iter().map(|torch| format!("torch {torch}")));
    facts.extend(report.expected.map(|verdict| format!("expected {verdict}")));
    facts.push(printable(&format!("evidence in {}", report.run_dir)));
    let verdict = Answer {
        word: report.verdict.name(),
        sentence: &report.summary,
        tone: tone(report.verdict.exit()),
    };
    let allowed = report.allowed.iter().map(|it| it.clone().with_code(it.code.name()));
    Section {
        name: report.name(),
        answer: Answer { word, sentence, tone: tone(report.exit_code) },
        verdict: report.gate.is_some().then_some(verdict),
        unmet: &report.unmet,
        log: None,
        facts,
        changes: report.gate.iter().flat_map(|gate| &gate.changes).map(Tables::of).next(),
        films: strips::films(run, budget),
        diagram: Some(Diagram::of(report)),
        timeline: Timeline::of(report),
        findings: report.diagnostics().iter().map(Shown::of).collect(),
        allowed: allowed.map(|it| Shown::of(&it)).collect(),
        not_tested: report.limits(),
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
