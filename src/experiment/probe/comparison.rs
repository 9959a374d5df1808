//! What `compare` is to run: the sides, from the command line or from a probe file's `[compare]`.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::item_seeds::item_seeds;
use super::{CheckSettings, Given};
use crate::base::{Error, Result, Seed, amount, bail, secrets};
use crate::experiment::compare::CompareDesign;
use crate::protocol::Batch;
use crate::target::{CommandLine, Renderer, Target, TargetSettings, Varied};
use crate::trial::{Side, Spec};

const USUAL_ITEMS: usize = 2;
const MOST_ITEMS: usize = 64;

/// The two ways of rendering.
#[derive(Args, Clone, Debug, Default, Deserialize, JsonSchema)]
#[command(next_help_heading = "Compare")]
#[serde(deny_unknown_fields)]
pub struct CompareSettings {
    /// Render with each value, and compare each with the first. NAME is an argument, {NAME} in a
    /// command, a workflow's NODE.INPUT, device or python
    #[arg(long, value_name = "NAME=V1,V2", allow_hyphen_values = true)]
    vary: Option<String>,

    /// Compare each item of a batch with that item made alone. NAME is the batch size, which
    /// --diffusers finds by itself
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    batch: Option<String>,

    /// How many items the batch has [default: 2]
    #[arg(long, value_name = "N")]
    items: Option<usize>,

    /// The seed that should make item i alone, such as 'seed+1000*i', or a list with one for each
    /// [default: seed+i]
    #[arg(long, value_name = "RULE")]
    item_seed: Option<String>,

    /// Give a diffusers pipeline one generator for the whole batch, and not one for each item
    #[arg(long)]
    #[serde(default)]
    one_generator: bool,

    /// Accept other arithmetic if no value moves by more than this, in the frames' own units
    #[arg(long, value_name = "AMOUNT", value_parser = amount, allow_negative_numbers = true)]
    tolerance: Option<f64>,

    /// The seed of every render [default: the probe's first, or 1234]
    #[arg(long)]
    #[serde(skip)]
    seed: Option<Seed>,

    /// If the arithmetic differs, find the first op. Slow, and turns compilation off
    #[arg(long)]
    #[serde(skip)]
    locate: bool,
}

impl CompareSettings {
    /// These settings, with a file's where they leave something open.
    fn over(self, file: Self) -> Self {
        let asks_anew = self.vary.is_some() || self.batch.is_some();
        let file =
            if asks_anew { Self { tolerance: file.tolerance, ..Self::default() } } else { file };
        Self {
            vary: self.vary.or(file.vary),
            batch: self.batch.or(file.batch),
            items: self.items.or(file.items),
            item_seed: self.item_seed.or(file.item_seed),
            one_generator: self.one_generator || file.one_generator,
            tolerance: self.tolerance.or(file.tolerance),
            ..self
        }
    }
}

pub struct Comparison {
    pub file: Option<PathBuf>,
    /// By the numbers that the specs of the design have for their sides.
    pub targets: Vec<Target>,
    pub design: CompareDesign,
}

impl Comparison {
    pub fn load(
        path: Option<&Path>,
        target: TargetSettings,
        settings: CompareSettings,
    ) -> Result<Self> {
        Given::read(path, target, CheckSettings::default())?.make(|mut given| {
            let settings = settings.over(given.compare.take().unwrap_or_default());
            Self::new(given, settings)
        })
    }

    fn new(given: Given, settings: CompareSettings) -> Result<Self> {
        let seed = settings.seed.unwrap_or(given.check.first_seed());
        let (tolerance, locate) = (settings.tolerance, settings.locate || given.check.locate);
        tolerance
            .map(|it| amount(&it.to_string()))
            .transpose()
            .map_err(|it| Error::Input(format!("`tolerance`: {it}")))?;
        let is_for_a_batch =
            settings.items.is_some() || settings.item_seed.is_some() || settings.one_generator;
        let mut sides = Sides { given: &given, targets: Vec::new(), shares_load: true };
        let specs = match (&settings.vary, &settings.batch) {
            (None, None) => bail!("nothing to compare; pass `--vary NAME=V1,V2` or `--batch NAME`"),
            (Some(_), Some(_)) => bail!("give `--vary` or `--batch`, not both"),
            (Some(_), _) if is_for_a_batch => {
                bail!("`--items`, `--item-seed` and `--one-generator` are for `--batch`")
            }
            (Some(vary), _) => sides.varied(vary, seed)?,
            (_, Some(_)) if locate => {
                bail!("`--locate` is for `--vary`; in a batch, every op has other inputs")
            }
            (_, Some(name)) => sides.batch(name, seed, &settings)?,
        };
        let Sides { targets, shares_load, .. } = sides;
        targets[0].command().map_or(Ok(()), CommandLine::require_output)?;
        if locate && targets[0].server.is_some() {
            bail!("`--locate` cannot follow a server's requests; compare the render with `--call`");
        }
        let is_batch = settings.batch.is_some();
        let design = CompareDesign { sides: specs, is_batch, shares_load, tolerance, locate };
        Ok(Self { file: given.file, targets, design })
    }
}

