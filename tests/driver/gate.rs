//! A renderer that a test records, edits as a release would, and verifies.

use std::fs;

use serde_json::Value;

use crate::programs::{python, script};
use crate::run::Run;
use crate::scene::Scene;

pub const BASELINE: &str = "render.toml";
pub const SUM: &str = "sum(layers)";
pub const REVERSED_SUM: &str = "sum(layers[::-1])";
pub const FIRST_DRAW: &str = "    layers =";
pub const ADDED_DRAW: &str = "    angle = rng.random()\n    layers =";

impl Scene {
    /// With a copy of `layers.py` as `render.py`.
    pub fn with_renderer() -> Self {
        let scene = Self::new();
        fs::copy(script("layers"), scene.path("render.py")).unwrap();
        scene
    }

    pub fn recorded() -> Self {
        let scene = Self::with_renderer();
        let run = scene.gate("record", &[]);
        assert_eq!(run.code, 0, "{run:#?}");
        scene
    }

    pub fn change(&self, old: &str, new: &str) {
        self.replace("render.py", old, new);
    }

    /// A subcommand and its options, on `render.py`.
    pub fn on_renderer(&self, options: &[&str]) -> std::process::Command {
        let (python, file) = (python(), self.path("render.py"));
        let words =
            [&python, file.to_str().unwrap(), "render", "--seed", "{seed}", "--out", "{out}"];
        self.probing(options, &words)
    }

    pub fn gate(&self, subcommand: &str, options: &[&str]) -> Run {
        Run::of(&mut self.on_renderer(&[&[subcommand, "--baseline", BASELINE], options].concat()))
    }

    /// Also checks that the baseline is left as it was.
    #[track_caller]
    pub fn verify(&self, options: &[&str]) -> Value {
        let before = self.read(BASELINE);
        let run = self.gate("verify", &[&["--json"], options].concat());
        assert_eq!(self.read(BASELINE), before);
        assert_eq!(run.json()["exit_code"], run.code, "{run:#?}");
        run.json()
    }
}

#[track_caller]
pub fn assert_outcome(report: &Value, code: i32, outcome: &str, drift: Option<&str>) {
    let found =
        (report["exit_code"].as_i64(), report["outcome"].as_str(), report["drift"].as_str());
    assert_eq!(found, (Some(code.into()), Some(outcome), drift), "{report:#}");
}
