//! Makes a comparison's renders, each once, and decides which process makes each.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::base::{Error, Result, bail};
use crate::experiment::evidence::{Evidence, EvidenceSource, Need};
use crate::facts::{Contrast, Item, Obstacle, Pair, View};
use crate::frames::{Difference, FrameSet};
use crate::trial::{NoiseFiles, Output, Reuse, RunDir, Spec, Trial};

/// Why an experiment ends before its answer.
pub enum Stop {
    Error(Error),
    Obstacle(Obstacle),
    /// It begins again, with a process for each render.
    Afresh,
}

pub type Run<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Process {
    Any,
    New,
}

pub struct Renders<'a> {
    pub source: &'a mut dyn EvidenceSource,
    pub noise: NoiseFiles<'a>,
    pub evidence: Evidence,
    dir: &'a RunDir,
    shares_load: bool,
    /// Whether it was a render that gave the latest error.
    pub has_failed: bool,
    /// Those that are likely to be next, whose processes may start early.
    expected: VecDeque<Spec>,
}

impl<'a> Renders<'a> {
    pub fn new(source: &'a mut dyn EvidenceSource, dir: &'a RunDir, shares_load: bool) -> Self {
        let (evidence, noise) = (Evidence::new(source.reuse()), NoiseFiles::new(dir));
        Self {
            source,
            noise,
            evidence,
            dir,
            shares_load,
            has_failed: false,
            expected: VecDeque::new(),
        }
    }

    pub fn expect(&mut self, specs: impl IntoIterator<Item = Spec>) {
        self.expected =
            specs.into_iter().filter(|spec| self.evidence.known(spec).is_none()).collect();
    }

    pub fn get(&mut self, spec: &Spec) -> Result<Rc<Trial>> {
        self.get_in(Process::Any, spec)
    }

    /// A render that has been made already stands, whichever process made it.
    pub fn get_in(&mut self, process: Process, spec: &Spec) -> Result<Rc<Trial>> {
        if let Some(trial) = self.evidence.shared(spec) {
            return Ok(trial.clone());
        }
        let can_follow = |last: &Rc<Trial>| self.shares_load || last.spec.side == spec.side;
        if process == Process::New || !self.evidence.trials().last().is_none_or(can_follow) {
            self.source.restart();
        }
        if self.expected.pop_front().is_some_and(|next| next != *spec) {
            self.expected.clear();
        }
        let later = self.expected.iter().cloned().collect();
        let supplied =
            self.evidence.supply(self.source, Need::Render(Box::new(spec.clone()), later));
        supplied.inspect_err(|_| self.has_failed = true)?;
        match self.evidence.trials().last() {
            Some(trial) if !trial.frames.is_empty() || spec.may_fail => Ok(trial.clone()),
            _ => bail!(
                "there are no frames to compare with {spec}, and empty outputs are never the same"
            ),
        }
    }

    /// Whether what earlier calls left in its process may have changed the trial, and a new process
    /// would tell.
    pub fn is_later_call(&self, trial: &Trial) -> bool {
        trial.turn.earlier > 0 && self.source.reuse() == Reuse::Warm
    }

    /// Forgets every later call, and makes no more of them.
    pub fn go_fresh(&mut self) -> Stop {
        self.evidence.start_afresh();
        Stop::Afresh
    }

    pub fn output(&self, view: &View) -> Result<Output> {
        let mut output = Output::open(&self.dir.trial(view.trial.number))?;
        output.places = Some(view.places.clone());
        Ok(output)
    }

    pub fn contrast(&self, one: &View, other: &View) -> Result<Contrast> {
        let changed = FrameSet::differing(&one.contents(), &other.contents());
        if changed.is_empty() || one.places.len() != other.places.len() {
            return Ok(Contrast { changed, ..Contrast::default() });
        }
        let measure = |frame, a: &_, b: &_| Ok(Difference::of_numbers(a, b).map(|it| (frame, it)));
        let sizes = self.output(one)?.map_pairs(&self.output(other)?, &changed, measure)?;
        let (measured, sizes): (Vec<_>, Vec<_>) = sizes.into_iter().flatten().unzip();
        Ok(Contrast {
            changed,
            measured: measured.into_iter().collect(),
            worst: Difference::worst(sizes),
        })
    }

    pub fn pair(&self, reference: View, other: View, item: Option<Item>) -> Result<Pair> {
        let contrast = self.contrast(&reference, &other)?;
        Ok(Pair { reference, other, item, contrast, cause: None })
    }
}
