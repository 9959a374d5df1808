//! `seedprobe doctor`: tries each part for real, and gives the command for one that is missing.

mod remedies;

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;

use super::output;
use crate::base::{Error, Exit, OnFile, Result, shown_path};
use crate::experiment::change_a_draw;
use crate::judge::{Health, overall_exit};
use crate::protocol::Environment;
use crate::report::{coloured, printable};
use crate::target::{
    KindOptions, Target, TargetSettings, existing_harness, find_python, provide_harness,
};
use crate::trial::RunDir;

const RENDERERS: &str = include_str!("noise.py");

/// What became of the test draw of a part that works.
const PROVED: &str = "was watched and changed";

#[derive(Args)]
pub struct Arguments {
    /// The renderer's Python [default: the active environment's]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,

    /// Build the harness for that Python's torch now, and not when a model first needs it
    #[arg(long)]
    build_harness: bool,
}

/// The health of each part that has been tried and printed.
#[derive(Default)]
struct Checklist(Vec<Health>);

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let here = std::env::current_dir().on_file("enter", Path::new("."))?;
    let python = match find_python(&here, arguments.python.as_deref()) {
        Err(error) if arguments.python.is_some() => return Err(error),
        found => found.ok(),
    };
    let mut checklist = Checklist::default();
    checklist.works("seedprobe", env!("CARGO_PKG_VERSION"))?;
    checklist.evidence()?;
    let in_python = checklist.python(python.as_deref())?;
    let torch = python.as_deref().zip(in_python.as_ref().and_then(|it| it.torch.as_deref()));
    let named = arguments.python.as_deref();
    let harness = match arguments.build_harness {
        true => Some(provide_harness(&here, named)?),
        false => existing_harness(&here, named).or_else(|| existing_harness(&here, None)),
    };
    let in_harness = checklist.harness(harness.as_deref(), python.as_deref())?;
    checklist.cuda(in_python.as_ref().or(in_harness.as_ref()), torch.map(|it| it.0))?;
    checklist.ffmpeg()?;
    Ok(overall_exit(checklist.0.into_iter().map(Health::exit)))
}

impl Checklist {
    fn evidence(&mut self) -> Result<()> {
        match RunDir::check_default() {
            Ok(()) => self.works("evidence", "run directories can be made in .seedprobe"),
            Err(error) => {
                let fix = r#"seedprobe check --run-dir "$(mktemp -d)" TARGET"#;
                self.say(Health::Absent, "evidence", &error.to_string(), fix)
            }
        }
    }

    /// Returns what its torch ran with, if it has one that works.
    fn python(&mut self, python: Option<&Path>) -> Result<Option<Environment>> {
        let Some(python) = python else {
            let (cause, fix) = ("none is active or on PATH", remedies::package("python3"));
            return self.say(Health::Absent, "python", cause, &fix).map(|()| None);
        };
        let calling = |function: &str, folder: &Path| {
            let file = folder.join("noise.py");
            std::fs::write(&file, RENDERERS).on_file("write", &file)?;
            let call = Some(format!("noise.py:{function}").into());
            let kinds = KindOptions { call, ..Default::default() };
            let how =
                TargetSettings { kinds, python: Some(python.to_owned()), ..Default::default() };
            Target::resolve(folder.to_owned(), None, how)
        };
        let shown = shown_path(python);
        let found = self.test("python", |it| calling("with_random", it), remedies::OTHER_PYTHON)?;
        let Some(found) = found else { return Ok(None) };
        let version = found.settings.get("python").cloned().unwrap_or_default();
        self.works("python", &format!("{version} at {shown}; a test draw {PROVED}"))?;

        let has_torch = "import importlib.util as it, sys; sys.exit(not it.find_spec('torch'))";
        let answer = Command::new(python).args(["-c", has_torch]).output();
        if !answer.is_ok_and(|it| it.status.success()) {
            let cause = "that Python has none; if the renderer's is another, name it";
            return self.say(Health::Absent, "torch", cause, remedies::OTHER_PYTHON).map(|()| None);
        }
        let found =
            self.test("torch", |it| calling("with_torch", it), &remedies::import_torch(python))?;
        if let Some(Environment { torch: Some(torch), device, .. }) = &found {
            self.works("torch", &format!("{torch}; a test draw on {device} {PROVED}"))?;
        }
        Ok(found)
    }

