//! Runs the trials of one probe, one at a time, each in a fresh process.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::failure::Attempt;
use super::harvest::{Harvest, STDOUT_FILE};
use super::output::Output;
use super::plan::Plan;
use super::run_dir::{RunDir, write_json};
use super::{Objections, Pick, Reused, Spec, Trial, launch, process};
use crate::agent::Agent;
use crate::error::{Error, OnFile, Result};
use crate::frames::{Difference, Distance, FrameSet, Input, Label};
use crate::probe::{Renderer, Sink, Target};
use crate::report::shown_path;
use crate::trace::{Divergence, Trace};

const OUTPUT_FILE: &str = "output.safetensors";
const FIRST_LIMIT: Duration = Duration::from_secs(3600);

/// A repeat starts this long after the trial that it repeats ended, or a seed that is taken from
/// the clock in whole seconds could repeat too.
const CLOCK_TICK: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    target: &'a Target,
    dir: &'a RunDir,
    limit: Option<Duration>,
    began: Option<SystemTime>,
    first_took: Option<Duration>,
    ended: HashMap<Spec, Instant>,
    /// By the number of the trial.
    outputs: HashMap<usize, Output>,
    agent: Option<Agent>,
    every_tensor: bool,
}

impl<'a> Runner<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, limit: Option<Duration>) -> Self {
        let (began, first_took, ended, outputs, agent) = Default::default();
        Self { target, dir, limit, began, first_took, ended, outputs, agent, every_tensor: false }
    }

    /// Where the question is only whether the output repeats.
    pub fn judging_every_tensor(self) -> Self {
        Self { every_tensor: true, ..self }
    }

    pub fn render(&mut self, spec: Spec) -> Result<Trial> {
        if let Some(original) = self.ended.get(&spec.repeated(0)) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(original.elapsed()));
        }
        if process::interrupted() {
            return Err(Error::Interrupted(self.dir.path().to_owned()));
        }
        let number = self.ended.len() + 1;
        let folder = self.dir.trial(number);
        let (plan, [plan_file, log]) =
            (Plan::new(self.target, &spec), ["plan.json", "log.txt"].map(|it| folder.join(it)));
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        write_json(&plan_file, &plan)?;
        let (target, dir) = (self.target, self.dir.path());
        if self.agent.is_none()
            && matches!(target.renderer, Renderer::Python(_) | Renderer::Command(_))
        {
            self.agent = Some(Agent::install(&dir.join("agent"))?);
        }
        let python_path = self.agent.as_ref().map(|agent| &*agent.python_path);
        let command = launch::command(target, &plan, &folder, python_path)?;
        let harvest = target.command().map(|line| {
            let values = launch::values(target, line, spec.seed, &folder);
            Harvest::prepare(line, &values, [&target.folder, dir, &folder])
        });
        let mut harvest = harvest.transpose()?;

        let (started, clock) = (Instant::now(), SystemTime::now());
        let ending = process::run(command, &plan_file, self.streams(&log)?, self.limit_for(&spec));
        let ending = ending.map_err(|cause| self.cannot_start(&cause))?;
        let took = started.elapsed();
        tracing::info!(number, %spec, ?ending, ?took, "rendered");
        self.first_took.get_or_insert(took);
        self.ended.insert(spec.clone(), Instant::now());

        let mut trace = read_trace(&folder.join("events.jsonl"))?;
        if !spec.describes_itself() {
            trace.draws = Vec::new();
        }
        let attempt =
            Attempt { target, spec: &spec, ending: &ending, trace: &trace, dir, log: &log };
        let input = match (attempt.check(), &mut harvest) {
            (Ok(()), Some(harvest)) => harvest.gather().map_err(|cause| {
                Error::Input(format!("with {spec}, {cause}{}", attempt.end_of_log()))
            })?,
            (Ok(()), None) if folder.join(OUTPUT_FILE).exists() => {
                Some(Input::open(&[folder.join(OUTPUT_FILE)])?)
            }
            (Ok(()), None) => {
                return Err(attempt.renderer_failed("ended without returning any frames"));
            }
            (Err(Error::Renderer(_)), _) if spec.may_fail && ending.is_error_exit() => None,
            (Err(error), _) => return Err(error),
        };
        let read = input.map(|input| Output::read(input, self.every_tensor));
        let (output, found) = read.transpose()?.unzip();
        let (frames, labels): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        let mut trial = Trial::new(number, spec, trace, frames, took.as_secs_f64());
        trial.files =
            Reused::of(&trial.trace, &trial.frames, *self.began.get_or_insert(clock)..clock);
        if let Some(harvest) = harvest {
            let named =
                |it: Label| Label { file: harvest.name_of(Path::new(&*it.file)).into(), ..it };
            trial.labels = labels.into_iter().map(named).collect();
        }
        if !trial.spec.flags.is_empty() {
            trial.objections = Objections::in_log(&log);
        }
        match output {
            Some(output) if trial.spec.kept => {
                output.save(&folder)?;
                self.outputs.insert(number, output);
            }
            Some(output) => output.discard(&folder),
            None => {}
        }
        Ok(trial)
    }

    /// For the renderer's stdout and stderr.
    fn streams(&self, log: &Path) -> Result<[File; 2]> {
        let stderr = File::create(log).on_file("create", log)?;
        let is_output = self.target.command().is_some_and(|it| matches!(it.sink, Sink::Stdout));
        let stdout = if is_output {
            File::create(log.with_file_name(STDOUT_FILE))
        } else {
            stderr.try_clone()
        };
        Ok([stdout.on_file("create", log)?, stderr])
    }

    fn cannot_start(&self, cause: &std::io::Error) -> Error {
        let advice = match self.target.command() {
            Some(_) => "; no shell runs a command, so give the program and each argument as a word",
            None => "",
        };
        let program = self.target.program.to_string_lossy();
        let program = shown_path(Path::new(program.split(' ').next().unwrap_or_default()));
        Error::Input(format!("cannot run {program}: {cause}{advice}"))
    }

    fn limit_for(&self, spec: &Spec) -> Duration {
        // Picking values takes time that the first render says nothing about.
        let picks = spec.held.iter().chain(&spec.perturbation).any(|it| it.pick != Pick::Any);
        let slack = if picks || spec.ops.is_some() { FIRST_LIMIT } else { Duration::from_secs(60) };
        // Nor does it say how slow one thread is, or the hashing of every op.
        let factor = if spec.flags.is_empty() && spec.ops.is_none() { 10 } else { 1000 };
        self.limit.unwrap_or(self.first_took.map_or(FIRST_LIMIT, |took| took * factor + slack))
    }

    pub fn distances(&self, one: usize, other: usize) -> Result<Vec<Distance>> {
        match (self.outputs.get(&one), self.outputs.get(&other)) {
            (Some(one), Some(other)) => one.distances(other),
            (one, other) => Ok(vec![Distance::UNRELATED; one.or(other).map_or(0, Output::len)]),
        }
    }

    pub fn divergence(&self, one: usize, other: usize) -> Result<Option<Divergence>> {
        let [one, other] = [one, other].map(|number| self.dir.trial(number).join("ops"));
        Divergence::between(&one, &other).on_file("read", &one)
    }

    /// The worst among the outputs of the op that two trials kept. None if they are equal, or if
    /// they are of a type that cannot be saved.
    pub fn op_difference(&self, one: usize, other: usize) -> Option<Difference> {
        let [one, other] = [one, other].map(|number| {
            let input = Input::open(&[self.dir.trial(number).join("op.safetensors")]).ok()?;
            Some(Output::read(input, true).ok()?.0)
        });
        let (one, other) = one.zip(other)?;
        let each = |_, a: &_, b: &_| Ok(Difference::between(a, b));
        let all = one.map_pairs(&other, &FrameSet::all(one.len()), each).ok()?;
        let real = all.into_iter().flatten().filter(|it| !it.is_within(0.0));
        real.max_by(|a, b| a.largest.total_cmp(&b.largest))
    }
}

fn read_trace(path: &Path) -> Result<Trace> {
    if !path.exists() {
        return Ok(Trace::default());
    }
    File::open(path).and_then(|file| Trace::read(BufReader::new(file))).on_file("read", path)
}
