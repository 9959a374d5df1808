//! Gets evidence by rendering: asks an executor for each trial, and reads its frames.
//!
//! A render may have been made before it is asked for: by an earlier run that is now resumed, or beside
//! another. Experiments ask for their trials in a fixed order, so its number and its spec identify it.

mod inputs;
mod journal;
mod outputs;
mod render;
mod shared_files;
mod together;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::{Instant, SystemTime};

pub use self::inputs::Inputs;
pub use self::journal::Journal;
use self::outputs::Outputs;
use self::render::{Rendered, Shared, Slot};
use self::shared_files::SharedFiles;
use super::evidence::EvidenceSource;
use super::slots::Slots;
use crate::base::{Error, OnFile, Result, Seed, bail, base_name, counted};
use crate::exec::{CLOCK_TICK, ExecOptions, Gpus, Originals, OutputLock, executor_for};
use crate::frames::{Difference, Distance, FrameHash, FrameSet, Input};
use crate::protocol::Environment;
use crate::target::{Target, has_gpu};
use crate::trace::{Divergence, Origin};
use crate::trial::{FirstEncodings, FrameOrder, Output, Reuse, RunDir, Spec, Subject, Trial};

/// What a run may use.
#[derive(Clone, Copy, Default)]
pub struct Means<'a> {
    /// Without one, the run cannot be resumed.
    pub journal: Option<&'a Journal>,
    pub slots: Option<&'a Slots>,
    pub most_renders: Option<usize>,
}

/// The trials of one probe, as they are rendered.
pub struct LiveRun<'a> {
    /// The first makes each render that is made alone.
    slots: Vec<Slot<'a>>,
    target: &'a Target,
    dir: &'a RunDir,
    journal: Option<&'a Journal>,
    /// How many more renders it may make.
    renders_left: usize,
    /// How many trials it has given, and how many loads those took.
    count: usize,
    loads: usize,
    /// The renders that have been made and not yet asked for, by their numbers.
    ready: BTreeMap<usize, Rendered>,
    /// The spec and the frames of each side's first trial, if that is from before the run was resumed.
    resumed: Vec<(Spec, Vec<FrameHash>)>,
    /// The renders that failed beside another, and have not been asked for.
    failed: BTreeMap<usize, (Spec, Error)>,
    /// The number of the trial that may follow in the first slot's process.
    next_in_process: Option<usize>,
    /// When the latest render ended that the first slot did not make itself.
    others_ended: Option<Instant>,
    /// The frames of each render that was made beside others, unwatched and with no twin among them.
    unwatched_together: HashMap<Spec, (usize, Vec<FrameHash>)>,
    /// The frames of each of the other renders, and whether a repeat has differed from those.
    undisturbed: HashMap<Spec, Vec<FrameHash>>,
    varies_undisturbed: bool,
    /// The number of the first trial that had a GPU, and the model of that.
    first_gpu: Option<(usize, String)>,
    outputs: Outputs<'a>,
    frame_order: FrameOrder,
    encodings: FirstEncodings,
    /// Its originals are dropped after the slots have ended their processes, and before the lock.
    shared: Shared,
    _lock: OutputLock,
}

impl<'a> LiveRun<'a> {
    pub fn new(
        target: &'a Target,
        dir: &'a RunDir,
        options: ExecOptions<'a>,
        means: Means<'a>,
    ) -> Result<Self> {
        let finished = means.journal.map(|journal| journal.finished(&target.trust));
        let finished = finished.transpose()?.unwrap_or_default();
        let targets = Vec::from_iter([target].into_iter().chain(options.sides));
        let slots = slots_for(&targets, dir, options, means.slots)?;
        let _lock = OutputLock::take(&targets, None, dir)?;
        let originals = Mutex::new(Originals::keep(&targets, None, dir)?);
        let began = means.journal.map_or_else(SystemTime::now, |journal| journal.began);
        let mut run = Self {
            slots,
            target,
            dir,
            journal: means.journal,
            renders_left: means.most_renders.unwrap_or(usize::MAX),
            count: 0,
            loads: 0,
            others_ended: (!finished.is_empty()).then(Instant::now),
            ready: BTreeMap::new(),
            resumed: Vec::new(),
            failed: BTreeMap::new(),
            next_in_process: None,
            unwatched_together: HashMap::new(),
            undisturbed: HashMap::new(),
            varies_undisturbed: false,
            first_gpu: None,
            outputs: Outputs::new(dir),
            frame_order: FrameOrder::default(),
            encodings: FirstEncodings::default(),
            shared: Shared { is_long_job: options.is_long_job, began, originals },
            _lock,
        };
        for (number, mut rendered) in finished {
            rendered.is_resumed = true;
            if rendered.had_company {
                run.accept(rendered)?;
            } else {
                run.ready.insert(number, rendered);
            }
        }
        run.give_up_a_lone_survey()?;
        Ok(run)
    }