    fn harness(
        &mut self,
        program: Option<&Path>,
        python: Option<&Path>,
    ) -> Result<Option<Environment>> {
        let fix = remedies::harness(python);
        let Some(program) = program else {
            let cause = "the first TorchScript model will have it built; to do that now, run";
            return self.say(Health::Absent, "harness", cause, &fix).map(|()| None);
        };
        let target = |folder: &Path| Ok(Target::self_test(program.to_owned(), folder.to_owned()));
        let found = self.test("harness", target, &fix)?;
        if let Some(Environment { torch, libtorch, device, .. }) = &found {
            let program = shown_path(program);
            self.works("harness", &format!("{program}; a test draw on {device} {PROVED}"))?;
            let (torch, place) = (torch.as_deref().unwrap_or_default(), Path::new(libtorch));
            self.works("libtorch", &format!("{torch} in {}", shown_path(place)))?;
        }
        Ok(found)
    }

    fn cuda(&mut self, found: Option<&Environment>, python: Option<&Path>) -> Result<()> {
        let Some(Environment { fallback, device, .. }) = found else { return Ok(()) };
        let Some(reason) = fallback else {
            return self.works("cuda", &format!("renders run on {device}"));
        };
        let cause = format!("{reason}; renders run on the CPU");
        self.say(Health::Absent, "cuda", &cause, &remedies::cuda(python))
    }

    fn ffmpeg(&mut self) -> Result<()> {
        let fix = remedies::package("ffmpeg");
        let Ok(answer) = Command::new("ffmpeg").arg("-version").output() else {
            return self.say(Health::Absent, "ffmpeg", "video cannot be read without it", &fix);
        };
        let text = String::from_utf8_lossy(&answer.stdout);
        match text.split_whitespace().nth(2).filter(|_| answer.status.success()) {
            Some(version) => self.works("ffmpeg", version),
            None => self.say(Health::Broken, "ffmpeg", "`ffmpeg -version` fails", &fix),
        }
    }

    /// What a target ran with, if its draw can be watched and changed. If not, a row says why.
    fn test(
        &mut self,
        subject: &str,
        target: impl FnOnce(&Path) -> Result<Target>,
        fix: &str,
    ) -> Result<Option<Environment>> {
        let scratch = tempfile::tempdir().on_file("write to", &std::env::temp_dir())?;
        match target(scratch.path()).and_then(|target| change_a_draw(&target)) {
            Err(Error::Input(cause) | Error::Renderer(cause)) => {
                self.say(Health::Broken, subject, &cause, fix).map(|()| None)
            }
            other => other.map(Some),
        }
    }

    fn works(&mut self, subject: &str, text: &str) -> Result<()> {
        self.say(Health::Works, subject, text, "")
    }

    /// Prints a part's row, with the commands in `fix` under it.
    fn say(&mut self, health: Health, subject: &str, text: &str, fix: &str) -> Result<()> {
        self.0.push(health);
        let mark = match health {
            Health::Works => coloured(Exit::Passed, "ok    "),
            Health::Absent => coloured(Exit::Inconclusive, "absent"),
            Health::Broken => coloured(Exit::Failed, "broken"),
        };
        let commands: String = fix.lines().map(|line| format!("\n$ {line}")).collect();
        let text = printable(&format!("{text}{commands}")).replace('\n', &format!("\n{:19}", ""));
        output::show(&format!("{mark}  {subject:9}  {text}\n"))
    }
}
