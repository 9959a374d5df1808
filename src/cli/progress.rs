//! Shows on stderr which question the renders are at and what they suggest, or how many frames are read.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::output;
use crate::base::{Result, counted};
use crate::exec::ExecOptions;
use crate::experiment::{EvidenceSource, LiveRun, Means, resume_option};
use crate::frames::{Difference, Distance, Tick};
use crate::judge::leads;
use crate::report::printable;
use crate::report::progress::{Questions, cheaper_trials, lead_in_words};
use crate::target::Target;
use crate::trace::Divergence;
use crate::trial::{Reuse, RunDir, Spec, Trial};

/// Where stderr is a log, a probe's progress is silent for this long, and then has a line for each render.
const QUIET: Duration = Duration::from_secs(10);

/// How often a spinner or a bar is drawn again.
pub const REDRAW: Duration = Duration::from_millis(100);

/// Says things about one probe while it runs.
#[derive(Clone)]
pub struct Voice {
    name: String,
    started: Instant,
    /// Whether the probe is one of a folder's. Those are many, so only a slow one is heard.
    is_in_folder: bool,
}

impl Voice {
    pub fn new(target: &Target, is_in_folder: bool) -> Self {
        Self { name: target.name(), started: Instant::now(), is_in_folder }
    }

    fn is_slow(&self) -> bool {
        self.started.elapsed() > QUIET
    }

    pub fn say(&self, line: &str) {
        if !self.is_in_folder {
            output::say(line);
        } else if self.is_slow() {
            output::say(&format!("{}: {line}", self.name));
        }
    }
}

/// A [`LiveRun`] that says what it is at.
pub struct Progress<'a> {
    run: LiveRun<'a>,
    target: &'a Target,
    voice: Voice,
    questions: Questions,
    /// How long each trial took.
    seconds: Vec<f64>,
    /// Whether it is an experiment whose end can be foreseen, and which the first render gives leads for.
    is_check: bool,
    /// How to resume the run, until that has been said.
    resuming: Option<String>,
}

impl<'a> Progress<'a> {
    /// For a command that cannot be resumed.
    pub fn new(target: &'a Target, dir: &'a RunDir, options: ExecOptions<'a>) -> Result<Self> {
        Self::with_means(target, dir, options, Means::default(), Voice::new(target, false))
    }

    pub fn with_means(
        target: &'a Target,
        dir: &'a RunDir,
        options: ExecOptions<'a>,
        means: Means<'a>,
        voice: Voice,
    ) -> Result<Self> {
        let tell: Option<fn(&str)> = if voice.is_in_folder { None } else { Some(output::say) };
        let run = LiveRun::new(target, dir, ExecOptions { tell, ..options }, means)?;
        if run.ready() > 0 {
            voice.say(&format!("resuming after {}", counted(run.ready(), "finished render")));
        }
        let resuming = means.journal.filter(|_| !voice.is_in_folder).map(|_| resume_option(dir));
        let (questions, is_check) = (Questions::default(), means.slots.is_some());
        Ok(Self { run, target, voice, questions, seconds: Vec::new(), is_check, resuming })
    }

    pub fn confirm_resumed(&mut self) -> Result<()> {
        self.run.confirm_resumed()
    }

    /// Which renders are about to be made, what for, and about how long is left.
    fn message(&self, spec: &Spec, later: &[Spec], (renders, slots): (usize, usize)) -> String {
        let (name, number) = (&self.voice.name, self.seconds.len() + 1);
        let beside = match renders {
            1 => String::new(),
            _ => format!(" (and {} more beside it)", renders - 1),
        };
        let left =
            self.questions.renders_left(spec, later).min(self.run.renders_left()).div_ceil(slots);
        let usual = self.seconds.iter().sum::<f64>() / self.seconds.len() as f64;
        let time = Duration::try_from_secs_f64(usual * left as f64).ok().filter(|_| self.is_check);
        let time =
            time.map(|time| format!(" About {} left", HumanDuration(time))).unwrap_or_default();
        format!("{name}: render {number}{beside}: {}{time}", self.questions.of(spec))
    }

    /// Shows `message` for as long as the spinner that it returns lasts, or else writes it to the log.
    fn show(&mut self, message: &str) -> Option<ProgressBar> {
        // After a kill there is no chance to say this.
        if let Some(option) = self.resuming.take_if(|_| self.voice.is_slow()) {
            output::say(&format!("if this stops, resume it with `{option}`"));
        }
        // Probes that run at once have threads of their own, and would fight over the line.
        let is_alone = std::thread::current().name() == Some("main");
        if std::io::stderr().is_terminal() && is_alone && !tracing::enabled!(tracing::Level::INFO) {
            let spinner =
                spinner("{spinner} {elapsed:>3} {wide_msg}").with_message(printable(message));
            spinner.enable_steady_tick(REDRAW);
            return Some(spinner);
        }
        if self.voice.is_slow() {
            output::say(message);
        }
        None
    }

    fn tell_of_first(&self, trial: &Trial) {
        for lead in leads(&trial.trace, trial.spec.seed) {
            self.voice.say(&lead_in_words(&lead));
        }
        if let Some(advice) = cheaper_trials(self.target, trial.seconds) {
            self.voice.say(&advice);
        }
    }
}

impl EvidenceSource for Progress<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        let forecast = self.run.forecast(&spec, later);
        let message = (forecast.0 > 0).then(|| self.message(&spec, later, forecast));
        let spinner = message.and_then(|message| self.show(&message));
        let trial = self.run.render(spec, later)?;
        drop(spinner);
        self.questions.learn(&trial);
        self.seconds.push(trial.seconds);
        if self.is_check && trial.number == 1 {
            self.tell_of_first(&trial);
        }
        Ok(trial)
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
pub fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()))
}
