//! What a trial's process left behind, and whose fault it is if there are no frames.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::process::{Activity, programs};
use super::written_files::WrittenFiles;
use super::{JOB_FILE, disk, interrupted, scrub};
use crate::base::{Error, OnFile, Result, bail, shown_path};
use crate::frames::Input;
use crate::protocol::{Chain, PROTOCOL, Plan};
use crate::target::{Renderer, Target};
use crate::trace::{Trace, WHY_NO_AGENT};
use crate::trial::{
    DeterminismErrors, EVENTS_FILE, LOG_FILE, LaterFailure, OUTPUT_FILE, RunDir, Spec, Turn,
    read_trace,
};

/// Shells and launchers exit with this plus the number of the signal that ended their program.
const FIRST_SIGNAL_CODE: i32 = 128;

/// How much of a log's end an error quotes.
const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 20;

/// Parts of what the dynamic loader says when a library is missing or does not fit.
const LOADER_ERRORS: [&str; 3] =
    ["error while loading shared", "symbol lookup error", "' not found"];

/// A trial that has ended, in whatever way.
pub struct FinishedTrial<'a> {
    pub target: &'a Target,
    pub dir: &'a RunDir,
    pub spec: Spec,
    pub folder: PathBuf,
    pub ending: ProcessEnd,
    pub written: Option<WrittenFiles<'a>>,
    /// The same for each request that was sent beside its own.
    pub written_beside: Vec<WrittenFiles<'a>>,
    /// The log of the server that made it. Its own log is then the client's.
    pub server_log: Option<PathBuf>,
    pub trace: Trace,
    pub determinism_errors: DeterminismErrors,
    pub started: SystemTime,
    pub took: Duration,
    /// How it first failed as a later call, if that was the renderer's own doing.
    pub later_failure: Option<LaterFailure>,
    pub turn: Turn,
}

/// How a trial ended. A process that stays for more reports the status that it would have exited with.
#[derive(Debug)]
pub enum ProcessEnd {
    Exited(ExitStatus),
    TimedOut(Duration),
    /// It was stopped for writing too much, which the text describes.
    Overran(String),
    /// The server that was to answer exited meanwhile.
    ServerExited(ExitStatus),
    Interrupted,
}

impl ProcessEnd {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

impl FinishedTrial<'_> {
    /// Reads what the render left, and adds what was seen from outside: the `activity` of its
    /// programs, and the names of those that were `abandoned`.
    pub(super) fn conclude(
        &mut self,
        ending: ProcessEnd,
        took: Duration,
        plan: &Plan,
        activity: Activity,
        abandoned: &[String],
    ) -> Result<()> {
        // A scheduler that takes a node away signals the renderer too. That is not its failure, and a
        // renderer that ends well at a signal may have cut its output short.
        let ending = if interrupted() { ProcessEnd::Interrupted } else { ending };
        let (spec, folder) = (&self.spec, &self.folder);
        tracing::info!(folder = shown_path(folder), %spec, ?ending, ?took, "rendered");
        disk::check_free(folder)?;

        let log = folder.join(LOG_FILE);
        if matches!(ending, ProcessEnd::Exited(_)) {
            if !spec.flags.is_empty() {
                self.determinism_errors = DeterminismErrors::in_log(&log);
            }
            self.trace = read_trace(folder)?;
            let alters_shell = plan.shell_random().is_some();
            let mut events = programs::events(activity, &self.trace, folder, alters_shell);
            events.retain(|_| spec.watched);
            events.extend(abandoned.iter().map(|name| json!({"event": "abandoned", "name": name})));
            self.add_events(&events)?;
            self.trace.trust(&self.target.trust);
        } else if !matches!(ending, ProcessEnd::Overran(_)) {
            // It says which call did not end, and what had been written by then.
            self.trace = read_trace(folder).unwrap_or_default();
        }
        let folder = &self.folder;
        let _ = disk::shorten(&log).and_then(|()| scrub::text_file(&log));
        if !matches!(ending, ProcessEnd::Overran(_)) {
            let _ = scrub::events(folder);
        }
        scrub::plan(folder, plan)?;
        (self.ending, self.took) = (ending, took);
        Ok(())
    }

    /// Adds events to the record, on disk too.
    fn add_events(&mut self, events: &[Value]) -> Result<()> {
        let lines = self.append_events(events)?;
        self.trace.read_more(lines.as_bytes()).on_file("read", &self.folder.join(EVENTS_FILE))
    }

    /// Adds events to the record on disk, and returns their lines.
    pub(super) fn append_events(&self, events: &[Value]) -> Result<String> {
        let path = self.folder.join(EVENTS_FILE);
        let lines = String::from_iter(events.iter().map(|it| format!("{it}\n")));
        if !lines.is_empty() {
            let file = File::options().create(true).append(true).open(&path);
            file.and_then(|mut file| file.write_all(lines.as_bytes())).on_file("write", &path)?;
        }
        Ok(lines)
    }

    /// Whether the recorder would not take the input, as it would not in any other trial.
    pub fn is_refused(&self) -> bool {
        self.trace.refusal.is_some()
    }

