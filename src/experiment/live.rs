//! Gets evidence by rendering: asks an executor for each trial, and reads its frames.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::SystemTime;

use super::evidence::EvidenceSource;
use crate::base::{Error, OnFile, Result, Seed, base_name};
use crate::exec::{
    ExecOptions, Executor, FinishedTrial, Originals, OutputLock, SCRATCH_FOLDER, executor_for,
    scrub,
};
use crate::frames::{Difference, Distance, FrameSet, Input, Label};
use crate::protocol::Environment;
use crate::target::Target;
use crate::trace::{Divergence, Origin};
use crate::trial::{FrameOrder, Output, Reuse, Reused, RunDir, Spec, Subject, Trial};

/// The trials of one probe, as they are rendered.
pub struct LiveRun<'a> {
    executor: Box<dyn Executor + 'a>,
    dir: &'a RunDir,
    /// Whether the target is a job that may train for hours, and all of whose tensors count.
    is_long_job: bool,
    count: usize,
    /// When the first render started.
    began: Option<SystemTime>,
    /// The outputs that were kept, by the number of their trial.
    outputs: HashMap<usize, (Seed, Output)>,
    frame_order: FrameOrder,
    /// It is dropped after the executor has ended its processes, and before the lock.
    originals: Originals,
    _lock: OutputLock,
}

impl<'a> LiveRun<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, options: ExecOptions<'a>) -> Result<Self> {
        let (executor, is_long_job) = (executor_for(target, dir, options)?, options.is_long_job);
        let (count, began, outputs, frame_order) = Default::default();
        let targets = Vec::from_iter([target].into_iter().chain(options.sides));
        let _lock = OutputLock::take(&targets, None, dir)?;
        let originals = Originals::keep(&targets, None, dir)?;
        Ok(Self {
            executor,
            dir,
            is_long_job,
            count,
            began,
            outputs,
            frame_order,
            originals,
            _lock,
        })
    }
}

impl EvidenceSource for LiveRun<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        self.count += 1;
        let is_attached = self.reuse() == Reuse::Attached;
        let mut finished = self.executor.render(self.count, &spec, later)?;
        self.originals.note(&finished);
        scrub::templates(&finished.folder);
        if !spec.hidden_files.is_empty() {
            // It may hold a whole new cache. What cannot be removed goes with the run directory.
            let _ = std::fs::remove_dir_all(finished.folder.join(SCRATCH_FOLDER));
        }
        let own_failure = finished.failure_of_a_later_call().filter(|_| finished.is_ordinary());
        let input = match finished.check() {
            _ if own_failure.is_some() && !is_attached => None,
            // A render that lacks an input is judged by its events alone, however it ends.
            Ok(()) | Err(Error::Renderer(_)) if !spec.hidden_files.is_empty() => None,
            Ok(()) => finished.frames()?,
            Err(Error::Renderer(_)) if finished.may_fail() && finished.is_error_exit() => None,
            Err(error) => return Err(error),
        };
        let FinishedTrial { written, folder, trace, started, .. } = finished;
        let FinishedTrial { took, later_failure, determinism_errors, turn, .. } = finished;
        let later_failure = later_failure.or(own_failure);
        let name_of =
            |file: &Path| written.as_ref().map_or("the result".to_owned(), |it| it.name_of(file));
        let read = input.map(|input| Output::read(input, self.is_long_job, name_of));
        let (mut output, found) = read.transpose()?.unzip();
        let (frames, labels): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();

        let files = Reused::of(&trace, &frames, *self.began.get_or_insert(started)..started);
        let (number, seconds) = (self.count, took.as_secs_f64());
        let trial = Trial { number, spec, frames, seconds, ..Trial::default() }.with_trace(trace);
        let mut trial = Trial { files, later_failure, determinism_errors, turn, ..trial };
        if written.is_some() && trial.spec.concurrent_seeds.is_empty() {
            let named = |it: Label| Label { file: name_of(Path::new(&*it.file)).into(), ..it };
            trial.labels = labels.into_iter().map(named).collect();
            trial.places = self.frame_order.add(&trial);
        }
        if let Some(output) = &mut output {
            output.places.clone_from(&trial.places);
            trial.undecoded = std::mem::take(&mut output.undecoded);
        }
        match output {
            Some(output) if trial.spec.kept => {
                output.save(&folder)?;
                self.outputs.insert(trial.number, (trial.spec.seed, output));
            }
            Some(output) => output.discard(&folder),
            None => {}
        }
        Ok(trial)
    }

    fn reuse(&self) -> Reuse {
        self.executor.reuse()
    }

    fn restart(&mut self) {
        self.executor.restart();
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        match (self.outputs.get(&one), self.outputs.get(&other)) {
            (Some((seed, one)), Some((other_seed, other))) => {
                one.distances(other, [*seed, *other_seed])
            }
            (one, other) => {
                let count = one.or(other).map_or(0, |(_, output)| output.len());
                Ok(vec![Distance::UNRELATED; count])
            }
        }
    }

    fn divergence(&mut self, one: usize, other: usize) -> Result<Option<Divergence>> {
        let [one, other] = [one, other].map(|number| self.dir.trial(number).join("ops"));
        Divergence::between(&one, &other).on_file("read", &one)
    }

    /// None if the outputs are equal, or of a type that cannot be saved.
    fn op_difference(&mut self, one: usize, other: usize) -> Option<Difference> {
        let [one, other] = [one, other].map(|number| {
            let input = Input::open(&[self.dir.trial(number).join("op.safetensors")]).ok()?;
            Some(Output::read(input, true, base_name).ok()?.0)
        });
        let (one, other) = one.zip(other)?;
        let each = |_, a: &_, b: &_| Ok(Difference::between(a, b));
        let all = one.map_pairs(&other, &FrameSet::all(one.len()), each).ok()?;
        let real = all.into_iter().flatten().filter(|it| !it.is_within(0.0));
        real.max_by(|a, b| a.largest.total_cmp(&b.largest))
    }
}

/// The self-test of `doctor`: fails unless the target's one draw can be watched and changed.
pub fn change_a_draw(target: &Target) -> Result<Environment> {
    let dir = RunDir::create(Some(&target.folder.join("run")))?;
    let mut run = LiveRun::new(target, &dir, ExecOptions::default())?;
    let plain = run.render(Spec::plain(Seed::USUAL), &[])?;
    let sources: BTreeSet<_> = plain.trace.noise().map(|source| source.key).collect();
    let is_seen = sources.len() == 1 && plain.trace.gaps.is_empty();
    let changed =
        run.render(plain.spec.perturbed(sources, Subject::Noise(Origin::Seeded), 0), &[])?;
    let is_changed = changed.trace.gaps.is_empty() && !plain.matches(&changed);
    let found = plain.trace.environment.unwrap_or_default();
    if is_seen && is_changed {
        return Ok(found);
    }
    let cause = format!("a test draw on {} could not be watched and changed", found.device);
    Err(Error::Renderer(format!("{cause}; do not trust its verdicts")))
}
