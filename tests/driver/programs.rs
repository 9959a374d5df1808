//! The Pythons and the Python fixtures, and how a scene probes a command.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::run::{ROOT, Run};
use crate::scene::Scene;

pub fn python() -> String {
    format!("{ROOT}/.venv/bin/python")
}

pub fn oldest_python() -> String {
    format!("{ROOT}/target/oldest-python/bin/python")
}

/// With the release of torch whose compiler breaks its graph at `random.random()`. Only the corpus
/// installs it.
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

    /// Calls a function of `readers.py`.
    pub fn reader(&self, arguments: &[&str]) -> Value {
        let mut command = Command::new(python());
        command.arg(format!("{ROOT}/tests/fixtures/readers.py")).args(arguments);
        let run = Run::of(command.current_dir(self.path(".")));
        assert_eq!(run.code, 0, "{run:#?}");
        run.json()
    }

    pub fn executable(&self, name: &str, text: &str) {
        // A file that this process had open for writing could not be run while another test forks.
        self.write("source", text);
        let mut install = Command::new("install");
        assert!(install.arg(self.path("source")).arg(self.path(name)).status().unwrap().success());
    }
}

/// Answers each request on loopback with a number made from its seed and from how many came before.
pub fn serve(answer: fn(u64, u64) -> u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, stream) in (0..).zip(listener.incoming().flatten()) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let seed = request[0].split(['=', ' ']).nth(2).unwrap().parse().unwrap();
            write!(&stream, "HTTP/1.0 200 OK\r\n\r\n{}", answer(seed, count)).unwrap();
        }
    });
    address
}

impl Scene {
    /// Runs the tests' ffmpeg in the scene. The words are split at spaces.
    #[track_caller]
    pub fn ffmpeg(&self, words: &str) {
        let path = format!("{}:{ROOT}/.tools/bin", std::env::var("PATH").unwrap());
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.env("PATH", path).current_dir(self.path(".")).args(["-v", "error", "-y"]);
        let run = Run::of(ffmpeg.args(words.split(' ')));
        assert_eq!(run.code, 0, "{}", run.stderr);
    }
}
