//! Runs one trial's process and finds what it left. It keeps no history, so trials can share it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::failure::check_scorer;
use super::harvest::{Harvest, STDOUT_FILE};
use super::head_start::Turn;
use super::performance::Performance;
use super::plan::Plan;
use super::process::{self, Ending, Family};
use super::{Objections, RunDir, Spec, launch, programs, room, write_json};
use crate::agent::Agent;
use crate::error::{Error, OnFile, Result};
use crate::probe::{Placeholder, Renderer, Seed, Sink, Target};
use crate::report::shown_path;
use crate::trace::Trace;

pub const EVENTS_FILE: &str = "events.jsonl";
pub const LOG_FILE: &str = "log.txt";

const AGENT_STARTS_WITHIN: Duration = Duration::from_secs(5);
/// A file that is written less than this after some moment may be dated before it.
const FILE_TIMES_LAG: Duration = Duration::from_millis(10);

pub struct Stage<'a> {
    target: &'a Target,
    dir: &'a RunDir,
    agent: Option<Agent>,
    /// Whether repeats are told the true time, for a renderer that fails at any other.
    pub has_true_clock: bool,
}

/// A trial whose process is running, or is waiting for its turn.
pub struct Started<'a> {
    pub spec: Spec,
    folder: PathBuf,
    family: Family,
    turn: Option<Turn>,
    harvest: Option<Harvest<'a>>,
    clock: Instant,
    started: SystemTime,
    /// How long it took to reach its wait.
    ready_after: Option<Duration>,
}

impl<'a> Stage<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir) -> Result<Self> {
        let runs_python = matches!(target.renderer, Renderer::Python(_) | Renderer::Command(_));
        let agent = runs_python.then(|| Agent::install(&dir.path().join("agent"))).transpose()?;
        Ok(Self { target, dir, agent, has_true_clock: false })
    }

    pub fn target(&self) -> &'a Target {
        self.target
    }

    pub fn dir(&self) -> &'a RunDir {
        self.dir
    }

    pub fn values(&self, seed: Seed, folder: &Path) -> impl Fn(Placeholder) -> OsString {
        launch::values(self.target, seed, folder)
    }

    /// Fails only if the process cannot be started. `gpu` is the only one that it is to see.
    pub fn perform(
        &self,
        spec: &Spec,
        folder: &Path,
        limit: Option<Duration>,
        gpu: Option<&str>,
    ) -> Result<Performance<'a>> {
        self.finish(self.start(spec, folder, gpu, false)?, limit)
    }

    /// If it `is_early`, and its Python loads the agent, it stops after its imports until `finish`.
    pub fn start(
        &self,
        spec: &Spec,
        folder: &Path,
        gpu: Option<&str>,
        is_early: bool,
    ) -> Result<Started<'a>> {
        let target = self.target;
        if process::interrupted() {
            return Err(Error::Interrupted(self.dir.path().to_owned()));
        }
        let (plan, plan_file) = (Plan::new(target, spec), folder.join("plan.json"));
        let plan = if self.has_true_clock { plan.with_true_clock() } else { plan };
        fs::create_dir_all(folder).on_file("create", folder)?;
        write_json(&plan_file, &plan)?;
        let python_path = self.agent.as_ref().map(|agent| &*agent.python_path);
        let command = launch::renderer(target, &plan, folder, python_path, gpu)?;
        let harvest = self.harvest(spec, folder)?;
        let turn = is_early.then(|| Turn::withhold(folder)).flatten();

        let is_output = target.command().is_some_and(|it| matches!(it.sink, Sink::Stdout));
        let streams = streams(&folder.join(LOG_FILE), is_output.then_some(STDOUT_FILE))?;
        let (clock, started) = (Instant::now(), SystemTime::now());
        let family = Family::start(command, &plan_file, streams, target.launcher.is_none());
        let family = family.map_err(|cause| self.cannot_start(&cause))?;
        let (spec, folder) = (spec.clone(), folder.to_owned());
        Ok(Started { spec, folder, family, turn, harvest, clock, started, ready_after: None })
    }

    pub fn finish(&self, trial: Started<'a>, limit: Option<Duration>) -> Result<Performance<'a>> {
        let Started { spec, folder, mut family, turn, ready_after, .. } = trial;
        let Started { mut harvest, mut clock, mut started, .. } = trial;
        if ready_after.is_some() {
            // What the renders before it wrote is not this one's output.
            harvest = self.harvest(&spec, &folder)?;
            started = SystemTime::now();
            std::thread::sleep(FILE_TIMES_LAG);
            clock = Instant::now();
        }
        turn.as_ref().map_or(Ok(()), Turn::give).on_file("write to", &folder)?;
        let ending = family.finish(limit, self.target.launcher.is_some());
        let has_succeeded = matches!(ending, Ending::Exited(status) if status.success());
        let Target { timeout, trust, .. } = self.target;
        let abandoned =
            if has_succeeded { family.wait_for_descendants(*timeout) } else { Vec::new() };
        let programs = family.take_programs();
        drop(family);
        let took = ready_after.unwrap_or_default() + clock.elapsed();
        tracing::info!(folder = shown_path(&folder), %spec, ?ending, ?took, "rendered");
        room::check_free(&folder)?;
        let log = folder.join(LOG_FILE);
        let is_whole = matches!(ending, Ending::Exited(_));
        let objections = (is_whole && !spec.flags.is_empty()).then(|| Objections::in_log(&log));
        let _ = room::shorten(&log);
        let mut trace = Trace::default();
        if is_whole {
            trace = read_trace(&folder)?;
            let alters_shell = Plan::new(self.target, &spec).shell_random().is_some();
            let mut events = programs::events(programs, &trace, &folder, alters_shell);
            events.retain(|_| spec.watched);
            events.extend(abandoned.iter().map(|name| json!({"event": "abandoned", "name": name})));
            add_events(&mut trace, &folder, &events)?;
            trace.trust(trust);
        }
        let (target, dir, objections) = (self.target, self.dir, objections.unwrap_or_default());
        Ok(Performance {
            target,
            dir,
            spec,
            folder,
            ending,
            harvest,
            trace,
            objections,
            started,
            took,
        })
    }

    fn harvest(&self, spec: &Spec, folder: &Path) -> Result<Option<Harvest<'a>>> {
        let (target, value) = (self.target, self.values(spec.seed, folder));
        let prepare =
            |line| Harvest::prepare(line, &value, &target.folder, self.dir.path(), folder);
        target.command().map(prepare).transpose()
    }

    /// Runs a command where the renderer ran, unwatched. Returns the file of what it printed.
    pub fn score(&self, words: &[OsString], folder: &Path, gpu: Option<&str>) -> Result<PathBuf> {
        let (target, log) = (self.target, folder.join("score-log.txt"));
        let mut command = launch::command(target, Path::new(&words[0]), gpu);
        command.args(&words[1..]);
        let streams = streams(&log, Some("score.txt"))?;
        let ending = Family::start(command, &folder.join("plan.json"), streams, false)
            .map(|mut family| family.finish(target.timeout, target.launcher.is_some()));
        check_scorer(&ending.on_file("run", Path::new(&words[0]))?, target, self.dir.path(), &log)?;
        Ok(folder.join("score.txt"))
    }

    fn cannot_start(&self, cause: &std::io::Error) -> Error {
        let (program, advice) = match (&self.target.launcher, self.target.command()) {
            (Some(launcher), _) => (launcher.program().into(), "; check `--launcher`"),
            (None, Some(_)) => (
                self.target.program.to_string_lossy(),
                "; no shell runs a command, so give the program and each argument as a word",
            ),
            (None, None) => (self.target.program.to_string_lossy(), ""),
        };
        let program = shown_path(Path::new(program.split(' ').next().unwrap_or_default()));
        Error::Input(format!("cannot run {program}: {cause}{advice}"))
    }
}

