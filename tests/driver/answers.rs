//! Tables of Python renderers and their right answers, each row of which becomes a test.

use std::ops::RangeInclusive;

use crate::programs::{python, renderer};
use crate::run::Run;
use crate::scene::Scene;

/// What `check` must say of one renderer in `tests/fixtures/python`.
pub struct Answer {
    pub file: &'static str,
    pub renderer: &'static str,
    pub verdict: &'static str,
    /// Each is a code, and a part of the line that it must point at.
    pub findings: &'static [(&'static str, &'static str)],
    /// How many renders the answer may cost, where that is promised.
    pub renders: &'static [RangeInclusive<usize>],
}

impl Answer {
    /// Probes the renderer, and asserts this answer with its exit code.
    pub fn check(&self, python: &str, options: &[&str]) -> Run {
        let run = Scene::new().check(options, &renderer(python, self.file, self.renderer));
        run.assert_answer(self.verdict, self.findings);
        let report = run.json();
        let has_error =
            report["findings"].as_array().unwrap().iter().any(|it| it["level"] == "error");
        let code = match self.verdict {
            "deterministic" | "seed-sensitive" if !has_error => 0,
            "inconclusive" if !has_error => 4,
            _ => 1,
        };
        assert_eq!(run.code, code, "{report:#}");
        let is_affordable = self.renders.iter().all(|range| range.contains(&run.renders()));
        assert!(is_affordable, "not {:?} renders: {:#}", self.renders, report["trials"]);
        run
    }
}

/// Probes one of the renderers in a fixture.
pub fn check(file: &str, name: &str, options: &[&str]) -> Run {
    Scene::new().check(options, &renderer(&python(), file, name))
}

/// A module of tests, from its name, a fixture, a Python and rows. A row is `renderer: verdict`, then
/// the renders that it costs (`in` exactly, or `within` at most), then its findings.
macro_rules! answers {
    ($module:ident, $file:literal, $python:ident: $(
        $name:ident: $verdict:literal $(in $exactly:literal)? $(within $most:literal)?
        $(, $code:literal at $line:literal)*;
    )+) => {
        pub mod $module {
            use $crate::answers::Answer;

            pub const ANSWERS: &[Answer] = &[$(Answer {
                file: $file,
                renderer: stringify!($name),
                verdict: $verdict,
                findings: &[$(($code, $line)),*],
                renders: &[$($exactly..=$exactly)? $(1..=$most)?],
            }),+];
            $(
                #[test]
                fn $name() {
                    let answer = ANSWERS.iter().find(|it| it.renderer == stringify!($name)).unwrap();
                    answer.check(&$crate::programs::$python(), &[]);
                }
            )+
        }
    };
}

pub(crate) use answers;