    /// A warm check compares a second call with a first. If the survey's process was lost before its
    /// second call, another must make both.
    fn give_up_a_lone_survey(&mut self) -> Result<()> {
        let trials = || self.ready.values().map(|rendered| &rendered.trial);
        if self.reuse() != Reuse::Warm || trials().any(|trial| trial.spec.is_at_low_ends()) {
            return Ok(());
        }
        let is_survey =
            |trial: &&Trial| trial.spec.ends.is_some_and(|ends| ends.only_while_loading);
        let surveys = Vec::from_iter(trials().filter(is_survey).map(|trial| trial.number));
        surveys.into_iter().try_for_each(|number| self.give_up(number))
    }

    /// How many renders have been made and not yet asked for.
    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    /// How many renders it will make now if it is asked for `spec`, and in how many slots.
    pub fn forecast(&self, spec: &Spec, later: &[Spec]) -> (usize, usize) {
        if self.is_ready(spec) || self.renders_left == 0 {
            return (0, 0);
        }
        let lanes = self.lanes(spec, later);
        (lanes.iter().map(Vec::len).sum(), lanes.len())
    }

    pub fn renders_left(&self) -> usize {
        self.renders_left
    }

    fn is_ready(&self, spec: &Spec) -> bool {
        let Some(rendered) = self.ready.get(&(self.count + 1)) else { return false };
        rendered.is_of(spec)
    }

