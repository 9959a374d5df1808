//! Probe files: a command line in TOML, with paths relative to the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CheckSettings, CompareSettings, Concurrent, Repeats};
use crate::base::{Error, OnFile, Result, Seeds, decode_whole, shown_path};
use crate::facts::Ranks;
use crate::judge::{Code, Policy, Verdict, Waiver};
use crate::target::{Device, KindOptions, TargetSettings, Timeout, with_kinds};

const VERSION: i64 = 1;
const BASELINE_MARK: &str = "# A seedprobe baseline.";

/// Declares `Keys`, with a key for each kind of target beside the fixed ones.
macro_rules! declare_keys {
    ($($key:ident: $resolve:ident, $($text:literal),*;)*) => {
        /// A probe file.
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Keys {
            #[serde(rename = "version")]
            #[schemars(extend("const" = VERSION))]
            _version: i64,
            model: Option<PathBuf>,
            $($key: Option<PathBuf>,)*
            python: Option<PathBuf>,
            #[serde(default)]
            command: Vec<String>,
            serve: Option<String>,
            ready: Option<String>,
            concurrent: Option<Concurrent>,
            comfyui: Option<PathBuf>,
            workflow: Option<PathBuf>,
            #[serde(default)]
            seed_input: Vec<String>,
            #[serde(default)]
            inject_seed: bool,
            template: Option<PathBuf>,
            output: Option<Globs>,
            exclude: Option<Globs>,
            #[serde(default)]
            stdout: bool,
            ranks: Option<Ranks>,
            #[serde(default)]
            #[schemars(with = "BTreeMap<String, serde_json::Value>")]
            args: BTreeMap<String, toml::Value>,
            device: Option<Device>,
            timeout: Option<Timeout>,
            #[serde(default)]
            fresh: bool,
            #[serde(default)]
            no_head_start: bool,
            #[serde(default)]
            trust: Vec<String>,
            seeds: Option<Seeds>,
            random_seed: Option<i64>,
            repeats: Option<Repeats>,
            #[serde(default)]
            thorough: bool,
            #[serde(default)]
            locate: bool,
            expect: Option<Verdict>,
            findings: Option<Vec<Code>>,
            #[serde(default)]
            allow: Vec<Waiver>,
            #[serde(default)]
            deny: Vec<Code>,
            pub compare: Option<CompareSettings>,
        }

        impl Keys {
            fn kinds(&self) -> KindOptions {
                KindOptions { $($key: self.$key.clone(),)* }
            }
        }
    };
}
with_kinds!(declare_keys);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a glob, or a list of them")]
enum Globs {
    One(String),
    Many(Vec<String>),
}

impl Keys {
    /// The file's model, and the command line's settings with the file's where those are left open.
    pub fn under(
        self,
        mut target: TargetSettings,
        mut check: CheckSettings,
    ) -> (Option<PathBuf>, TargetSettings, CheckSettings) {
        // The renderer runs in the file's folder, and the command line's paths start from this one.
        let anchored = |path: PathBuf| match std::path::absolute(&path) {
            Ok(absolute) if path.exists() => absolute,
            _ => path,
        };
        let as_text = |(name, value)| match value {
            toml::Value::String(text) => (name, text),
            other => (name, other.to_string()),
        };
        target.kinds = self.kinds();
        target.python = target.python.map(anchored).or(self.python);
        target.args = self.args.into_iter().map(as_text).chain(target.args).collect();
        target.device = target.device.or(self.device);
        target.timeout = target.timeout.or(self.timeout);
        target.fresh |= self.fresh;
        target.no_head_start |= self.no_head_start;
        target.trust = [self.trust, target.trust].concat();

        let [output, exclude] = [self.output, self.exclude].map(|globs| match globs {
            None => Vec::new(),
            Some(Globs::One(glob)) => vec![glob],
            Some(Globs::Many(globs)) => globs,
        });
        target.server.serve = target.server.serve.or(self.serve);
        target.server.ready = target.server.ready.or(self.ready);
        target.server.comfyui = target.server.comfyui.map(anchored).or(self.comfyui);
        target.server.seed_input = [self.seed_input, target.server.seed_input].concat();
        target.command.command = [self.command, target.command.command].concat();
        target.command.inject_seed |= self.inject_seed;
        target.command.template = target.command.template.map(anchored).or(self.template);
        target.command.exclude = [exclude, target.command.exclude].concat();
        target.command.stdout |= self.stdout;
        if target.command.output.is_empty() {
            target.command.output = output;
        }

        let Self { expect, findings, allow, deny, .. } = self;
        check.policy =
            check.policy.or(Policy { expect, findings, allow, deny, ..Policy::default() });
        check.seeds = check.seeds.or(self.seeds);
        check.random_seed = check.random_seed.or(self.random_seed);
        check.repeats = check.repeats.or(self.repeats);
        check.concurrent = check.concurrent.or(self.concurrent);
        check.ranks = check.ranks.or(self.ranks);
        check.thorough |= self.thorough;
        check.locate |= self.locate;
        (self.model.or(self.workflow), target, check)
    }
}

pub fn is_probe_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn read(path: &Path) -> Result<Keys> {
    let bytes = std::fs::read(path).on_file("read", path)?;
    parse(&decode_whole(&bytes).on_file("read", path)?)
        .map_err(|cause| Error::Input(format!("{}: {}", shown_path(path), cause.trim_end())))
}

fn parse(text: &str) -> Result<Keys, String> {
    if text.starts_with(BASELINE_MARK) {
        return Err("this is a baseline; give it to `verify` with `--baseline`".to_owned());
    }
    // The version comes first: a newer file's unknown keys are not misspellings.
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<i64>,
    }
    match toml::from_str::<Versioned>(text).map_err(|error| error.to_string())?.version {
        Some(VERSION) => toml::from_str(text).map_err(|error| error.to_string()),
        Some(newer) if newer > VERSION => {
            Err(format!("version {newer} needs a newer seedprobe; this one reads {VERSION}"))
        }
        _ => Err(format!("a probe file starts with `version = {VERSION}`; add that line")),
    }
}

/// Whether a TOML file is a baseline, or the manifest of a project.
fn has_another_use(path: &Path) -> bool {
    let text = std::fs::read(path).ok().and_then(|bytes| decode_whole(&bytes).ok());
    text.is_some_and(|text| text.starts_with(BASELINE_MARK))
        || ["pyproject.toml", "Cargo.toml"].iter().any(|name| path.ends_with(name))
}

/// Adds the probe files below `folder`. It skips hidden names, and links to folders, which could
/// loop.
pub fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir().on_file("list", folder)? {
        let entry = entry.on_file("list", folder)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type().on_file("read", &path)?.is_dir() {
            collect(&path, files)?;
        } else if is_probe_file(&path) && !has_another_use(&path) {
            files.push(path);
        }
    }
    Ok(())
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/probe/file.rs"]
mod tests;
