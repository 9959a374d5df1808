//! Runs one trial of a sweep and measures it: by a file that it writes, by a scoring command, or by
//! its frames.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::base::{Error, OnFile, Result, base_name, secrets, shown_path};
use crate::exec::{Executor, FileStamp, FinishedTrial, run_scorer, scrub};
use crate::facts::TrialRecord;
use crate::target::{Pattern, Placeholder, Target, words};
use crate::trace::Platform;
use crate::trial::{Metrics, Output, OutputDigest, RunDir, Spec};

/// The largest file of metrics that is read.
const MOST_BYTES: u64 = 64 << 20;

/// What keeps one trial's files apart from another's: `{out}`, `{seed}` or nothing. Safest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    ByFolder,
    BySeed,
    Shared,
}

/// Where a trial's metrics come from: `--metrics`, `--score`, or with neither its frames.
pub struct Measure {
    pub file: Option<Pattern>,
    /// The words of the scoring command, if there is one.
    pub score: Vec<Pattern>,
}

impl Measure {
    pub fn new(file: Option<&str>, score: Option<&str>, target: &Target) -> Result<Self> {
        let score = score.map(words).transpose();
        let score = score.map_err(|cause| Error::Input(format!("`--score`: {cause}")))?;
        let score = score.unwrap_or_default();
        secrets::learn_words(&score, &target.folder);
        let mut score = Pattern::parse_all(&score)?;
        // A scorer must be told where the output is, if that is in the trial's own folder.
        let is_private = target.command().is_none_or(|line| line.has(Placeholder::Out));
        if is_private && !score.is_empty() && !score.iter().any(|it| it.has(Placeholder::Out)) {
            score.push(Pattern::out());
        }
        Ok(Self { file: file.map(Pattern::parse).transpose().map_err(Error::Input)?, score })
    }

    pub fn is_of_frames(&self) -> bool {
        self.file.is_none() && self.score.is_empty()
    }

    /// The least safe ownership among all the paths that are read after a trial.
    pub fn ownership(&self, target: &Target) -> Ownership {
        let of = |patterns: &[Pattern]| {
            let has = |placeholder| patterns.iter().any(|it| it.has(placeholder));
            match (patterns.is_empty() || has(Placeholder::Out), has(Placeholder::Seed)) {
                (true, _) => Ownership::ByFolder,
                (_, true) => Ownership::BySeed,
                _ => Ownership::Shared,
            }
        };
        let paths = target.outputs().iter().chain(&self.file).map(std::slice::from_ref);
        paths.map(of).fold(of(&self.score), Ownership::max)
    }
}

/// The measuring of one trial, whose files are in `folder`.
pub struct Measurement<'a> {
    pub measure: &'a Measure,
    pub target: &'a Target,
    pub spec: &'a Spec,
    pub dir: &'a RunDir,
    pub folder: &'a Path,
    pub gpu: Option<&'a str>,
}