/// Collects the target of each side.
struct Sides<'a> {
    given: &'a Given,
    targets: Vec<Target>,
    shares_load: bool,
}

impl Sides<'_> {
    /// Adds the side that has `value` for `name`, and gives its plain render. A seed, and the size of
    /// a pipeline's batch, which has no name, are in the render and leave the target as it is.
    fn add(&mut self, name: &str, value: &str, seed: Seed) -> Result<Spec> {
        let Given { folder, model, target, .. } = self.given;
        let (target, shares_load) = match name {
            "" | "seed" => {
                (Target::resolve(folder.clone(), model.as_deref(), target.clone())?, true)
            }
            _ => Varied { name: name.into(), value: value.into() }.target(
                folder.clone(),
                model.as_deref(),
                target.clone(),
            )?,
        };
        let label = match &target.renderer {
            Renderer::Attached(_) => value.to_owned(),
            _ if name.is_empty() => format!("a batch of {value}"),
            _ => secrets::hide(&format!("{name}={value}")).into_owned(),
        };
        let side = Some(Side { number: self.targets.len(), label });
        self.shares_load &= shares_load;
        self.targets.push(target);
        Ok(Spec { side, keeps_noise: true, ..Spec::plain(seed) })
    }

    fn varied(&mut self, text: &str, seed: Seed) -> Result<Vec<Spec>> {
        let Some((name, values)) = text.split_once('=').filter(|it| !it.0.trim().is_empty()) else {
            bail!("write `--vary` as NAME=V1,V2, such as steps=20,21");
        };
        let (name, values) = (name.trim(), split_values(values));
        if values.len() < 2 {
            bail!("`--vary` has only one value for `{name}`; give two, with a comma between them");
        }
        let mut specs = Vec::new();
        for value in &values {
            let seed = if name == "seed" { value.parse().map_err(Error::Input)? } else { seed };
            specs.push(self.add(name, value, seed)?);
        }
        let identities =
            self.targets.iter().zip(&specs).map(|(it, spec)| (it.identity(), spec.seed));
        if !values.iter().map(|it| spelling(it)).all_unique()
            || !identities.into_iter().all_unique()
        {
            bail!(
                "`--vary` has equal values for `{name}`; to see whether one render repeats, use `check`"
            );
        }
        self.targets[0]
            .command()
            .filter(|_| name == "seed")
            .map_or(Ok(()), CommandLine::require_seed)?;
        Ok(specs)
    }

    fn batch(&mut self, name: &str, seed: Seed, settings: &CompareSettings) -> Result<Vec<Spec>> {
        let is_pipeline = self.given.target.kinds.diffusers.is_some();
        let items = settings.items.unwrap_or(USUAL_ITEMS);
        if name.is_empty() && !is_pipeline {
            bail!(
                "`--batch` needs the name of the batch size: an argument, or {{NAME}} in the command"
            );
        } else if name.contains('=') || name == "seed" || name.parse::<u64>().is_ok() {
            bail!("`--batch` takes only the name of the batch size; `--items N` sets the size");
        } else if !(2..=MOST_ITEMS).contains(&items) {
            bail!("a batch has from 2 to {MOST_ITEMS} items");
        } else if settings.one_generator && !is_pipeline {
            bail!("`--one-generator` is for `--diffusers`; drop it");
        }
        let rule = settings.item_seed.as_deref().unwrap_or("seed+i");
        let seeds = item_seeds(rule, seed, items)
            .map_err(|it| Error::Input(format!("`--item-seed`: {it}")))?;
        let (mut whole, mut alone) =
            (self.add(name, &items.to_string(), seed)?, self.add(name, "1", seed)?);
        self.targets[0].command().map_or(Ok(()), CommandLine::require_seed)?;
        if is_pipeline {
            let size = |count| name.is_empty().then_some(count);
            let seeds = if settings.one_generator { Vec::new() } else { seeds.clone() };
            whole.batch = Some(Batch { size: size(items), seeds });
            alone.batch = Some(Batch { size: size(1), seeds: Vec::new() });
        }
        Ok([whole]
            .into_iter()
            .chain(seeds.into_iter().map(|seed| Spec { seed, ..alone.clone() }))
            .collect())
    }
}

/// One spelling for the words that JSON and Python read alike.
fn spelling(value: &str) -> &str {
    match value {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        other => other,
    }
}

/// Splits at each comma that is outside brackets and has no backslash before it.
fn split_values(text: &str) -> Vec<String> {
    let (mut values, mut value, mut depth) = (Vec::new(), String::new(), 0_usize);
    for character in text.chars() {
        match character {
            ',' if value.ends_with('\\') => drop(value.pop()),
            ',' if depth == 0 => {
                values.push(std::mem::take(&mut value));
                continue;
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        value.push(character);
    }
    values.into_iter().chain([value]).map(|it| it.trim().to_owned()).collect()
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/probe/comparison.rs"]
mod tests;
