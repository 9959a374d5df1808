//! The settings of a target, which both the command line and a probe file can give.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::CommandSettings;
use super::kinds::KindOptions;
use super::server::ServerSettings;

const RUNNING: &str = "How to run it";

/// How to run the renderer.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "What to probe")]
pub struct TargetSettings {
    #[command(flatten)]
    pub kinds: KindOptions,

    /// The Python for --call, --diffusers and --comfyui, or whose torch runs a model [default: the active environment's]
    #[arg(long, value_name = "EXE")]
    pub python: Option<PathBuf>,

    /// Pass an argument to the renderer; may be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub args: Vec<(String, String)>,

    /// cpu, cuda or cuda:N [default: cuda, or cpu where there is no GPU]
    #[arg(long, value_parser = |text: &str| Device::try_from(text.to_owned()))]
    #[arg(help_heading = RUNNING)]
    pub device: Option<Device>,

    /// Stop a render after this long [default: an hour for the first, then ten times its time
    /// plus a minute; none for `flags`, `sweep` or `--launcher`]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = |text: &str| Timeout::try_from(text.parse().unwrap_or(f64::NAN)))]
    #[arg(help_heading = RUNNING)]
    pub timeout: Option<Timeout>,

    /// Run each render through this command, such as 'srun --gpus=1'. The run directory must be on
    /// a file system that both sides share
    #[arg(long, value_name = "COMMAND", value_parser = |text: &str| words(text).map(Launcher))]
    #[arg(help_heading = RUNNING)]
    pub launcher: Option<Launcher>,

    /// Load the renderer in a new process for each render; by default it stays loaded
    #[arg(long)]
    #[arg(help_heading = RUNNING)]
    pub fresh: bool,

    /// For the Python package: the name of what it renders on request, or nothing for a block.
    #[arg(long, hide = true)]
    pub attached: Option<String>,

    /// Start each Python only in its turn; by default several do their imports at once
    #[arg(long)]
    #[arg(help_heading = RUNNING)]
    pub no_head_start: bool,

    /// Take it that this program or library, which cannot be watched, adds no noise; may be repeated
    #[arg(long, value_name = "NAME")]
    #[arg(help_heading = RUNNING)]
    pub trust: Vec<String>,

    #[command(flatten)]
    pub command: CommandSettings,

    #[command(flatten)]
    pub server: ServerSettings,
}

impl TargetSettings {
    /// What messages call each kind of target that is given. There should be one.
    pub fn given_kinds(&self, model: Option<&Path>) -> Vec<&'static str> {
        let named = self.kinds.given().map(|(kind, _)| kind.noun);
        let is_command = !self.command.command.is_empty() && self.server.comfyui.is_none();
        let command = is_command.then_some("a command");
        let attached = self.attached.as_ref().map(|_| "`--attached`");
        model.map(|_| "a model").into_iter().chain(named).chain(command).chain(attached).collect()
    }
}

fn name_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write it as NAME=VALUE, such as steps=5".to_owned()),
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

/// `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Device(String);

impl Device {
    pub fn is_cpu(&self) -> bool {
        self.0 == "cpu"
    }

    /// The N of `cuda:N`.
    pub fn index(&self) -> Option<&str> {
        self.0.strip_prefix("cuda:")
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Device {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("cuda:").map(str::parse::<u8>) {
            Some(Ok(_)) => Ok(Self(text)),
            None if text == "cpu" || text == "cuda" => Ok(Self(text)),
            _ => Err(format!("the device is cpu, cuda or cuda:N, not `{text}`")),
        }
    }
}

/// The words of a command, such as `srun --gpus=1`, that runs each trial somewhere else.
#[derive(Clone, Debug)]
pub struct Launcher(Vec<String>);

impl Launcher {
    pub fn program(&self) -> &str {
        &self.0[0]
    }

    /// The command that runs `program` through the launcher, after a line of shell that is given `file`.
    pub fn command(&self, prelude: &str, file: &Path, program: &Path) -> Command {
        // This tells a recorder that its parent is the launcher's, and no wrapper that might draw.
        let script = format!(r#"{prelude}; export SEEDPROBE_PARENT=$PPID; exec "$@""#);
        let mut command = Command::new(self.program());
        command.args(&self.0[1..]).args(["sh", "-c", &script]).arg(file).arg(program);
        command
    }
}

/// Splits a command at its spaces and quotes as a shell would. Nothing in it is expanded.
pub fn words(text: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(text).ok_or("a quote is left open")?;
    if words.is_empty() { Err("it is empty; give a command".to_owned()) } else { Ok(words) }
}
