//! Runs one trial of a sweep and measures it: by a file that it writes, by a scoring command, or by
//! its frames.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::metrics::Metrics;
use super::{Job, Looks, Record};
use crate::error::{Error, OnFile, Result};
use crate::probe::{Pattern, Placeholder, Sink, Target, words};
use crate::report::{Platform, shown_path};
use crate::trial::{Output, Performance, Stage, Stamp};

const MOST_BYTES: u64 = 64 << 20;

pub struct Measure {
    file: Option<Pattern>,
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

    pub(super) fn score_words(&self) -> impl Iterator<Item = &str> {
        self.score.iter().flat_map(Pattern::text)
    }

    /// A path that is read after each trial, and is not that trial's alone. One without `{seed}`
    /// either goes first.
    pub fn shared_path<'a>(&'a self, target: &'a Target) -> Option<&'a Pattern> {
        let globs = match target.command().map(|line| &line.sink) {
            Some(Sink::Files(globs)) => &globs[..],
            _ => &[],
        };
        let shared = globs.iter().chain(&self.file).filter(|it| !it.has(Placeholder::Out));
        shared.min_by_key(|path| path.has(Placeholder::Seed))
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
        let value = stage.values(job.spec.seed, &folder);
        let file = self.file.as_ref().map(|file| stage.target().folder.join(file.fill(&value)));
        let before = file.as_deref().and_then(|file| Stamp::of(file).ok());

        let mut record = Record::new(job.key.clone(), number);
        let mut performance = stage.perform(&job.spec, &folder, stage.target().timeout, gpu)?;
        record.platform = Some(Platform::of(&performance.trace));
        let environment = performance.trace.environment.as_mut();
        let modules = environment.map(|it| std::mem::take(&mut it.modules)).unwrap_or_default();
        let measured = performance.ending().and_then(|()| {
            record.looks = self.look_at(&mut performance, stage.target(), &folder)?;
            check_intervention(job, &performance)?;
            let printed = self.score(stage, &value, &folder, gpu)?;
            match (file, printed) {
                (Some(file), _) => read_file(&file, before),
                (None, Some(printed)) => read(&printed, Metrics::parse_printed),
                (None, None) => Ok(Metrics::default()),
            }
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

    /// A trial with metrics need have no frames.
    fn look_at(
        &self,
        performance: &mut Performance,
        target: &Target,
        folder: &Path,
    ) -> Result<Option<Looks>> {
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

    /// Returns the file of what the command printed.
    fn score(
        &self,
        stage: &Stage,
        value: &impl Fn(Placeholder) -> OsString,
        folder: &Path,
        gpu: Option<&str>,
    ) -> Result<Option<PathBuf>> {
        let words: Vec<_> = self.score.iter().map(|word| word.fill(value)).collect();
        (!words.is_empty()).then(|| stage.score(&words, folder, gpu)).transpose()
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

fn read_file(file: &Path, before: Option<Stamp>) -> Result<Metrics> {
    let name = shown_path(file);
    match Stamp::of(file) {
        Err(_) if !fs::exists(file).unwrap_or(true) => {
            Err(Error::Renderer(format!("it ended without writing {name}")))
        }
        Ok(now) if Some(now) == before => {
            Err(Error::Renderer(format!("{name} is stale: this trial did not write it")))
        }
        _ => read(file, Metrics::parse),
    }
}

fn read(file: &Path, parse: fn(&[u8]) -> std::result::Result<Metrics, String>) -> Result<Metrics> {
    let mut bytes = Vec::new();
    let opened = File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let parsed = match opened.on_file("read", file)? as u64 {
        ..=MOST_BYTES => parse(&bytes),
        _ => Err(format!("it is over {} MiB", MOST_BYTES >> 20)),
    };
    parsed.on_file("read metrics from", file)
}
