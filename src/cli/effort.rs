//! The options that bound a probe's renders or run them at once, and what is said when they stop early.

use std::path::Path;
use std::time::Duration;

use clap::{Args, value_parser};

use super::output;
use crate::base::{Error, Result, bail};
use crate::exec::{Gpus, interrupt_after, was_signalled};
use crate::experiment::{Inputs, Journal, Means, Slots, resume_option};
use crate::facts::Stop;
use crate::target::{Renderer, Target, Timeout};
use crate::trial::RunDir;

/// Two equal renders and a different one are the fewest that prove anything.
const FEWEST_RENDERS: usize = 3;

#[derive(Args)]
#[command(next_help_heading = "Long renders")]
pub struct Effort {
    /// Stop after this many renders, and report what they prove. The same --run-dir resumes
    #[arg(long, value_name = "N", value_parser = most_renders, allow_negative_numbers = true)]
    max_renders: Option<usize>,

    /// Stop after this long, even within a render, and report what is proved
    #[arg(long, value_name = "SECONDS", value_parser = most_time, allow_negative_numbers = true)]
    max_time: Option<Duration>,

    #[command(flatten)]
    pub parallel: Parallel,
}

/// What `sweep` takes too.
#[derive(Args)]
pub struct Parallel {
    /// Run this many renders at once, or this many probes of a folder [default: 1, or one for each of --gpus]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    jobs: Option<u16>,

    /// Give each of those one of these GPUs, as CUDA_VISIBLE_DEVICES numbers them
    #[arg(long, value_name = "0,1", value_delimiter = ',', value_parser = gpu, conflicts_with = "launcher")]
    pub gpus: Vec<String>,
}

fn most_renders(text: &str) -> Result<usize, &'static str> {
    let count = text.parse().ok().filter(|&count| count >= FEWEST_RENDERS);
    count.ok_or("give 3 or more; it takes two equal renders and a different one to prove anything")
}

fn most_time(text: &str) -> Result<Duration, &'static str> {
    Timeout::try_from(text.parse().unwrap_or(f64::NAN)).map(|limit| limit.0)
}

fn gpu(text: &str) -> Result<String, &'static str> {
    let is_one =
        text.parse::<u16>().is_ok() || text.starts_with("GPU-") || text.starts_with("MIG-");
    is_one.then(|| text.to_owned()).ok_or("a GPU is a number or a UUID, such as 0,1")
}

impl Parallel {
    pub fn slots(&self) -> Slots {
        Slots::new(self.jobs, &self.gpus)
    }

    /// Fails if `--gpus` would contradict the target's own device.
    pub fn validate(&self, target: &Target) -> Result<()> {
        let device = target.device.as_ref().map(ToString::to_string);
        match device.filter(|device| device != "cuda" && !self.gpus.is_empty()) {
            Some(device) => bail!("`--gpus` chooses the device; drop `--device {device}`"),
            None => Ok(()),
        }
    }
}

impl Effort {
    /// Starts the clock of `--max-time`, and gives the slots if their GPUs are there and are alike.
    pub fn begin(&self) -> Result<Slots> {
        self.max_time.into_iter().for_each(interrupt_after);
        let wanted = &self.parallel.gpus;
        if !wanted.is_empty() {
            let gpus = Gpus::here();
            gpus.require(wanted)?;
            gpus.require_one_model(wanted)?;
        }
        Ok(self.parallel.slots())
    }

    pub fn means<'a>(&self, journal: Option<&'a Journal>, slots: &'a Slots) -> Means<'a> {
        Means { journal, slots: Some(slots), most_renders: self.max_renders }
    }
}

/// Whether a run of `target` can be resumed. Nothing can tell if a function in another process has changed.
fn can_resume(target: &Target) -> bool {
    !matches!(target.renderer, Renderer::Attached(_))
}

/// Has `work` fill the `chosen` run directory or a new one, with a journal if `target` can be resumed.
pub fn fill_or_resume<T>(
    chosen: Option<&Path>,
    target: &Target,
    kind: &str,
    inputs: impl FnOnce() -> Inputs,
    work: impl FnOnce(&RunDir, Option<&Journal>) -> Result<T>,
) -> Result<T> {
    if !can_resume(target) {
        return RunDir::fill(chosen, |dir| work(dir, None));
    }
    RunDir::fill_or_resume(chosen, |dir| work(dir, Some(&Journal::open(dir, kind, inputs())?)))
}

/// What `error` stops the renders for, if the `finished` ones are worth a report. An error before they
/// could prove anything is the whole result.
pub fn stop_for(error: &Error, finished: usize) -> Option<Stop> {
    match error {
        _ if finished == 0 => None,
        Error::Interrupted(_) if was_signalled() => Some(Stop::Interrupt),
        Error::Interrupted(_) => Some(Stop::MaxTime),
        Error::Bound(_) => Some(Stop::MaxRenders),
        Error::Input(_) | Error::Renderer(_) => (finished >= FEWEST_RENDERS).then_some(Stop::Error),
    }
}

/// The error of a run that has no report. The end of `--max-time` is no interrupt.
pub fn as_failure(error: Error) -> Error {
    match error {
        Error::Interrupted(_) if !was_signalled() => Error::Bound(
            "`--max-time` ran out before any render had ended, so nothing is known".to_owned(),
        ),
        error => error,
    }
}

/// Says what stopped a run that has a report, and how to go on with it.
pub fn tell_of_stop(stop: Stop, error: &Error, target: &Target, dir: &RunDir) {
    if matches!(stop, Stop::Error | Stop::Interrupt) {
        output::complain(error);
    }
    tell_how_to_go_on(target, dir);
}

pub fn tell_how_to_go_on(target: &Target, dir: &RunDir) {
    if can_resume(target) {
        output::say(&format!("to go on, run the same command with `{}`", resume_option(dir)));
    }
}
