//! Renders that take long: early answers, budgets, resuming, renders at once, and what is stored.

mod at_once;
mod budget;
mod resuming;
mod storage;

use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::programs::{python, script};
use crate::run::{Run, wait_until};
use crate::scene::Scene;

impl Scene {
    pub fn slow() -> Self {
        let scene = Self::new();
        scene.write("slow.py", std::fs::read(script("slow")).unwrap());
        scene.write("renders.log", "");
        scene
    }

    /// A subcommand and its options, for the function `name` of `slow.py` as a command.
    pub fn on_command(&self, options: &[&str], name: &str) -> Command {
        let options = [options, &["--json", "--run-dir=run"]].concat();
        self.probing(&options, &[&python(), "slow.py", name, "{seed}", "{out}"])
    }

    /// The same with that function loaded once.
    fn on_call(&self, options: &[&str], name: &str) -> Command {
        let call = format!("--call=slow.py:{name}");
        self.probing(&[options, &["--json", "--run-dir=run", &call]].concat(), &[""; 0])
    }

    /// How many renders have begun.
    pub fn renders(&self) -> usize {
        self.read("renders.log").lines().count()
    }

    /// Starts `command`, and returns once this render of the scene's hangs.
    pub fn hanging_in(&self, render: usize, command: &mut Command) -> Child {
        self.write(format!("__pycache__/hang-{render}"), "");
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the render hangs", || {
            self.path(format!("__pycache__/hanging-{render}")).exists()
        });
        child
    }

    fn kill_in(&self, render: usize, command: &mut Command) {
        let mut child = self.hanging_in(render, command);
        child.kill().unwrap();
        child.wait().unwrap();
    }

    fn interrupt_in(&self, render: usize, command: &mut Command) -> Run {
        let child = self.hanging_in(render, command);
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
        child.wait_with_output().unwrap().into()
    }
}

/// A report without its times and places, and the hashes of frames that are new in each run.
fn steady_part(run: &Run) -> Value {
    let mut report = run.json();
    for field in ["seconds", "run_dir", "working_dir", "seed_distance"] {
        report[field].take();
    }
    for trial in report["trials"].as_array_mut().unwrap().iter_mut().filter(|it| it.is_object()) {
        for field in ["seconds", "render_seconds", "frames"] {
            trial[field].take();
        }
    }
    report
}

/// The text of each line that the `unfinished` finding suspects.
fn suspects(run: &Run) -> Vec<String> {
    let report = run.json();
    let finding =
        report["findings"].as_array().unwrap().iter().find(|it| it["code"] == "unfinished");
    let related = finding.unwrap_or_else(|| panic!("{report:#}"))["related"].as_array().unwrap();
    related.iter().map(|it| it["site"]["text"].as_str().unwrap().trim().to_owned()).collect()
}