impl Started<'_> {
    pub fn is_early(&self) -> bool {
        self.ready_after.is_some()
    }

    /// Whether it will wait for its turn. A Python that has not said so by now has no agent.
    pub fn will_wait(&mut self) -> bool {
        let Some(turn) = &self.turn else { return false };
        self.family.wait_until(Some(AGENT_STARTS_WITHIN), || turn.is_awaited());
        turn.is_awaited()
    }

    /// Returns once it waits for its turn, or has ended, or has had `limit` to get there.
    pub fn let_import(&mut self, limit: Option<Duration>) {
        let Some(turn) = &self.turn else { return };
        let left = limit.map(|limit| limit.saturating_sub(self.clock.elapsed()));
        self.family.wait_until(left, || turn.is_waiting());
        self.ready_after = Some(self.clock.elapsed());
    }

    /// For one that turns out not to be needed, and so has rendered nothing.
    pub fn call_off(self) {
        drop(self.family);
        let _ = fs::remove_dir_all(self.folder);
    }
}

/// For stdout and stderr. Both go to the log, unless the first is given a file beside it.
fn streams(log: &Path, stdout: Option<&str>) -> Result<[File; 2]> {
    let stderr = File::create(log).on_file("create", log)?;
    let stdout =
        stdout.map_or_else(|| stderr.try_clone(), |it| File::create(log.with_file_name(it)));
    Ok([stdout.on_file("create", log)?, stderr])
}

/// Adds what was seen from outside the processes to their own record, on disk too.
fn add_events(trace: &mut Trace, folder: &Path, events: &[Value]) -> Result<()> {
    let (path, lines) =
        (folder.join(EVENTS_FILE), String::from_iter(events.iter().map(|it| format!("{it}\n"))));
    if !lines.is_empty() {
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(lines.as_bytes())).on_file("write", &path)?;
    }
    trace.read_more(lines.as_bytes()).on_file("read", &path)
}

pub fn read_trace(folder: &Path) -> Result<Trace> {
    let path = folder.join(EVENTS_FILE);
    if !path.exists() {
        return Ok(Trace::default());
    }
    File::open(&path).and_then(|file| Trace::read(BufReader::new(file))).on_file("read", &path)
}
