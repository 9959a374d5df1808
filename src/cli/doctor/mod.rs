//! `seedprobe doctor`: tries each part for real, and gives the command for one that is missing.

mod remedies;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;

use super::output;
use crate::error::{Error, Exit, OnFile, Result};
use crate::probe::{Seeds, Target, TargetSettings, find_python};
use crate::report::{printable, shown_path, terminal};
use crate::trace::{Environment, Origin};
use crate::trial::{Perturbation, Pick, RunDir, Runner, Spec, Subject};

const RENDERERS: &str = include_str!("noise.py");

#[derive(Args)]
pub struct Arguments {
    /// The renderer's Python [default: the active environment's]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Works,
    /// Only some targets need it.
    Absent,
    Broken,
}

#[derive(Default)]
struct Chart {
    is_broken: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let here = std::env::current_dir().on_file("enter", Path::new("."))?;
    let python = match find_python(&here, arguments.python.as_deref()) {
        Err(error) if arguments.python.is_some() => return Err(error),
        found => found.ok(),
    };
    let mut chart = Chart::default();
    chart.works("seedprobe", env!("CARGO_PKG_VERSION"))?;
    chart.evidence()?;
    let in_python = chart.python(python.as_deref())?;
    let torch = python.as_deref().zip(in_python.as_ref().and_then(|it| it.torch.as_deref()));
    let in_harness = chart.harness(torch)?;
    chart.cuda(in_python.as_ref().or(in_harness.as_ref()), torch.map(|it| it.0))?;
    chart.ffmpeg()?;
    Ok(if chart.is_broken { Exit::Failed } else { Exit::Passed })
}

impl Chart {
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
            let (call, python) = (Some(format!("noise.py:{function}")), Some(python.to_owned()));
            let how = TargetSettings { call, python, ..Default::default() };
            Target::resolve(folder.to_owned(), None, how)
        };
        let shown = shown_path(python);
        let Some(found) =
            self.test("python", |it| calling("with_random", it), remedies::OTHER_PYTHON)?
        else {
            return Ok(None);
        };
        let version = found.settings.get("python").cloned().unwrap_or_default();
        self.works(
            "python",
            &format!("{version} at {shown}; a test draw was watched and changed"),
        )?;

        let has_torch = "import importlib.util as it, sys; sys.exit(not it.find_spec('torch'))";
        if !Command::new(python)
            .args(["-c", has_torch])
            .output()
            .is_ok_and(|it| it.status.success())
        {
            let cause = "that Python has none; if the renderer's is another, name it";
            return self.say(Health::Absent, "torch", cause, remedies::OTHER_PYTHON).map(|()| None);
        }
        let found =
            self.test("torch", |it| calling("with_torch", it), &remedies::import_torch(python))?;
        if let Some(Environment { torch: Some(torch), device, .. }) = &found {
            self.works(
                "torch",
                &format!("{torch}; a test draw on {device} was watched and changed"),
            )?;
        }
        Ok(found)
    }

    /// `torch` is a Python, and the release that it has.
    fn harness(&mut self, torch: Option<(&Path, &str)>) -> Result<Option<Environment>> {
        let fix = remedies::harness(torch);
        let Ok(Target { program, .. }) = Target::self_test(PathBuf::new()) else {
            let cause = "TorchScript models need seedprobe-tch; in a clone of seedprobe, run";
            return self.say(Health::Absent, "harness", cause, &fix).map(|()| None);
        };
        let found = self.test("harness", |folder| Target::self_test(folder.to_owned()), &fix)?;
        if let Some(Environment { torch, libtorch, device, .. }) = &found {
            let program = shown_path(&program);
            self.works(
                "harness",
                &format!("{program}; a test draw on {device} was watched and changed"),
            )?;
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

    /// None, with a row that says why, if the target's draw cannot be watched and changed.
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

    fn say(&mut self, health: Health, subject: &str, text: &str, fix: &str) -> Result<()> {
        self.is_broken |= health == Health::Broken;
        let (mark, style) = match health {
            Health::Works => ("ok", terminal::style_of(Exit::Passed)),
            Health::Absent => ("absent", terminal::style_of(Exit::Inconclusive)),
            Health::Broken => ("broken", terminal::style_of(Exit::Failed)),
        };
        let commands: String = fix.lines().map(|line| format!("\n$ {line}")).collect();
        let text = printable(&format!("{text}{commands}")).replace('\n', &format!("\n{:19}", ""));
        output::show(&format!("{style}{mark:6}{style:#}  {subject:9}  {text}\n"))
    }
}

fn change_a_draw(target: &Target) -> Result<Environment> {
    let dir = RunDir::create(Some(&target.folder.join("run")))?;
    let mut runner = Runner::new(target, &dir)?;
    let spec = Spec::plain(Seeds::default().0);
    let plain = runner.render(spec.clone(), &[])?;
    let sources: BTreeSet<_> = plain.trace.noise().map(|source| source.key).collect();
    let is_seen = sources.len() == 1 && plain.trace.gaps.is_empty();
    let change =
        Perturbation { sources, subject: Subject::Noise(Origin::Seeded), pick: Pick::Any, salt: 0 };
    let changed = runner.render(Spec { perturbation: Some(change), ..spec }, &[])?;
    let is_changed = changed.trace.gaps.is_empty() && !plain.differs_from(&changed).is_empty();
    let found = plain.trace.environment.unwrap_or_default();
    if is_seen && is_changed {
        return Ok(found);
    }
    let cause = format!("a test draw on {} could not be watched and changed", found.device);
    Err(Error::Renderer(format!("{cause}; do not trust its verdicts")))
}
