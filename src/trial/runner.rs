//! Runs the trials of one probe, one at a time, each in a fresh process.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::failure::Attempt;
use super::output::Output;
use super::plan::Plan;
use super::run_dir::{RunDir, write_json};
use super::{Pick, Spec, Trial, process};
use crate::error::{Error, OnFile, Result};
use crate::frames::Distance;
use crate::probe::Target;
use crate::trace::Trace;

const OUTPUT_FILE: &str = "output.safetensors";
const FIRST_LIMIT: Duration = Duration::from_secs(3600);

/// A repeat starts this long after the trial that it repeats ended, or a seed that is taken from
/// the clock in whole seconds could repeat too.
const CLOCK_TICK: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    target: &'a Target,
    dir: &'a RunDir,
    limit: Option<Duration>,
    first_took: Option<Duration>,
    ended: HashMap<Spec, Instant>,
}

impl<'a> Runner<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, limit: Option<Duration>) -> Self {
        Self { target, dir, limit, first_took: None, ended: HashMap::new() }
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
        let [plan, log, output] = ["plan.json", "log.txt", OUTPUT_FILE].map(|it| folder.join(it));
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        write_json(&plan, &Plan::new(self.target, &spec))?;

        let program = &self.target.program;
        let mut command = Command::new(program);
        command.current_dir(&self.target.folder);
        let log_file = File::create(&log).on_file("create", &log)?;
        let started = Instant::now();
        let ending = process::run(command, &plan, log_file, self.limit_for(&spec))
            .on_file("run", program)?;
        let took = started.elapsed();
        tracing::info!(number, %spec, ?ending, ?took, "rendered");
        self.first_took.get_or_insert(took);
        self.ended.insert(spec.clone(), Instant::now());

        let trace = read_trace(&folder.join("events.jsonl"))?;
        let (ending, wrote_output) = (&ending, output.exists());
        let dir = self.dir.path();
        let attempt =
            Attempt { program, spec: &spec, ending, trace: &trace, dir, log: &log, wrote_output };
        let frames = match attempt.check() {
            Ok(()) => {
                let (output, fingerprints) = Output::read(&output)?;
                output.save_pictures(&folder.join("frames"))?;
                fingerprints
            }
            Err(Error::Renderer(_)) if spec.may_fail && ending.is_error_exit() => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(Trial { number, spec, trace, frames, seconds: took.as_secs_f64() })
    }

    fn limit_for(&self, spec: &Spec) -> Duration {
        // Picking values takes time that the first render says nothing about.
        let picks = spec.held.iter().chain(&spec.perturbation).any(|it| it.pick != Pick::Any);
        let slack = if picks { FIRST_LIMIT } else { Duration::from_secs(60) };
        self.limit.unwrap_or(self.first_took.map_or(FIRST_LIMIT, |took| took * 10 + slack))
    }

    pub fn distances(&self, one: usize, other: usize) -> Result<Vec<Distance>> {
        let read = |number| Output::read(&self.dir.trial(number).join(OUTPUT_FILE));
        read(one)?.0.distances(&read(other)?.0)
    }
}

fn read_trace(path: &Path) -> Result<Trace> {
    if !path.exists() {
        return Ok(Trace::default());
    }
    File::open(path).and_then(|file| Trace::read(BufReader::new(file))).on_file("read", path)
}
