//! Says why a trial gave no frames, and whose fault that is.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use super::process::Ending;
use super::spec::Spec;
use crate::error::{Error, Result};
use crate::probe::{Renderer, Target};
use crate::report::shown_path;
use crate::trace::{PROTOCOL, Trace, WHY_NO_AGENT};

const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 20;

pub struct Attempt<'a> {
    pub target: &'a Target,
    pub spec: &'a Spec,
    pub ending: &'a Ending,
    pub trace: &'a Trace,
    pub dir: &'a Path,
    pub log: PathBuf,
}

impl Attempt<'_> {
    pub fn check(&self) -> Result<()> {
        let status = match self.ending {
            Ending::Interrupted => return Err(Error::Interrupted(self.dir.to_owned())),
            Ending::TimedOut(limit) => {
                let limit = (limit.as_secs_f64() * 10.0).round() / 10.0;
                let what = format!("ran past its limit of {limit} s (`--timeout` sets another)");
                return Err(self.renderer_failed(&what));
            }
            Ending::Overran(what) => return Err(self.renderer_failed(what)),
            Ending::Exited(status) => status,
        };
        self.check_recorder()?;
        match (status.code(), status.signal().map(Signal::try_from)) {
            (Some(0), _) => self.check_command(),
            _ if self.end_of_log().contains("No module named 'torch'") => {
                Err(Error::Input(format!(
                    "the Python that runs {} has no torch; name the renderer's own Python, or activate \
                 its environment{}",
                    self.target.name(),
                    self.end_of_log()
                )))
            }
            (_, Some(Ok(signal))) => Err(self.renderer_failed(&format!("was killed by {signal}"))),
            _ => Err(self.renderer_failed(&format!("failed ({status})"))),
        }
    }

    /// Whether a command that ended well did as it was asked.
    fn check_command(&self) -> Result<()> {
        let Some(line) = self.target.command() else { return Ok(()) };
        if line.inject_seed && !self.trace.is_watched() {
            return Err(Error::Input(format!(
                "`--inject-seed` needs a Python that loads seedprobe's agent, and none did in {}; \
                 {WHY_NO_AGENT}",
                line.name
            )));
        }
        let wanted = self.target.device.as_ref().map(ToString::to_string);
        match wanted.zip(self.trace.environment.as_ref().filter(|it| it.torch.is_some())) {
            Some((wanted, found)) if !found.device.starts_with(&wanted) => {
                Err(Error::Input(format!(
                    "{} ran on {}, not on {wanted}; pass it {{device}}, or drop `--device`",
                    line.name, found.device
                )))
            }
            _ => Ok(()),
        }
    }

    fn check_recorder(&self) -> Result<()> {
        let program = shown_path(&self.target.program);
        let cause = match (&self.trace.recorder, &self.trace.refusal) {
            (Some((PROTOCOL, _)), None) => return Ok(()),
            (Some((PROTOCOL, _)), Some(refusal)) => refusal.clone(),
            (Some((other, recorder)), _) => format!(
                "{program} ({recorder}) speaks protocol {other} and this seedprobe speaks \
                 {PROTOCOL}; upgrade the older of the two"
            ),
            (None, _) if self.target.command().is_some() => return Ok(()),
            (None, _) if self.target.launcher.is_some() => format!(
                "the launcher never started {program}, or did not pass it the environment{}",
                self.end_of_log()
            ),
            (None, _) if matches!(self.target.renderer, Renderer::Python(_)) => format!(
                "{program} did not load seedprobe's agent; give a Python 3.9 or later with \
                 `--python`{}",
                self.end_of_log()
            ),
            (None, _) => {
                let log = self.end_of_log();
                let loader = ["error while loading shared", "symbol lookup error", "' not found"];
                if loader.iter().any(|message| log.contains(message)) {
                    format!(
                        "{program} cannot load the libtorch that it was built with; point \
                         LD_LIBRARY_PATH at that release's `lib` folder, or build it again{log}"
                    )
                } else {
                    format!(
                        "{program} never reported to seedprobe; a harness must call \
                         `seedprobe_tch::run` from its `main`{log}"
                    )
                }
            }
        };
        Err(Error::Input(self.target.secrets.hide(&cause)))
    }

    pub fn renderer_failed(&self, what: &str) -> Error {
        Error::Renderer(format!("with {}, the renderer {what}{}", self.spec, self.end_of_log()))
    }

    pub fn end_of_log(&self) -> String {
        end_of(&self.log, self.target)
    }
}

pub fn check_scorer(ending: &Ending, target: &Target, dir: &Path, log: &Path) -> Result<()> {
    let what = match ending {
        Ending::Interrupted => return Err(Error::Interrupted(dir.to_owned())),
        Ending::Exited(status) if status.success() => return Ok(()),
        Ending::Exited(status) => format!("failed ({status})"),
        Ending::Overran(what) => what.clone(),
        Ending::TimedOut(_) => "ran past `--timeout`".to_owned(),
    };
    Err(Error::Renderer(format!("the scoring command {what}{}", end_of(log, target))))
}

fn end_of(log: &Path, target: &Target) -> String {
    let mut bytes = Vec::new();
    let read = File::open(log).and_then(|mut file| {
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = target.secrets.hide(&String::from_utf8_lossy(&bytes));
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|it| !it.trim().is_empty()).collect();
    if read.is_err() || lines.is_empty() {
        return String::new();
    }
    let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n  | ");
    format!("\nthe end of {}:\n  | {tail}", shown_path(log))
}
