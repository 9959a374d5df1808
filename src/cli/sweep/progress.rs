//! Shows on stderr how far a sweep has come, how long it has left, and each trial that fails.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::report::{github, printable, shown_path};
use crate::sweep::{Record, Watcher};
use crate::trial::RunDir;

/// Where stderr is a log, it gets a line this often at most.
const PAUSE: Duration = Duration::from_secs(5);

pub struct Progress {
    bar: ProgressBar,
    jobs: usize,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    total: usize,
    done: usize,
    /// The trials that this process has run, and their time together.
    timed: usize,
    seconds: f64,
    last_line: Option<Instant>,
}

impl Progress {
    pub fn new(dir: &RunDir, jobs: usize) -> Self {
        let is_live = std::io::stderr().is_terminal() && !tracing::enabled!(tracing::Level::INFO);
        let target =
            if is_live { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {bar:30} {wide_msg}");
        let bar = ProgressBar::with_draw_target(Some(0), target)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if is_live {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        let progress = Self { bar, jobs, tally: Mutex::default() };
        // After a kill there is no chance to say this.
        progress
            .say(&format!("if this stops, resume it with `--run-dir {}`", shown_path(dir.path())));
        progress
    }

    fn say(&self, line: &str) {
        let line = github::defuse(&printable(line));
        self.bar.suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
    }

    fn update(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut tally);
        let mut message = format!("{} of {} trials done", tally.done, tally.total);
        let rounds = (tally.total - tally.done).div_ceil(self.jobs) as f64;
        let Ok(left) = Duration::try_from_secs_f64(rounds * tally.seconds / tally.timed as f64)
        else {
            return self.show(&tally, message);
        };
        message += &format!(", about {} left", HumanDuration(left));
        if self.bar.is_hidden()
            && rounds > 0.0
            && tally.last_line.is_none_or(|it| it.elapsed() > PAUSE)
        {
            tally.last_line = Some(Instant::now());
            self.say(&message);
        }
        self.show(&tally, message);
    }

    fn show(&self, tally: &Tally, message: String) {
        self.bar.set_length(tally.total as u64);
        self.bar.set_position(tally.done as u64);
        self.bar.set_message(message);
    }
}

impl Watcher for Progress {
    fn planned(&self, pending: usize, finished: usize) {
        self.update(|tally| {
            tally.total += pending + finished;
            tally.done += finished;
        });
    }

    fn ended(&self, record: &Record) {
        if let Some(error) = &record.error {
            self.say(&format!("{}: {}", record.key, error.lines().next().unwrap_or_default()));
        }
        self.update(|tally| {
            tally.done += 1;
            tally.timed += 1;
            tally.seconds += record.seconds;
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
