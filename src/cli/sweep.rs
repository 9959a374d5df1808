//! `seedprobe sweep`: many seeds, each behaviour measured on its own.

use std::str::FromStr;
use std::time::Instant;

use clap::{Args, value_parser};

use super::documents::DocumentOptions;
use super::effort::Parallel;
use super::output::{self, OutputSettings};
use super::publish::{self, Publisher};
use super::sweep_progress::SweepProgress;
use super::target::TargetArguments;
use crate::base::{Error, Exit, Result, bail};
use crate::exec::Gpus;
use crate::experiment::{Measure, Ownership, SeedList, Sweep, Variant, resume_option};
use crate::facts::{PLAIN, SweepFacts};
use crate::judge::{Limit, Precision, Questions, SweepRuling};
use crate::report::{RunInfo, StoredRun, SweepReport};
use crate::target::{Target, words};
use crate::trial::RunDir;

#[derive(Args)]
#[command(next_help_heading = "Sweep")]
pub struct Arguments {
    /// Seeds and ranges, with both ends included, such as 1..20 or 3,5,10..12
    #[arg(long, value_name = "LIST", default_value = "1..10")]
    seeds: SeedList,

    /// Take each trial's metrics from this JSON or CSV file, such as {out}/metrics.json
    #[arg(long, value_name = "FILE")]
    metrics: Option<String>,

    /// Run this command on each trial's {out}, and take the metrics from what it prints
    #[arg(long, value_name = "COMMAND")]
    score: Option<String>,

    /// Run the first seed this many times, for the noise floor
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    repeats: u32,

    /// Say how many seeds to average for a mean within this much, as a share or in its own units
    #[arg(long, value_name = "AMOUNT[%]", default_value = "5%")]
    precision: Precision,

    /// Fail if a metric's standard deviation is above this; may be repeated
    #[arg(long, value_name = "METRIC=VALUE")]
    max_spread: Vec<Limit>,

    /// Also vary one source of randomness at a time
    #[arg(long)]
    by_source: bool,

    /// Also run the same seeds with these arguments added; may be repeated. One that is called plain,
    /// base or baseline takes the place of the target as it is
    #[arg(long = "variant", value_name = "NAME=ARGS")]
    variants: Vec<VariantOption>,

    #[command(flatten)]
    parallel: Parallel,
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    output: OutputSettings,
    #[command(flatten)]
    documents: DocumentOptions<true>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (target, inputs) = (arguments.target.path(), arguments.target.inputs());
    let publisher = Publisher::new(arguments.output.json, &arguments.documents.0, &inputs)?;
    match sweep(arguments) {
        Ok((report, dir)) if report.unfinished > 0 => {
            let resume = format!("To resume, add `{}`", resume_option(&dir));
            output::complain(&format!("interrupted; every finished trial is kept. {resume}"));
            Ok(Exit::Interrupted)
        }
        result => {
            let dir = result.as_ref().ok().map(|it| it.1.clone());
            let exit =
                publisher.conclude(target, result.map(|it| StoredRun::Sweep(Box::new(it.0), it.1)));
            dir.filter(|_| arguments.output.run_dir.is_none()).inspect(RunDir::retire);
            exit
        }
    }
}

fn sweep(arguments: &Arguments) -> Result<(SweepReport, RunDir)> {
    let load = || arguments.target.load();
    let probe = load()?;
    let variants = resolve_variants(&arguments.variants, || Ok(load()?.target))?;
    let (metrics, score) = (arguments.metrics.as_deref(), arguments.score.as_deref());
    let sweep = Sweep {
        measure: Measure::new(metrics, score, &variants[0].target)?,
        variants,
        seeds: arguments.seeds.0.clone(),
        repeats: arguments.repeats.max(1 + u32::from(arguments.by_source)),
        by_source: arguments.by_source,
        slots: arguments.parallel.slots(),
    };
    validate(&sweep, arguments)?;

    let mut journal = sweep.open_journal(arguments.output.run_dir.as_deref())?;
    let (dir, started) = (journal.dir().clone(), Instant::now());
    let results = sweep.run(&mut journal, &SweepProgress::new(&dir, sweep.slots.len()));
    let questions = Questions { limits: &arguments.max_spread, precision: arguments.precision };
    let run = RunInfo::new(probe.file.as_deref(), &sweep.variants[0].target, &dir, started);
    let report = results.map(|results| {
        let variants = sweep.variants.iter().map(|it| it.name.clone()).collect();
        let facts =
            SweepFacts::new(&results, sweep.seeds.clone(), variants, sweep.measure.is_of_frames());
        let ruling = SweepRuling::of(&facts, &questions);
        SweepReport::new(run, &results, facts, &questions, ruling)
    });
    publish::store(&dir, probe.file.as_deref(), report.as_ref())?;
    report.map(|report| (report, dir))
}

/// Refuses what would fail every trial, or mix up their results.
fn validate(sweep: &Sweep, arguments: &Arguments) -> Result<()> {
    for target in sweep.variants.iter().map(|variant| &variant.target) {
        if let Some(line) = target.command() {
            line.require_seed()?;
            if let (true, Err(error)) = (sweep.measure.is_of_frames(), line.require_output()) {
                bail!("{error}; or give `--metrics` or `--score`");
            }
        }
        if sweep.slots.len() > 1 && sweep.measure.ownership(target) == Ownership::Shared {
            let advice = "put {out} or {seed} in `--metrics`, `--score` and `--output`";
            bail!("trials that run at once would read each other's files; {advice}");
        }
        arguments.parallel.validate(target)?;
    }
    let wanted = &arguments.parallel.gpus;
    // A sweep's trials may use a device that has another driver.
    let gpus = (!wanted.is_empty()).then(Gpus::here).filter(|gpus| !gpus.is_empty());
    gpus.map_or(Ok(()), |gpus| gpus.require(wanted))
}

/// A variant with one of these names takes the place of the target as it is, which has the first.
const REFERENCES: [&str; 3] = [PLAIN, "base", "baseline"];

/// `--variant NAME=ARGS`.
#[derive(Clone)]
struct VariantOption {
    name: String,
    arguments: Vec<String>,
}

impl FromStr for VariantOption {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, rest) = parts.ok_or("write it as NAME=ARGS, such as ema='--ema 0.99'")?;
        let arguments = if rest.trim().is_empty() { Vec::new() } else { words(rest)? };
        Ok(Self { name: name.to_owned(), arguments })
    }
}

/// The variants, of which the first is the one that the others are compared with.
fn resolve_variants(
    options: &[VariantOption],
    load: impl Fn() -> Result<Target>,
) -> Result<Vec<Variant>> {
    let mut options = options.to_vec();
    let named = options.iter().position(|it| REFERENCES.contains(&&*it.name));
    let reference = match named.or(options.iter().position(|it| it.arguments.is_empty())) {
        Some(place) => options.remove(place),
        None => VariantOption { name: PLAIN.to_owned(), arguments: Vec::new() },
    };
    let mut variants: Vec<Variant> = Vec::new();
    for VariantOption { name, arguments } in [reference].into_iter().chain(options) {
        if variants.iter().any(|it| it.name == name) {
            bail!("two variants are called `{name}`; rename one");
        }
        let target = load()?.with_arguments(&arguments);
        let target =
            target.map_err(|cause| Error::Input(format!("the variant `{name}`: {cause}")))?;
        variants.push(Variant { name, arguments, target });
    }
    Ok(variants)
}
