//! Runs one trial of a sweep and measures it: by a file that it writes, by a scoring command, or by
//! its frames.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::metrics::Metrics;
use super::{Job, Looks, Record};
use crate::error::{Error, OnFile, Result};
use crate::probe::{Pattern, Placeholder, Target, words};
use crate::report::{Platform, shown_path};
use crate::trial::{Output, Performance, Stage, Stamp};

const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    ByFolder,
    BySeed,
    Shared,
}

pub struct Measure {
    pub(super) file: Option<Pattern>,
    /// A command's words, or none.
    score: Vec<Pattern>,
}

impl Measure {
    pub fn new(file: Option<&str>, score: Option<&str>, target: &Target) -> Result<Self> {
        let parse = |text: &str| Pattern::parse(text).map_err(Error::Input);
        let score =
            score.map(|text| words(text).map_err(|it| Error::Input(format!("`--score`: {it}"))));
        let score = score.transpose()?.unwrap_or_default();
        let mut score = score.iter().map(|word| parse(word)).collect::<Result<Vec<_>>>()?;
        // Otherwise it could not know where the output is.
        let is_private = target.command().is_none_or(|line| line.has(Placeholder::Out));
        if is_private && !score.is_empty() && !score.iter().any(|it| it.has(Placeholder::Out)) {
            score.push(parse("{out}")?);
        }
        Ok(Self { file: file.map(parse).transpose()?, score })
    }

    pub fn is_of_frames(&self) -> bool {
        self.file.is_none() && self.score.is_empty()
    }

    pub(super) fn identity(&self) -> String {
        let patterns = self.file.iter().chain(&self.score);
        Vec::from_iter(patterns.map(Pattern::to_string)).join("\0")
    }

    pub(super) fn score_text(&self) -> String {
        Vec::from_iter(self.score.iter().map(Pattern::to_string)).join(" ")
    }

    /// How what is read after a trial is told from what another trial wrote.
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

    /// With the user's modules that it imported. Only what would stop every trial is an error.
    pub(super) fn run(
        &self,
        stage: &Stage,
        job: &Job,
        number: usize,
        gpu: Option<&str>,
    ) -> Result<(Record, Vec<PathBuf>)> {
        let (folder, started) = (stage.dir().trial(number), Instant::now());
        let before = self.path(stage, job, &folder).and_then(|file| Before::of(&file));
        let mut record = Record::new(job.key.clone(), number);
        let mut performance = stage.perform(&job.spec, &folder, stage.target().timeout, gpu)?;
        record.platform = Some(Platform::of(&performance.trace));
        let environment = performance.trace.environment.as_mut();
        let modules = environment.map(|it| std::mem::take(&mut it.modules)).unwrap_or_default();
        let measured = performance.ending().and_then(|()| {
            record.looks = self.look_at(&mut performance, stage.target(), &folder)?;
            check_intervention(job, &performance)?;
            record.has_output =
                !self.is_of_frames() && self.ownership(stage.target()) == Ownership::ByFolder;
            self.metrics(stage, job, (&folder, before), gpu)
        });
        match measured {
            Ok(metrics) => record.metrics = metrics,
            Err(error @ Error::Interrupted(_)) => return Err(error),
            Err(error) if performance.is_refused() => return Err(error),
            Err(error) => record.error = Some(error.to_string()),
        }
        record.seconds = started.elapsed().as_secs_f64();
        Ok((record, modules))
    }

    /// For a trial that ran well and could not be measured, whose output is still in its folder.
    pub(super) fn again(
        &self,
        stage: &Stage,
        job: &Job,
        mut record: Record,
        gpu: Option<&str>,
    ) -> Result<Record> {
        match self.metrics(stage, job, (&stage.dir().trial(record.number), None), gpu) {
            Ok(metrics) => (record.metrics, record.error) = (metrics, None),
            Err(error @ Error::Interrupted(_)) => return Err(error),
            Err(error) => record.error = Some(error.to_string()),
        }
        Ok(record)
    }

