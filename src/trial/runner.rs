//! Runs the trials of one probe, one at a time, each in a fresh process.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::head_start::{group_size, has_plain_seeds};
use super::output::Output;
use super::run_dir::RunDir;
use super::stage::{Stage, Started};
use super::{Claim, Performance, Pick, Reused, Spec, Trial, pairing};
use crate::error::{Error, OnFile, Result};
use crate::frames::{Difference, Distance, FrameHash, FrameSet, Input, Label};
use crate::probe::Target;
use crate::trace::Divergence;

const FIRST_LIMIT: Duration = Duration::from_secs(3600);

/// A repeat starts this long after the trial that it repeats ended, or a seed that is taken from
/// the clock in whole seconds could repeat too.
pub const CLOCK_TICK: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    stage: Stage<'a>,
    is_for_flags: bool,
    began: Option<SystemTime>,
    first_took: Option<Duration>,
    ended: HashMap<Spec, Instant>,
    /// By the number of the trial.
    outputs: HashMap<usize, Output>,
    /// Those of the first trial, which every other trial's are paired with.
    first_frames: Vec<(Label, FrameHash)>,
    /// Those that wait for their turn.
    early: VecDeque<Started<'a>>,
    /// Which of the trials to come may have a head start.
    may_be_early: fn(&Spec) -> bool,
    _claim: Claim,
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.early.drain(..).for_each(Started::call_off);
    }
}