    /// Those of `later` that may be begun before they are asked for.
    fn ahead<'s>(&self, later: &'s [Spec]) -> &'s [Spec] {
        let next_taken = self.ready.range(self.count + 2..).next().map(|(&number, _)| number);
        let room = next_taken.map_or(usize::MAX, |number| number - self.count - 2);
        &later[..later.len().min(room).min(self.renders_left.saturating_sub(1))]
    }

    fn lanes<'s>(&self, spec: &'s Spec, later: &'s [Spec]) -> Vec<together::Lane<'s>> {
        let specs = [spec].into_iter().chain(self.ahead(later));
        let mut lanes = together::lanes(specs, self.count + 1, self.slots.len(), self.reuse());
        if let [only] = &mut lanes[..] {
            only.truncate(1);
        }
        lanes
    }

    /// Makes the next trial, and perhaps some of `later` beside it.
    fn make(&mut self, spec: &Spec, later: &[Spec]) -> Result<()> {
        let number = self.count + 1;
        if let Some((failed, error)) = self.failed.remove(&number) {
            if failed == *spec {
                return Err(error);
            }
            self.give_up_from(number)?;
        } else if self.ready.contains_key(&number) {
            self.give_up_from(number)?;
        }
        self.require_a_render_left()?;
        if self.next_in_process != Some(number) {
            self.slots[0].executor.restart();
        }
        if let Some(ended) = self.others_ended.filter(|_| spec.repeat > 0) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(ended.elapsed()));
        }
        let lanes = self.lanes(spec, later);
        if lanes.len() > 1 {
            return self.make_together(&lanes);
        }
        let later = if self.slots.len() == 1 { self.ahead(later) } else { &[] };
        self.renders_left -= 1;
        let rendered = self.slots[0].render(&self.shared, number, spec, later)?;
        self.next_in_process = Some(number + 1);
        self.journal.map_or(Ok(()), |journal| journal.add(&rendered))?;
        self.ready.insert(number, rendered);
        Ok(())
    }

    fn make_together(&mut self, lanes: &[together::Lane]) -> Result<()> {
        let files = SharedFiles::watch(&self.target.folder, self.dir);
        let results = together::render(&mut self.slots, lanes, &self.shared, &files, self.journal);
        self.renders_left -= results.len();
        self.others_ended = Some(Instant::now());
        // The last lane's process is the one that later calls belong in.
        self.slots.swap(0, lanes.len() - 1);
        self.slots[1..].iter_mut().for_each(|slot| slot.executor.restart());
        self.next_in_process = results.last().map(|(number, _)| number + 1);

        if let Some(cause) = together::clash(&results, &files, self.target.launcher.is_none()) {
            tracing::warn!("{cause}, so they are made again, and take turns");
            self.slots.truncate(1);
            return results.into_iter().try_for_each(|(number, _)| self.give_up(number));
        }
        let specs = BTreeMap::from_iter(lanes.iter().flatten().copied());
        for (number, result) in results {
            match result {
                Ok(rendered) => self.accept(rendered)?,
                Err(error) => drop(self.failed.insert(number, (specs[&number].clone(), error))),
            }
        }
        Ok(())
    }

    /// Keeps a render that was made beside others, unless the clock makes it no true repeat.
    fn accept(&mut self, rendered: Rendered) -> Result<()> {
        let (trial, number) = (&rendered.trial, rendered.trial.number);
        let (original, contents) = (trial.spec.original(), trial.sorted_contents());
        match self.unwatched_together.remove(&original) {
            // Two that agree vouch for each other. Others are of a run that was killed before it could tell.
            Some((twin, other)) if other != contents && self.ready.contains_key(&twin) => {
                return self.give_up(twin).and_then(|()| self.give_up(number));
            }
            None if !trial.trace.is_complete() => {
                self.unwatched_together.insert(original, (number, contents));
            }
            _ => {}
        }
        if self.ready.values().any(|earlier| together::may_share_a_second(&rendered, earlier)) {
            tracing::warn!(
                "render {number} may have read the same time as another, so it is made again"
            );
            return self.give_up(number);
        }
        let journal = self.journal.filter(|_| !rendered.is_resumed);
        journal.map_or(Ok(()), |journal| journal.add(&rendered))?;
        self.ready.insert(number, rendered);
        Ok(())
    }

    /// Before a pass that rests on resumed renders, repeats the first of them if an input may have
    /// changed unseen since then.
    pub fn confirm_resumed(&mut self) -> Result<()> {
        let is_unsure = self.journal.is_some_and(Journal::may_miss_a_change);
        for (spec, contents) in std::mem::take(&mut self.resumed).into_iter().filter(|_| is_unsure)
        {
            let number = self.count + 1;
            self.give_up_from(number)?;
            self.require_a_render_left()?;
            self.renders_left -= 1;
            self.slots[0].executor.restart();
            let mut again = self.slots[0].render(&self.shared, number, &spec, &[])?;
            self.encodings.settle(&mut again.trial);
            self.give_up(number)?;
            if again.trial.sorted_contents() != contents {
                bail!(
                    "seed {} no longer gives the frames that it gave before the run was resumed, so an \
                     input has changed unseen; undo that, or give `--run-dir` a new folder",
                    spec.seed
                );
            }
        }
        Ok(())
    }

    fn require_a_render_left(&self) -> Result<()> {
        if self.renders_left > 0 {
            return Ok(());
        }
        let renders = counted(self.count, "render");
        Err(Error::Bound(format!("{renders} were all that `--max-renders` allows")))
    }

    /// Fails if `trial` repeats a render that others may have disturbed unseen, and differs from it. That
    /// would otherwise pass for a fault of the renderer's, unless the renderer is known to vary by itself.
    fn require_undisturbed(&mut self, trial: &Trial) -> Result<()> {
        if self.varies_undisturbed || trial.trace.sources.iter().any(|source| source.altered) {
            return Ok(());
        }
        let (original, contents) = (trial.spec.original(), trial.sorted_contents());
        match self.unwatched_together.get(&original) {
            Some((number, theirs)) if *theirs != contents => bail!(
                "render {} does not repeat render {number}, which ran beside others and may have \
                 shared a file with them; check it in a new run directory, one render at a time",
                trial.number
            ),
            Some(_) => {}
            None => {
                let first = self.undisturbed.entry(original).or_insert_with(|| contents.clone());
                self.varies_undisturbed = *first != contents;
            }
        }
        Ok(())
    }

    /// Sets aside a render that will not count.
    fn give_up(&mut self, number: usize) -> Result<()> {
        self.ready.remove(&number);
        self.failed.remove(&number);
        self.next_in_process = None;
        let folder = self.dir.trial(number);
        Output::free(&folder);
        if folder.exists() { self.dir.set_aside(number) } else { Ok(()) }
    }

    /// The same for a render and all after it, which were made for another course of the experiment.
    fn give_up_from(&mut self, first: usize) -> Result<()> {
        let made = self.ready.keys().chain(self.failed.keys()).copied();
        let numbers = BTreeSet::from_iter(made.filter(|&number| number > first).chain([first]));
        numbers.into_iter().try_for_each(|number| self.give_up(number))
    }

    /// Fails, and gives the render up, if it had another model of GPU than the first.
    fn require_same_gpu(&mut self, rendered: &Rendered) -> Result<()> {
        let Rendered { trial: Trial { number, trace, .. }, gpu, .. } = rendered;
        let is_on_cpu = trace
            .environment
            .as_ref()
            .is_some_and(|found| found.torch.is_some() && found.device == "cpu");
        let Some(model) = gpu.as_ref().filter(|_| !is_on_cpu) else { return Ok(()) };
        let (first, usual) = self.first_gpu.get_or_insert((*number, model.clone())).clone();
        if *model != usual {
            self.give_up(*number)?;
            bail!(
                "render {number} ran on {model} and render {first} on {usual}, and two models of GPU \
                 give other frames; resume on {usual}, or have the launcher ask for that model"
            );
        }
        Ok(())
    }
}

