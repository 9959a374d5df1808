//! Shows on stderr which render is running, how many frames are read, or how far a sweep has come.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output;
use crate::base::Result;
use crate::exec::ExecOptions;
use crate::experiment::{EvidenceSource, LiveRun, Watcher, resume_option};
use crate::facts::TrialRecord;
use crate::frames::{Difference, Distance, Tick};
use crate::report::{github, printable};
use crate::target::Target;
use crate::trace::Divergence;
use crate::trial::{Reuse, RunDir, Spec, Trial};

/// Where stderr is a log, a probe is silent for this long, and then writes a line for each render.
const QUIET: Duration = Duration::from_secs(10);

/// How often a spinner or a bar is drawn again.
const REDRAW: Duration = Duration::from_millis(100);

/// A [`LiveRun`] that says which render it is at.
pub struct Progress<'a> {
    run: LiveRun<'a>,
    name: String,
    renders: usize,
    started: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, options: ExecOptions<'a>) -> Result<Self> {
        let run = LiveRun::new(target, dir, options)?;
        Ok(Self { run, name: target.name(), renders: 0, started: Instant::now() })
    }
}

impl EvidenceSource for Progress<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        self.renders += 1;
        let message = printable(&format!("{}: render {}, {spec}", self.name, self.renders));
        // Probes that run at once have threads of their own, and would fight over the line.
        let is_alone = std::thread::current().name() == Some("main");
        if !std::io::stderr().is_terminal() || !is_alone || tracing::enabled!(tracing::Level::INFO)
        {
            if self.started.elapsed() > QUIET {
                output::tell(&format!("{message}\n"));
            }
            return self.run.render(spec, later);
        }
        let spinner = spinner("{spinner} {elapsed:>3} {wide_msg}").with_message(message);
        spinner.enable_steady_tick(REDRAW);
        self.run.render(spec, later)
    }

    fn reuse(&self) -> Reuse {
        self.run.reuse()
    }

    fn restart(&mut self) {
        self.run.restart();
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        self.run.distances(one, other)
    }

    fn divergence(&mut self, one: usize, other: usize) -> Result<Option<Divergence>> {
        self.run.divergence(one, other)
    }

    fn op_difference(&mut self, one: usize, other: usize) -> Option<Difference> {
        self.run.op_difference(one, other)
    }
}

/// Counts the frames that `work` reads, if stderr is a terminal.
pub fn count_frames<T>(work: impl FnOnce(Tick) -> T) -> T {
    let spinner = spinner("{spinner} {elapsed:>3} {human_pos} frames read");
    work(&|| spinner.inc(1))
}

/// A line on stderr, shown only if that is a terminal, and cleared when it is dropped.
fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()))
}

/// Where stderr is a log, a sweep writes a line this often at most.
const PAUSE: Duration = Duration::from_secs(5);

/// Shows how far a sweep has come, how long it has left, and each trial that fails. The bar counts
/// the trials, even while it is hidden.
pub struct SweepProgress {
    bar: ProgressBar,
    jobs: usize,
    pace: Mutex<Pace>,
}

/// How many trials this process has run, and their time together.
#[derive(Default)]
struct Pace {
    trials: usize,
    seconds: f64,
    last_line: Option<Instant>,
}

impl SweepProgress {
    pub fn new(dir: &RunDir, jobs: usize) -> Self {
        let bar = spinner("{spinner} {elapsed:>3} {bar:30} {wide_msg}");
        if tracing::enabled!(tracing::Level::INFO) {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        bar.set_length(0);
        bar.enable_steady_tick(REDRAW);
        let progress = Self { bar, jobs, pace: Mutex::default() };
        // After a kill there is no chance to say this.
        progress.say(&format!("if this stops, resume it with `{}`", resume_option(dir)));
        progress
    }

    fn say(&self, line: &str) {
        let line = github::defuse(&printable(line));
        self.bar.suspend(|| output::tell(&format!("{line}\n")));
    }

    /// Says how many trials are done, and once some have been timed, how long the rest will take.
    fn update(&self, pace: &mut Pace) {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        let mut message = format!("{done} of {total} trials done");
        let rounds = total.saturating_sub(done).div_ceil(self.jobs as u64) as f64;
        if let Ok(left) = Duration::try_from_secs_f64(rounds * pace.seconds / pace.trials as f64) {
            message += &format!(", about {} left", HumanDuration(left));
            let is_due = pace.last_line.is_none_or(|it| it.elapsed() > PAUSE);
            if self.bar.is_hidden() && rounds > 0.0 && is_due {
                pace.last_line = Some(Instant::now());
                self.say(&message);
            }
        }
        self.bar.set_message(message);
    }
}

impl Watcher for SweepProgress {
    fn planned(&self, pending: usize, finished: usize) {
        self.bar.inc_length((pending + finished) as u64);
        self.bar.inc(finished as u64);
        self.update(&mut self.pace.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn ended(&self, record: &TrialRecord) {
        if let Some(error) = &record.error {
            self.say(&format!("{}: {}", record.key, error.lines().next().unwrap_or_default()));
        }
        let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
        self.bar.inc(1);
        pace.trials += 1;
        pace.seconds += record.seconds;
        self.update(&mut pace);
    }
}
