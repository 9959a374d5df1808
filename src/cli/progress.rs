//! Shows on stderr which render is running, or how many frames have been read.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::diff::Tick;
use crate::error::Result;
use crate::experiment::Lab;
use crate::frames::{Difference, Distance};
use crate::report::printable;
use crate::trace::Divergence;
use crate::trial::{Runner, Spec, Trial};

/// Where stderr is a log, a probe is silent for this long, and then writes a line for each render.
const QUIET: Duration = Duration::from_secs(10);

pub struct Progress<'a> {
    runner: Runner<'a>,
    name: String,
    renders: usize,
    started: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(runner: Runner<'a>, name: &str) -> Self {
        Self { runner, name: printable(name), renders: 0, started: Instant::now() }
    }
}

impl Lab for Progress<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        self.renders += 1;
        let message = format!("{}: render {}, {spec}", self.name, self.renders);
        let mut stderr = std::io::stderr();
        // Probes that run at once have threads of their own, and would fight over the line.
        let is_alone = std::thread::current().name() == Some("main");
        if !stderr.is_terminal() || !is_alone || tracing::enabled!(tracing::Level::INFO) {
            if self.started.elapsed() > QUIET {
                let _ = writeln!(stderr, "{message}");
            }
            return self.runner.render(spec, later);
        }
        let spinner = spinner("{spinner} {elapsed:>3} {wide_msg}").with_message(message);
        spinner.enable_steady_tick(Duration::from_millis(100));
        let trial = self.runner.render(spec, later);
        spinner.finish_and_clear();
        trial
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        self.runner.distances(one, other)
    }

    fn divergence(&mut self, one: usize, other: usize) -> Result<Option<Divergence>> {
        self.runner.divergence(one, other)
    }

    fn op_difference(&mut self, one: usize, other: usize) -> Option<Difference> {
        self.runner.op_difference(one, other)
    }
}

/// Where stderr is not a terminal, this shows nothing.
pub fn count_frames<T>(work: impl FnOnce(Tick) -> T) -> T {
    let spinner = spinner("{spinner} {elapsed:>3} {human_pos} frames read");
    let result = work(&|| spinner.inc(1));
    spinner.finish_and_clear();
    result
}

fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
}
