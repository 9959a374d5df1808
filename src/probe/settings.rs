//! The settings that both the command line and a probe file can give.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::CommandSettings;
use super::launcher::Launcher;
use super::policy::Waiver;
use super::seed::Seeds;
use crate::verdict::{Code, Verdict};

/// How to run the renderer.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Renderer")]
pub struct TargetSettings {
    /// Probe a Rust renderer built on seedprobe-tch, in place of a model
    #[arg(long, value_name = "PROGRAM")]
    pub harness: Option<PathBuf>,

    /// Probe a Python function
    #[arg(long, value_name = "FILE.py:FUNCTION")]
    pub call: Option<String>,

    /// Probe a diffusers pipeline
    #[arg(long, value_name = "ID_OR_FOLDER")]
    pub diffusers: Option<String>,

    /// The Python for --call, --diffusers and .pt2 files [default: the active environment's]
    #[arg(long, value_name = "EXE")]
    pub python: Option<PathBuf>,

    /// Pass an argument to the renderer; may be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub args: Vec<(String, String)>,

    /// cpu, cuda or cuda:N [default: cuda, or cpu where there is no GPU]
    #[arg(long)]
    pub device: Option<Device>,

    /// Stop a render after this long [default: an hour for the first, then ten times its time
    /// plus a minute; none for `flags`, `sweep` or `--launcher`]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<Timeout>,

    /// Run each render through this command, such as 'srun --gpus=1'. The run directory must be on
    /// a file system that both sides share
    #[arg(long, value_name = "COMMAND")]
    pub launcher: Option<Launcher>,

    /// Start each Python only in its turn; by default several do their imports at once
    #[arg(long)]
    pub no_head_start: bool,

    /// Take it that this program or library, which cannot be watched, adds no noise; may be repeated
    #[arg(long, value_name = "NAME")]
    pub trust: Vec<String>,

    #[command(flatten)]
    pub command: CommandSettings,
}

/// What to test, and what counts as a pass.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Check")]
pub struct CheckSettings {
    /// The two seeds to compare [default: 1234,5681]
    #[arg(long, value_name = "A,B")]
    pub seeds: Option<Seeds>,

    /// Render the first seed this many times [default: 2, or 5 with --thorough]
    #[arg(long, value_name = "N")]
    pub repeats: Option<Repeats>,

    /// Also test seed 0, large seeds, a second call in one process, and an unwatched render
    #[arg(long)]
    pub thorough: bool,

    /// If equal draws give unequal frames, find the op. Slow, and turns compilation off
    #[arg(long)]
    pub locate: bool,

    /// Require the ranks of a distributed program to draw the same noise, or each its own
    #[arg(long)]
    pub ranks: Option<Ranks>,

    /// Pass only on this verdict, even if it is a fault
    #[arg(long, value_name = "VERDICT")]
    pub expect: Option<Verdict>,

    /// Only a probe file can list the findings to expect.
    #[arg(skip)]
    pub findings: Option<Vec<Code>>,

    /// Waive a finding, everywhere or at one line; may be repeated
    #[arg(long, value_name = "CODE[@FILE:LINE]")]
    pub allow: Vec<Waiver>,

    /// Make a finding an error; may be repeated
    #[arg(long, value_name = "CODE")]
    pub deny: Vec<Code>,
}

impl TargetSettings {
    /// The kinds of target that are given, of which there should be one.
    pub fn kinds(&self, model: Option<&Path>) -> Vec<&'static str> {
        let kinds = [
            ("a model", model.is_some()),
            ("a harness", self.harness.is_some()),
            ("`--call`", self.call.is_some()),
            ("`--diffusers`", self.diffusers.is_some()),
            ("a command", !self.command.command.is_empty()),
        ];
        kinds.into_iter().filter_map(|(kind, is_given)| is_given.then_some(kind)).collect()
    }

    /// With its paths made absolute, since a probe file's renderer runs in another folder.
    pub fn anchored(mut self) -> Self {
        for path in
            self.python.iter_mut().chain(&mut self.command.template).filter(|it| it.exists())
        {
            *path = std::path::absolute(&path).unwrap_or(path.clone());
        }
        self
    }

    /// Takes from `fallback` what `self` leaves open.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            harness: self.harness.or(fallback.harness),
            call: fallback.call,
            diffusers: fallback.diffusers,
            python: self.python.or(fallback.python),
            command: self.command.or(fallback.command),
            args: [fallback.args, self.args].concat(),
            device: self.device.or(fallback.device),
            launcher: self.launcher,
            trust: [fallback.trust, self.trust].concat(),
            no_head_start: self.no_head_start || fallback.no_head_start,
            timeout: self.timeout.or(fallback.timeout),
        }
    }
}

impl CheckSettings {
    /// Takes from `fallback` what `self` leaves open.
    pub fn or(self, fallback: Self) -> Self {
        let same_answer = self.expect.is_none() || self.expect == fallback.expect;
        Self {
            seeds: self.seeds.or(fallback.seeds),
            repeats: self.repeats.or(fallback.repeats),
            thorough: self.thorough || fallback.thorough,
            locate: self.locate || fallback.locate,
            ranks: self.ranks.or(fallback.ranks),
            expect: self.expect.or(fallback.expect),
            findings: fallback.findings.filter(|_| same_answer),
            allow: [fallback.allow, self.allow].concat(),
            deny: [fallback.deny, self.deny].concat(),
        }
    }
}

fn name_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write it as NAME=VALUE, such as steps=5".to_owned()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ranks {
    Same,
    Distinct,
}

/// Whether NVIDIA's driver offers a GPU, natively or under WSL. A recorder asks torch instead.
pub fn has_gpu() -> bool {
    let is_hidden =
        std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|it| it.is_empty() || it == "-1");
    !is_hidden && ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| Path::new(device).exists())
}

/// `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Device(String);

impl Device {
    pub fn is_cpu(&self) -> bool {
        self.0 == "cpu"
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Device {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let numbered = text.strip_prefix("cuda:").is_some_and(|index| index.parse::<u8>().is_ok());
        if numbered || text == "cpu" || text == "cuda" {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("the device is cpu, cuda or cuda:N, not `{text}`"))
        }
    }
}

impl TryFrom<String> for Device {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Timeout(pub Duration);

impl TryFrom<f64> for Timeout {
    type Error = &'static str;
    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
        limit.map(Self).ok_or("a time limit is a number of seconds above 0")
    }
}

impl FromStr for Timeout {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
pub struct Repeats(pub u32);

impl TryFrom<i64> for Repeats {
    type Error = &'static str;
    fn try_from(count: i64) -> Result<Self, Self::Error> {
        match count {
            2..=1000 => Ok(Self(count as u32)),
            _ => Err("repeats are from 2 to 1000; one render cannot show that a seed repeats"),
        }
    }
}

impl FromStr for Repeats {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(0_i64).try_into()
    }
}