    fn path(&self, stage: &Stage, job: &Job, folder: &Path) -> Option<PathBuf> {
        Some(
            stage
                .target()
                .folder
                .join(self.file.as_ref()?.fill(&stage.values(job.spec.seed, folder))),
        )
    }

    fn metrics(
        &self,
        stage: &Stage,
        job: &Job,
        (folder, before): (&Path, Option<Before>),
        gpu: Option<&str>,
    ) -> Result<Metrics> {
        let value = stage.values(job.spec.seed, folder);
        let words: Vec<_> = self.score.iter().map(|word| word.fill(&value)).collect();
        let printed = (!words.is_empty()).then(|| stage.score(&words, folder, gpu)).transpose()?;
        match (self.path(stage, job, folder), printed) {
            (Some(file), _) => read_file(&file, before),
            (None, Some(printed)) => read(&printed, Metrics::parse_printed),
            (None, None) => Ok(Metrics::default()),
        }
    }

    /// A trial with metrics need have no frames.
    fn look_at(
        &self,
        performance: &mut Performance,
        target: &Target,
        folder: &Path,
    ) -> Result<Option<Looks>> {
        // A scorer would take what an earlier trial left there for this one's.
        if !self.score.is_empty() && self.ownership(target) != Ownership::ByFolder {
            performance.harvest.iter().try_for_each(|harvest| harvest.check_written())?;
        }
        let looked = performance.frames().and_then(|input| {
            let Some(input) = input else { return Ok(None) };
            let (output, frames) = Output::read(input, false)?;
            if !self.score.is_empty() && target.command().is_none_or(|it| !it.has(Placeholder::Out))
            {
                output.lay_out(&folder.join("out"), target.command().is_none())?;
            }
            let frames: Vec<_> = frames.into_iter().map(|frame| frame.0).collect();
            Looks::of(&output, &frames, folder, self.is_of_frames()).map(Some)
        });
        match looked {
            Err(error) if !self.is_of_frames() => {
                tracing::debug!(%error, "no frames");
                Ok(None)
            }
            looked => looked,
        }
    }
}

/// A source that was never given its other values would seem to have no share in the swing.
fn check_intervention(job: &Job, performance: &Performance) -> Result<()> {
    let Some(change) = &job.spec.perturbation else { return Ok(()) };
    let mut made = change.sources.iter().filter_map(|&key| performance.trace.source(key));
    match made.any(|source| source.altered) {
        true => Ok(()),
        false => Err(Error::Renderer("it did not make the draws that were to be varied".into())),
    }
}

/// A file of metrics as an earlier trial left it.
struct Before {
    stamp: Stamp,
    bytes: Vec<u8>,
}

impl Before {
    fn of(file: &Path) -> Option<Self> {
        let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_BYTES);
        let bytes = is_small.then(|| fs::read(file).ok()).flatten().unwrap_or_default();
        Some(Self { stamp: Stamp::of(file).ok()?, bytes })
    }
}

fn read_file(file: &Path, before: Option<Before>) -> Result<Metrics> {
    let name = shown_path(file);
    match (Stamp::of(file), before) {
        (Err(_), _) if !fs::exists(file).unwrap_or(true) => {
            Err(Error::Renderer(format!("it ended without writing {name}")))
        }
        (Ok(now), Some(before)) if now == before.stamp => {
            Err(Error::Renderer(format!("{name} is stale: this trial did not write it")))
        }
        (_, Some(before)) => read(file, |bytes| Metrics::parse_after(&before.bytes, bytes)),
        (_, None) => read(file, Metrics::parse),
    }
}

fn read(
    file: &Path,
    parse: impl Fn(&[u8]) -> std::result::Result<Metrics, String>,
) -> Result<Metrics> {
    let mut bytes = Vec::new();
    let opened = File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let parsed = match opened.on_file("read", file)? as u64 {
        ..=MOST_BYTES => parse(&bytes),
        _ => Err(format!("it is over {} MiB", MOST_BYTES >> 20)),
    };
    parsed.on_file("read metrics from", file)
}