    /// Whether the renderer's users could have made this call, with the values that it got.
    pub fn is_ordinary(&self) -> bool {
        self.spec.is_ordinary() && !self.trace.noise().any(|source| source.altered)
    }

    /// Whether an error of the renderer's leaves the probe to go on, since replaced values or an
    /// unusual seed may be its cause.
    pub fn may_fail(&self) -> bool {
        let has_replaced_draws = self.trace.sources.iter().any(|source| source.altered);
        self.spec.may_fail || (self.spec.ends.is_some() && has_replaced_draws)
    }

    /// Whether it ended by itself, with an error or a crash.
    pub fn has_failed(&self) -> bool {
        matches!(self.ending, ProcessEnd::Exited(status) if !status.success())
    }

    /// Whether the renderer raised, crashed, hung, or left its process in the place of returning.
    pub fn is_lost(&self) -> bool {
        let is_to_return = self.target.outputs().is_empty()
            && self.target.command().is_none()
            && !self.target.is_block();
        let has_returned = !is_to_return || self.folder.join(OUTPUT_FILE).exists();
        self.has_failed()
            || (self.ending.is_success() && !has_returned)
            || matches!(self.ending, ProcessEnd::TimedOut(_) | ProcessEnd::ServerExited(_))
    }

    /// Its failure, if it made several calls and was lost in one that was not its first.
    pub fn failure_of_a_later_call(&self) -> Option<LaterFailure> {
        let call = self.trace.calls;
        let is_later = self.is_lost() && !self.spec.after.is_empty() && call > 1;
        is_later.then(|| self.as_later_failure(call))
    }

    /// Describes how it failed, as this `call` of its process.
    pub(super) fn as_later_failure(&self, call: usize) -> LaterFailure {
        let how = match &self.ending {
            ProcessEnd::TimedOut(_) => "ran past its time limit".to_owned(),
            ProcessEnd::ServerExited(status) => format!("ended the server ({status})"),
            ProcessEnd::Exited(status) if status.signal().is_some() => {
                format!("crashed ({status})")
            }
            ending if ending.is_success() => "ended that process".to_owned(),
            _ => "failed".to_owned(),
        };
        let log = self.folder.join(LOG_FILE);
        let chain = self.trace.raised.and_then(|id| self.trace.chain(id));
        let site = chain.and_then(Chain::site).cloned();
        let last_words = last_lines(&log).pop().filter(|_| self.has_failed());
        LaterFailure { call, how, last_words, site }
    }

    /// Removes its folder, which no report needs.
    pub(super) fn discard(&self) -> Result<()> {
        if matches!(self.ending, ProcessEnd::Interrupted) {
            return self.check();
        }
        fs::remove_dir_all(&self.folder).on_file("remove", &self.folder)
    }

    /// Whether it exited with an error code, as opposed to a crash or a hang.
    pub fn is_error_exit(&self) -> bool {
        let has_code = |status: ExitStatus| status.code().is_some_and(|code| code != 0);
        matches!(self.ending, ProcessEnd::Exited(status) if has_code(status))
            && !self.has_lost_its_job()
    }

    /// Whether a launcher's job was cancelled or cut off. The launcher then exits with an error that
    /// is not the renderer's.
    fn has_lost_its_job(&self) -> bool {
        let ProcessEnd::Exited(status) = self.ending else { return false };
        // The harness reports no end after its renderer's error, and the agent does.
        let has_agent =
            !matches!(self.target.renderer, Renderer::TorchScript(_) | Renderer::Rust(_))
                && self.trace.is_watched();
        let was_cut_off = has_agent && !self.trace.is_whole();
        let is_lost = self.was_killed() || was_cut_off || self.has_no_job();
        self.target.launcher.is_some() && !status.success() && is_lost
    }

    fn was_killed(&self) -> bool {
        let is_of_a_signal =
            |status: ExitStatus| status.code().is_none_or(|code| code > FIRST_SIGNAL_CODE);
        matches!(self.ending, ProcessEnd::Exited(status) if is_of_a_signal(status))
    }

    fn has_no_job(&self) -> bool {
        self.target.launcher.is_some() && !self.folder.join(JOB_FILE).exists()
    }

    /// The files that hold its frames. None for a command that is not expected to have any.
    pub fn frames(&mut self) -> Result<Option<Input>> {
        let returned = self.folder.join(OUTPUT_FILE);
        match self.written.as_mut().map(|it| it.gather(&mut self.written_beside)) {
            Some(gathered) => gathered.map_err(|cause| {
                Error::Input(format!("with {}, {cause}{}", self.spec, self.end_of_log()))
            }),
            None if returned.exists() => Input::open(&[returned]).map(Some),
            None if self.target.is_block() => Ok(None),
            None => Err(self.renderer_failed("ended without returning any frames")),
        }
    }