impl<'a> Runner<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir) -> Result<Self> {
        Ok(Self {
            stage: Stage::new(target, dir)?,
            is_for_flags: false,
            began: None,
            first_took: None,
            ended: HashMap::new(),
            outputs: HashMap::new(),
            first_frames: Vec::new(),
            early: VecDeque::new(),
            may_be_early: |_| true,
            _claim: Claim::take(&[target], None, dir)?,
        })
    }

    /// For a job that may train for hours, and all of whose tensors count.
    pub fn for_flags(mut self) -> Self {
        self.is_for_flags = true;
        self
    }

    /// `later` are likely to be asked for next, in that order.
    pub fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        let number = self.ended.len() + 1;
        let folder = self.stage.dir().trial(number);
        let mut performance = self.perform(number, &spec, later)?;
        self.first_took.get_or_insert(performance.took);
        self.ended.insert(spec.clone(), Instant::now());

        let input = match performance.ending() {
            Ok(()) => performance.frames()?,
            Err(Error::Renderer(_)) if spec.may_fail && performance.is_error_exit() => None,
            Err(error) => return Err(error),
        };
        let harvest = performance.harvest;
        let name_of =
            |file: &Path| harvest.as_ref().map_or("the result".to_owned(), |it| it.name_of(file));
        let read = input.map(|input| Output::read_naming(input, self.is_for_flags, name_of));
        let (mut output, found) = read.transpose()?.unzip();
        let (frames, labels): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        let (started, seconds) = (performance.started, performance.took.as_secs_f64());
        let mut trial = Trial::new(number, spec.clone(), performance.trace, frames, seconds);
        if !spec.describes_itself() {
            trial.trace.draws = Vec::new();
        }
        trial.files =
            Reused::of(&trial.trace, &trial.frames, self.began.unwrap_or(started)..started);
        if harvest.is_some() {
            let named = |it: Label| Label { file: name_of(Path::new(&*it.file)).into(), ..it };
            trial.labels = labels.into_iter().map(named).collect();
            trial.places = self.pair_with_first(&trial);
        }
        if let Some(output) = &mut output {
            output.places.clone_from(&trial.places);
            trial.undecoded = std::mem::take(&mut output.undecoded);
        }
        trial.caveat =
            self.stage.has_true_clock.then_some("another date, at which the renderer fails");
        trial.objections = performance.objections;
        match output {
            Some(output) if spec.kept => {
                output.save(&folder)?;
                self.outputs.insert(number, output);
            }
            Some(output) => output.discard(&folder),
            None => {}
        }
        Ok(trial)
    }

    fn pair_with_first(&mut self, trial: &Trial) -> Option<Vec<usize>> {
        let own: Vec<_> =
            trial.labels.iter().zip(trial.frames.iter().map(|it| it.content)).collect();
        if self.first_frames.is_empty() {
            self.first_frames =
                own.iter().map(|&(label, content)| (label.clone(), content)).collect();
        }
        pairing::places(&Vec::from_iter(self.first_frames.iter().map(|it| (&it.0, it.1))), &own)
    }

    /// A render that fails after a head start is made again without one, since the wait or the
    /// others that wait may be the cause.
    fn perform(&mut self, number: usize, spec: &Spec, later: &[Spec]) -> Result<Performance<'a>> {
        if self.early.front().is_some_and(|next| next.spec != *spec) {
            self.early.drain(..).for_each(Started::call_off);
        }
        let started = match self.early.pop_front() {
            Some(started) => started,
            None => self.start_group(number, spec, later)?,
        };
        self.let_clock_tick(spec);
        let (was_early, limit) = (started.is_early(), self.limit_for(spec));
        let mut performance = self.stage.finish(started, limit)?;
        self.began.get_or_insert(performance.started);
        // A signed request or a licence may need the true date.
        if performance.has_failed() && performance.trace.reads_time {
            self.stage.has_true_clock = true;
            self.early.drain(..).for_each(Started::call_off);
            performance = self.perform_again(number, spec, limit)?;
        }
        if was_early && performance.has_failed() && !performance.is_refused() {
            self.allow_early(|_| false);
            let again = self.perform_again(number, spec, limit)?;
            if !again.has_failed() {
                tracing::warn!("{spec} failed after a head start, and then ran without one");
            }
            return Ok(again);
        }
        if was_early && !has_plain_seeds(&performance.trace, spec.seed) {
            self.allow_early(|spec| spec.repeat == 0);
        }
        Ok(performance)
    }

    fn perform_again(
        &self,
        number: usize,
        spec: &Spec,
        limit: Option<Duration>,
    ) -> Result<Performance<'a>> {
        let folder = self.stage.dir().trial(number);
        fs::remove_dir_all(&folder).on_file("remove", &folder)?;
        self.stage.perform(spec, &folder, limit, None)
    }

    fn allow_early(&mut self, may_be_early: fn(&Spec) -> bool) {
        self.may_be_early = may_be_early;
        let kept = self.early.iter().take_while(|trial| may_be_early(&trial.spec)).count();
        self.early.drain(kept..).for_each(Started::call_off);
    }

    /// Starts `spec`, and with it as many of `later` as may have a head start. None renders until
    /// all have done their imports: on a busy machine, threads may take turns and hide their race.
    fn start_group(&mut self, number: usize, spec: &Spec, later: &[Spec]) -> Result<Started<'a>> {
        let (dir, limit) = (self.stage.dir(), self.limit_for(spec));
        let allowed = later.iter().take_while(|spec| (self.may_be_early)(spec)).count();
        let later = &later[..allowed.min(group_size(self.stage.target()) - 1)];
        self.let_clock_tick(spec);
        let mut first = self.stage.start(spec, &dir.trial(number), None, !later.is_empty())?;
        if first.will_wait() {
            for (spec, number) in later.iter().zip(number + 1..) {
                self.early.push_back(self.stage.start(spec, &dir.trial(number), None, true)?);
            }
            self.early.iter_mut().chain([&mut first]).for_each(|trial| trial.let_import(limit));
        }
        Ok(first)
    }

    fn let_clock_tick(&self, spec: &Spec) {
        if let Some(original) = self.ended.get(&spec.repeated(0)) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(original.elapsed()));
        }
    }

    fn limit_for(&self, spec: &Spec) -> Option<Duration> {
        // The first render says nothing about the time that picking values or hashing ops takes,
        // or about the wait in a cluster's queue.
        let picks = spec.held.iter().chain(&spec.perturbation).any(|it| it.pick != Pick::Any);
        let slack = if picks { FIRST_LIMIT } else { Duration::from_secs(60) };
        let target = self.stage.target();
        let has_default = !self.is_for_flags && spec.ops.is_none() && target.launcher.is_none();
        let default = self.first_took.map_or(FIRST_LIMIT, |took| took * 10 + slack);
        target.timeout.or(has_default.then_some(default))
    }

    pub fn distances(&self, one: usize, other: usize) -> Result<Vec<Distance>> {
        match (self.outputs.get(&one), self.outputs.get(&other)) {
            (Some(one), Some(other)) => one.distances(other),
            (one, other) => Ok(vec![Distance::UNRELATED; one.or(other).map_or(0, Output::len)]),
        }
    }

    pub fn divergence(&self, one: usize, other: usize) -> Result<Option<Divergence>> {
        let [one, other] = [one, other].map(|number| self.stage.dir().trial(number).join("ops"));
        Divergence::between(&one, &other).on_file("read", &one)
    }

    /// The worst among the outputs of the op that two trials kept. None if they are equal, or if
    /// they are of a type that cannot be saved.
    pub fn op_difference(&self, one: usize, other: usize) -> Option<Difference> {
        let [one, other] = [one, other].map(|number| {
            let input =
                Input::open(&[self.stage.dir().trial(number).join("op.safetensors")]).ok()?;
            Some(Output::read(input, true).ok()?.0)
        });
        let (one, other) = one.zip(other)?;
        let each = |_, a: &_, b: &_| Ok(Difference::between(a, b));
        let all = one.map_pairs(&other, &FrameSet::all(one.len()), each).ok()?;
        let real = all.into_iter().flatten().filter(|it| !it.is_within(0.0));
        real.max_by(|a, b| a.largest.total_cmp(&b.largest))
    }
}
