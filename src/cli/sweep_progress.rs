//! Shows on stderr how far a sweep has come.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget};

use super::output;
use super::progress::{REDRAW, spinner};
use crate::base::counted;
use crate::experiment::{Watcher, resume_option};
use crate::facts::TrialRecord;
use crate::trial::RunDir;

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
    /// Whether the sources of randomness, and so the number of trials, are yet to be found.
    awaits_sources: bool,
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
        self.bar.suspend(|| output::say(line));
    }

    /// Says how many trials are done, and once some have been timed, how long the rest will take.
    fn update(&self, pace: &mut Pace) {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        if pace.awaits_sources {
            return self.bar.set_message(format!("{done} trials done, looking for the sources"));
        }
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
    fn forecast(&self, trials: usize, each: usize, most: usize, first: usize) {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner).awaits_sources = true;
        self.say(&format!(
            "this takes {trials} trials, and {each} more for each source of randomness: {} with three \
             sources, and at most {}. The first {first} trials show how many there are",
            trials + 3 * each,
            trials + most * each
        ));
    }

    fn found_sources(&self, sources: usize, trials: usize) {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner).awaits_sources = false;
        self.say(&format!(
            "{} of randomness, so {trials} trials in all",
            counted(sources, "source")
        ));
    }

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
