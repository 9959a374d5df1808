//! Python programs and other commands, probed as they are.

mod answers;
mod bad_input;
mod calling;
mod faults;
mod head_start;
mod luck;
mod outputs;
mod pipelines;
mod renamed;
mod trust;
mod unwatched;
mod watching;
mod weights;

use std::process::Command;

pub use self::unwatched::serve;
use crate::run::{ROOT, Run};
use crate::scene::Scene;

pub fn python() -> String {
    format!("{ROOT}/.venv/bin/python")
}

pub fn oldest_python() -> String {
    format!("{ROOT}/target/oldest-python/bin/python")
}

/// With the release of torch whose compiler breaks its graph at `random.random()`.
pub fn middle_python() -> String {
    format!("{ROOT}/target/middle-python/bin/python")
}

pub fn script(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/python/{name}.py")
}

/// The command for one of the renderers in a fixture.
pub fn renderer(python: &str, file: &str, name: &str) -> Vec<String> {
    [python, &script(file), name, "--seed", "{seed}", "--out", "{out}"].map(String::from).into()
}

impl Scene {
    /// `seedprobe check --json OPTIONS -- WORDS`, where the fixtures' Python is the active one.
    pub fn checking(&self, options: &[&str], words: &[impl AsRef<str>]) -> Command {
        self.probing(&[&["check", "--json"], options].concat(), words)
    }

    /// The same for any other subcommand, which `options` begins with.
    pub fn probing(&self, options: &[&str], words: &[impl AsRef<str>]) -> Command {
        let mut command = self.command(options);
        command.env("VIRTUAL_ENV", format!("{ROOT}/.venv")).env("CUDA_VISIBLE_DEVICES", "");
        command.env("PYTHONPATH", format!("{ROOT}/tests/fixtures/python"));
        command.env_remove("PYTHONHASHSEED").env("PYTHONDONTWRITEBYTECODE", "1");
        command.args(words.first().map(|_| "--")).args(words.iter().map(AsRef::as_ref));
        command
    }

    pub fn check(&self, options: &[&str], words: &[impl AsRef<str>]) -> Run {
        Run::of(&mut self.checking(options, words))
    }

    /// For a target that is not a command.
    pub fn check_target(&self, options: &[&str]) -> Run {
        self.check(options, &[""; 0])
    }

    /// Runs some Python, to prepare a target.
    pub fn prepare(&self, code: &str) {
        let mut command = Command::new(python());
        command.args(["-B", "-c", code]).current_dir(self.path("."));
        let run = Run::of(command.env("PYTHONPATH", format!("{ROOT}/tests/fixtures/python")));
        assert_eq!(run.code, 0, "{run:#?}");
    }

    pub fn executable(&self, name: &str, text: &str) {
        // A file that this process had open for writing could not be run while another test forks.
        self.write("source", text);
        let mut install = Command::new("install");
        assert!(install.arg(self.path("source")).arg(self.path(name)).status().unwrap().success());
    }
}