impl Measurement<'_> {
    /// Renders and measures the trial, into `record`. Returns the user's modules that it imported.
    pub fn run(
        &self,
        executor: &mut dyn Executor,
        record: &mut TrialRecord,
    ) -> Result<Vec<PathBuf>> {
        let (started, before) = (Instant::now(), self.file().and_then(stamp_and_bytes));
        let mut finished = executor.render(record.number, self.spec, &[])?;
        record.platform = Some(Platform::of(&finished.trace));
        let measured = finished.check().and_then(|()| {
            record.looks = self.digest_frames(&mut finished)?;
            check_perturbation(&finished)?;
            record.has_output = !self.measure.is_of_frames() && self.is_private();
            self.metrics(before)
        });
        scrub::templates(self.folder);
        store(measured, record, finished.is_refused())?;
        record.seconds = started.elapsed().as_secs_f64();
        Ok(finished.trace.environment.map(|it| it.modules).unwrap_or_default())
    }

    /// Measures again a trial that rendered well, and whose output is still in its folder.
    pub fn retry(&self, record: &mut TrialRecord) -> Result<()> {
        store(self.metrics(None), record, false)
    }

    fn is_private(&self) -> bool {
        self.measure.ownership(self.target) == Ownership::ByFolder
    }

    fn fill(&self, pattern: &Pattern) -> OsString {
        pattern.fill(&self.target.placeholders(self.spec.seed, self.folder))
    }

    fn file(&self) -> Option<PathBuf> {
        Some(self.target.folder.join(self.fill(self.measure.file.as_ref()?)))
    }

    /// Runs the scorer, and reads the file of metrics or else what the scorer printed.
    fn metrics(&self, before: Option<Before>) -> Result<Metrics> {
        let words: Vec<_> = self.measure.score.iter().map(|word| self.fill(word)).collect();
        let score = || run_scorer(self.target, &words, (self.dir, self.folder), self.gpu);
        let printed = (!words.is_empty()).then(score).transpose()?;
        let metrics = match (self.file(), &printed) {
            (Some(file), _) => read_file(&file, before),
            (None, Some(printed)) => read(printed, Metrics::parse_printed),
            (None, None) => Ok(Metrics::default()),
        };
        printed.iter().for_each(|printed| drop(scrub::text_file(printed)));
        metrics
    }

    /// Sums up the frames and lays them out for a scorer. A trial with metrics need have none.
    fn digest_frames(&self, finished: &mut FinishedTrial) -> Result<Option<OutputDigest>> {
        let (has_scorer, command) = (!self.measure.score.is_empty(), self.target.command());
        // A scorer would take what an earlier trial left there for this one's.
        if has_scorer && !self.is_private() {
            finished.written.iter().try_for_each(|written| written.check_written())?;
        }
        let digest = |input| {
            let (output, frames) = Output::read(input, false, base_name)?;
            if has_scorer && command.is_none_or(|it| !it.has(Placeholder::Out)) {
                output.lay_out(&self.folder.join("out"), command.is_none())?;
            }
            let contents = frames.iter().map(|frame| frame.0.content);
            OutputDigest::of(&output, contents, self.folder, self.measure.is_of_frames())
        };
        match finished.frames().and_then(|input| input.map(digest).transpose()) {
            Err(error) if !self.measure.is_of_frames() => {
                tracing::debug!(%error, "no frames");
                Ok(None)
            }
            digest => digest,
        }
    }
}

/// Puts metrics or a failure into `record`. Only what would stop every trial is an error.
fn store(measured: Result<Metrics>, record: &mut TrialRecord, is_refused: bool) -> Result<()> {
    match measured {
        Ok(metrics) => (record.metrics, record.error) = (metrics, None),
        Err(error) if is_refused || matches!(error, Error::Interrupted(_)) => return Err(error),
        Err(error) => record.error = Some(error.to_string()),
    }
    Ok(())
}

/// Fails if the draws to vary were not made, since their source would seem to have no effect.
fn check_perturbation(finished: &FinishedTrial) -> Result<()> {
    let Some(change) = &finished.spec.perturbation else { return Ok(()) };
    let mut made = change.sources.iter().filter_map(|&key| finished.trace.source(key));
    let cause = "it did not make the draws that were to be varied";
    if made.any(|source| source.altered) { Ok(()) } else { Err(Error::Renderer(cause.into())) }
}

/// A file of metrics as an earlier trial left it: its stamp, and its bytes.
type Before = (FileStamp, Vec<u8>);

fn stamp_and_bytes(file: PathBuf) -> Option<Before> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_BYTES);
    let bytes = is_small.then(|| fs::read(&file).ok()).flatten().unwrap_or_default();
    Some((FileStamp::of(&file).ok()?, bytes))
}

/// Reads the metrics that this trial wrote to `file`, or added to it.
fn read_file(file: &Path, before: Option<Before>) -> Result<Metrics> {
    let name = shown_path(file);
    match (FileStamp::of(file), before) {
        (Err(_), _) if !fs::exists(file).unwrap_or(true) => {
            Err(Error::Renderer(format!("it ended without writing {name}")))
        }
        (Ok(now), Some((stamp, _))) if now == stamp => {
            Err(Error::Renderer(format!("{name} is stale: this trial did not write it")))
        }
        (_, Some((_, earlier))) => read(file, |bytes| Metrics::parse_after(&earlier, bytes)),
        (_, None) => read(file, Metrics::parse),
    }
}

fn read(file: &Path, parse: impl Fn(&[u8]) -> Result<Metrics, String>) -> Result<Metrics> {
    let mut bytes = Vec::new();
    let opened = File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let parsed = match opened.on_file("read", file)? as u64 {
        ..=MOST_BYTES => parse(&bytes),
        _ => Err(format!("it is over {} MiB", MOST_BYTES >> 20)),
    };
    parsed.on_file("read metrics from", file)
}