    /// Fails, with the cause, unless the render ended well.
    pub fn check(&self) -> Result<()> {
        let status = match &self.ending {
            ProcessEnd::Interrupted => return Err(Error::Interrupted(self.dir.path().to_owned())),
            ProcessEnd::TimedOut(limit) => {
                let limit = (limit.as_secs_f64() * 10.0).round() / 10.0;
                let what = format!("ran past its limit of {limit} s (`--timeout` sets another)");
                return Err(self.renderer_failed(&what));
            }
            ProcessEnd::Overran(what) => return Err(self.renderer_failed(what)),
            ProcessEnd::ServerExited(status) => {
                return Err(
                    self.renderer_failed(&format!("lost its server, which exited ({status})"))
                );
            }
            ProcessEnd::Exited(status) => status,
        };
        self.check_recorder()?;
        match (status.code(), status.signal().map(Signal::try_from)) {
            (Some(0), _) => self.check_command(),
            _ if self.has_lost_its_job() => Err(Error::Renderer(format!(
                "with {}, the launcher's job was lost, cancelled or killed ({status}){}",
                self.spec,
                self.end_of_log()
            ))),
            _ if self.end_of_log().contains("No module named 'torch'") => bail!(
                "the Python that runs {} has no torch; name the renderer's own Python, or activate \
                 its environment{}",
                self.target.name(),
                self.end_of_log()
            ),
            (_, Some(Ok(signal))) => Err(self.renderer_failed(&format!("was killed by {signal}"))),
            _ => Err(self.renderer_failed(&format!("failed ({status})"))),
        }
    }

    /// Whether a command that ended well did as it was asked.
    fn check_command(&self) -> Result<()> {
        let Some(line) = self.target.command() else { return Ok(()) };
        let name = &line.name;
        if line.inject_seed && !self.trace.is_watched() {
            let is_python = self.trace.has_python_without_agent;
            let advice = if is_python { WHY_NO_AGENT } else { "give the command {seed} instead" };
            bail!(
                "`--inject-seed` needs a Python that loads seedprobe's agent, and none did in \
                 {name}; {advice}"
            );
        }
        let wanted = self.target.device.as_ref().map(ToString::to_string);
        let found = self.trace.environment.as_ref().filter(|it| it.torch.is_some());
        match wanted.zip(found.map(|it| &it.device)) {
            Some((wanted, found))
                if *found != wanted && !found.starts_with(&format!("{wanted}:")) =>
            {
                bail!(
                    "{name} ran on {found}, not on {wanted}; pass it {{device}}, or drop `--device`"
                )
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the recorder, where one is needed, started and took its plan.
    fn check_recorder(&self) -> Result<()> {
        let (program, log) = (shown_path(&self.target.program), self.end_of_log());
        let cause = match (&self.trace.recorder, &self.trace.refusal) {
            (Some((PROTOCOL, _)), None) => return Ok(()),
            (Some((PROTOCOL, _)), Some(refusal)) => refusal.clone(),
            (Some((other, recorder)), _) => format!(
                "{program} ({recorder}) speaks protocol {other} and this seedprobe speaks \
                 {PROTOCOL}; upgrade the older of the two"
            ),
            (None, _) if self.has_no_job() && !self.was_killed() => {
                format!("the launcher never started {program}, or did not wait for it{log}")
            }
            (None, _) if self.target.command().is_some() || self.server_log.is_some() => {
                return Ok(());
            }
            (None, _) if self.has_lost_its_job() => return Ok(()),
            (None, _) if self.target.launcher.is_some() => format!(
                "the launcher never started {program}, or did not pass it the environment{log}"
            ),
            (None, _) if matches!(self.target.renderer, Renderer::Python(_)) => format!(
                "{program} did not load seedprobe's agent; give a Python 3.9 or later with \
                 `--python`{log}"
            ),
            (None, _) if LOADER_ERRORS.iter().any(|error| log.contains(error)) => format!(
                "{program} cannot load the libtorch that it was built with; point \
                 LD_LIBRARY_PATH at that release's `lib` folder, or build it again{log}"
            ),
            (None, _) => format!(
                "{program} never reported to seedprobe; a harness must call \
                 `seedprobe_tch::run` from its `main`{log}"
            ),
        };
        Err(Error::Input(cause))
    }

    fn renderer_failed(&self, what: &str) -> Error {
        let who = match self.target.renderer {
            Renderer::Workflow(_) => "workflow",
            _ if self.server_log.is_some() => "client",
            _ => "renderer",
        };
        Error::Renderer(format!("with {}, the {who} {what}{}", self.spec, self.end_of_log()))
    }

    fn end_of_log(&self) -> String {
        let own = self.folder.join(LOG_FILE);
        [&own].into_iter().chain(&self.server_log).map(|log| log_tail(log)).collect()
    }
}

/// The end of a log, to end an error with.
pub fn log_tail(log: &Path) -> String {
    match last_lines(log).join("\n  | ") {
        tail if tail.is_empty() => tail,
        tail => format!("\nthe end of {}:\n  | {tail}", shown_path(log)),
    }
}

fn last_lines(log: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|it| !it.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(|&line| line.to_owned()).collect()
}
