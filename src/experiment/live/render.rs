//! Makes one render in one slot, and reads its frames.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::exec::{
    Executor, FinishedTrial, JOB_FILE, Originals, SCRATCH_FOLDER, models_of_job, scrub,
};
use crate::experiment::input_file::digest;
use crate::frames::Label;
use crate::trial::{EncodedVideo, Output, Reuse, Reused, Spec, Trial};

/// A finished render that has yet to take its place among the others.
#[derive(Serialize, Deserialize)]
pub struct Rendered {
    pub trial: Trial,
    /// The stored spec has its secrets hidden, so this is what tells it from another.
    spec_digest: String,
    /// How often the renderer was loaded for it.
    pub loads: usize,
    pub began: SystemTime,
    pub ended: SystemTime,
    /// The model of the GPUs that it may have run on.
    pub gpu: Option<String>,
    /// Whether others ran at the same time.
    #[serde(default)]
    pub had_company: bool,
    /// Whether it is from before the run was resumed.
    #[serde(skip)]
    pub is_resumed: bool,
}

impl Rendered {
    pub fn is_of(&self, spec: &Spec) -> bool {
        self.spec_digest == digest_of(spec)
    }
}

fn digest_of(spec: &Spec) -> String {
    digest(&format!("{spec:?}"))
}

/// What all the slots of a run have in common.
pub struct Shared {
    /// Whether the target is a job that may train for hours, and all of whose tensors count.
    pub is_long_job: bool,
    /// When the run began, before any time that it was resumed.
    pub began: SystemTime,
    pub originals: Mutex<Originals>,
}

/// An executor, and what is known of the place where it renders.
pub struct Slot<'a> {
    pub executor: Box<dyn Executor + 'a>,
    /// The model of its GPUs, unless a launcher chooses those.
    gpu: Option<String>,
    /// How often the executor has loaded the renderer.
    loads: usize,
}

impl<'a> Slot<'a> {
    pub fn new(executor: Box<dyn Executor + 'a>, gpu: Option<String>) -> Self {
        Self { executor, gpu, loads: 0 }
    }

    /// Renders `spec` as trial `number`. `later` are likely to be asked of this slot next.
    pub fn render(
        &mut self,
        shared: &Shared,
        number: usize,
        spec: &Spec,
        later: &[Spec],
    ) -> Result<Rendered> {
        let is_attached = self.executor.reuse() == Reuse::Attached;
        let finished = self.executor.render(number, spec, later)?;
        let ended = SystemTime::now();
        shared.originals.lock().unwrap_or_else(PoisonError::into_inner).note(&finished);
        scrub::templates(&finished.folder);
        if !spec.hidden_files.is_empty() {
            // It may hold a whole new cache. What cannot be removed goes with the run directory.
            let _ = std::fs::remove_dir_all(finished.folder.join(SCRATCH_FOLDER));
        }
        let loads = finished.turn.load - std::mem::replace(&mut self.loads, finished.turn.load);
        // A launcher's job may have waited in a queue.
        let job_began = finished.folder.join(JOB_FILE).metadata().and_then(|file| file.modified());
        let began = job_began.unwrap_or(finished.started);
        let is_on_cpu = finished.target.device.as_ref().is_some_and(|device| device.is_cpu());
        let gpu = models_of_job(&finished.folder).or(self.gpu.clone()).filter(|_| !is_on_cpu);
        let trial = read(finished, shared, number, is_attached)?;
        let spec_digest = digest_of(spec);
        Ok(Rendered {
            trial,
            spec_digest,
            loads,
            began,
            ended,
            gpu,
            had_company: false,
            is_resumed: false,
        })
    }
}

/// The evidence of a render, or its error if that ends the probe.
fn read(
    mut finished: FinishedTrial,
    shared: &Shared,
    number: usize,
    is_attached: bool,
) -> Result<Trial> {
    let has_hidden_files = !finished.spec.hidden_files.is_empty();
    let own_failure = finished.failure_of_a_later_call().filter(|_| finished.is_ordinary());
    let input = match finished.check() {
        _ if own_failure.is_some() && !is_attached => None,
        // A render that lacks an input is judged by its events alone, however it ends.
        Ok(()) | Err(Error::Renderer(_)) if has_hidden_files => None,
        Ok(()) => finished.frames()?,
        Err(Error::Renderer(_)) if finished.may_fail() && finished.is_error_exit() => None,
        Err(error) => return Err(error),
    };
    let FinishedTrial { spec, written, folder, trace, started, .. } = finished;
    let FinishedTrial { took, later_failure, determinism_errors, turn, .. } = finished;
    let later_failure = later_failure.or(own_failure);
    let name_of =
        |file: &Path| written.as_ref().map_or("the result".to_owned(), |files| files.name_of(file));
    let read = input.map(|input| Output::read(input, shared.is_long_job, name_of));
    let (output, found) = read.transpose()?.unzip();
    let (frames, labels): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();

    let earlier_renders = if number == 1 { started..started } else { shared.began..started };
    let files = Reused::of(&trace, &frames, earlier_renders);
    let encoded = EncodedVideo::find(&trace, &frames, &labels);
    let seconds = took.as_secs_f64();
    let trial = Trial { number, spec, frames, seconds, ..Trial::default() }.with_trace(trace);
    let mut trial = Trial { files, encoded, later_failure, determinism_errors, turn, ..trial };
    if written.is_some() && trial.spec.concurrent_seeds.is_empty() {
        let named = |label: Label| Label { file: name_of(Path::new(&*label.file)).into(), ..label };
        trial.labels = labels.into_iter().map(named).collect();
    }
    if let Some(mut output) = output {
        trial.undecoded = std::mem::take(&mut output.undecoded);
        if trial.spec.kept {
            output.save(&folder)?;
        } else {
            output.discard(&folder);
        }
    }
    Ok(trial)
}