/// An executor for each of `slots`, or for the first alone if the renders must take turns.
fn slots_for<'a>(
    targets: &[&'a Target],
    dir: &'a RunDir,
    options: ExecOptions<'a>,
    slots: Option<&'a Slots>,
) -> Result<Vec<Slot<'a>>> {
    let mut gpus = slots.map_or(vec![None], |slots| slots.gpus().collect());
    if gpus.len() > 1 && !targets.iter().all(|target| target.can_render_at_once()) {
        tracing::warn!(
            "these renders share a server, a process or an output outside {{out}}, so they take turns"
        );
        gpus.truncate(1);
    }
    let has_own_gpu =
        slots.is_some() && targets[0].launcher.is_none() && (gpus[0].is_some() || has_gpu());
    let machine = if has_own_gpu { Gpus::here() } else { Gpus::default() };
    let slot = |gpu| {
        let executor = executor_for(targets[0], dir, ExecOptions { gpu, ..options })?;
        Ok(Slot::new(executor, machine.models_for(gpu)))
    };
    gpus.into_iter().map(slot).collect()
}

impl EvidenceSource for LiveRun<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        let mut rendered = loop {
            if self.is_ready(&spec)
                && let Some(rendered) = self.ready.remove(&(self.count + 1))
            {
                break rendered;
            }
            self.make(&spec, later)?;
        };
        self.require_same_gpu(&rendered)?;
        self.encodings.settle(&mut rendered.trial);
        self.require_undisturbed(&rendered.trial)?;
        let is_first = self.resumed.iter().all(|(first, _)| first.side != spec.side);
        if rendered.is_resumed && is_first && !rendered.trial.is_blank() {
            let spec = Spec { keeps_noise: false, ..spec.clone() };
            self.resumed.push((spec, rendered.trial.sorted_contents()));
        }
        self.count += 1;
        self.loads += rendered.loads;
        let mut trial = Trial { spec, ..rendered.trial };
        trial.turn.load = self.loads;
        if !trial.labels.is_empty() {
            trial.places = self.frame_order.add(&trial);
        }
        self.outputs.add(&trial).map(|()| trial)
    }

    fn reuse(&self) -> Reuse {
        self.slots[0].executor.reuse()
    }

    fn restart(&mut self) {
        // A render that is ready has had its new process, in which the next may follow.
        self.next_in_process.take_if(|number| *number == self.count + 1);
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        self.outputs.distances(one, other)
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
    let mut run = LiveRun::new(target, &dir, ExecOptions::default(), Means::default())?;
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
