//! The renderer under test, and the program that runs it.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::command::{CommandLine, Sink};
use super::launcher::Launcher;
use super::placeholder::{Pattern, Placeholder};
use super::programs::{find_harness, find_python, find_worker};
use super::secrets::Secrets;
use super::settings::{Device, TargetSettings, has_gpu};
use crate::error::{Error, OnFile, Result};
use crate::report::{base_name, shown_path};

#[derive(Debug)]
pub struct Target {
    pub renderer: Renderer,
    /// The harness's worker, a Python, or the user's own program.
    pub program: PathBuf,
    pub args: BTreeMap<String, String>,
    pub device: Option<Device>,
    /// Where the program runs.
    pub folder: PathBuf,
    pub secrets: Secrets,
    pub launcher: Option<Launcher>,
    /// For each render, if the user has set one.
    pub timeout: Option<Duration>,
    /// Whether a Python may import its libraries before its turn.
    pub head_start: bool,
    /// The names of the programs and libraries that the user vouches for.
    pub trust: Vec<String>,
}

#[derive(Debug)]
pub enum Renderer {
    TorchScript(PathBuf),
    /// A program that is built on the harness.
    Rust,
    /// The harness's built-in draw.
    SelfTest,
    Python(Entry),
    Command(CommandLine),
}

/// What the Python agent loads and calls.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    Call(String),
    Diffusers(String),
    Export(PathBuf),
}

impl Target {
    /// Relative paths start from `folder`.
    pub fn resolve(folder: PathBuf, model: Option<&Path>, how: TargetSettings) -> Result<Self> {
        let refuse = |cause: String| Err(Error::Input(cause));
        let (words, kinds) = (&how.command.command, how.kinds(model));
        let renderer = match (&kinds[..], model, &how.call, &how.diffusers) {
            ([], ..) => {
                return refuse(
                    "nothing to probe; give a model, a harness, or a command after `--`".into(),
                );
            }
            ([one, other, ..], ..) => return refuse(format!("give {one} or {other}, not both")),
            (_, Some(model), ..) => match existing_model(&folder.join(model))? {
                model if model.extension().is_some_and(|it| it == "pt2") => {
                    Renderer::Python(Entry::Export(model))
                }
                model => Renderer::TorchScript(model),
            },
            (.., Some(call), _) if !call.contains(':') => {
                return refuse(format!(
                    "`--call {call}` names no function; write FILE.py:FUNCTION"
                ));
            }
            (.., Some(call), _) => Renderer::Python(Entry::Call(call.clone())),
            (.., Some(pipeline)) => Renderer::Python(Entry::Diffusers(pipeline.clone())),
            _ if words.is_empty() => Renderer::Rust,
            _ => Renderer::Command(CommandLine::new(&folder, &how.command)?),
        };

        let (is_command, is_python) = (!words.is_empty(), matches!(renderer, Renderer::Python(_)));
        if let Some(option) = how.command.some_option().filter(|_| !is_command) {
            return refuse(format!("`{option}` is for a command; drop it, or give one after `--`"));
        } else if is_command && !how.args.is_empty() {
            return refuse("`--arg` is not for a command; put the argument in the command".into());
        } else if how.python.is_some() && !is_python {
            return refuse(
                "`--python` is for `--call`, `--diffusers` and .pt2 files; drop it".into(),
            );
        }
        let program = match (&renderer, &how.harness) {
            (_, Some(harness)) => find_harness(&folder, harness)?,
            (Renderer::Python(_), _) => find_python(&folder, how.python.as_deref())?,
            (Renderer::Command(_), _) if words[0].contains('/') => folder.join(&words[0]),
            (Renderer::Command(_), _) => PathBuf::from(&words[0]),
            _ => find_worker()?,
        };
        let variables = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let secrets = Secrets::among(words, variables.chain(how.args.iter().cloned()));
        let args = how.args.into_iter().collect();
        let TargetSettings { device, launcher, timeout, .. } = how;
        let (timeout, head_start) = (timeout.map(|limit| limit.0), !how.no_head_start);
        let target = Self {
            renderer,
            program,
            args,
            device,
            folder,
            secrets,
            launcher,
            timeout,
            head_start,
            trust: how.trust.iter().map(|name| base_name(Path::new(name))).collect(),
        };
        let needs_device = target.command().is_some_and(|line| line.has(Placeholder::Device));
        if needs_device && target.launcher.is_some() && target.device.is_none() {
            return refuse("this machine cannot tell what {device} is where `--launcher` runs the command; pass `--device`".into());
        }
        Ok(target)
    }

    /// A command gets the words themselves. Any other target takes each as for `--arg`.
    pub fn with_arguments(mut self, words: &[String]) -> std::result::Result<Self, String> {
        for word in words {
            match (&mut self.renderer, word.trim_start_matches("--arg=").split_once('=')) {
                (Renderer::Command(line), _) => line.arguments.push(Pattern::parse(word)?),
                (_, Some((name, value))) => drop(self.args.insert(name.into(), value.into())),
                (_, None) if word == "--arg" => {}
                (_, None) => return Err(format!("write `{word}` as NAME=VALUE, as for `--arg`")),
            }
        }
        Ok(self)
    }

    /// All that decides what is run, and nothing about where or for how long. It may hold secrets.
    pub fn identity(&self) -> String {
        let what = match &self.renderer {
            Renderer::Command(line) => line.identity(),
            Renderer::TorchScript(model) => serde_json::json!(model.to_string_lossy()),
            Renderer::Python(entry) => serde_json::to_value(entry).unwrap_or_default(),
            Renderer::Rust | Renderer::SelfTest => serde_json::Value::Null,
        };
        let is_worker = matches!(self.renderer, Renderer::TorchScript(_));
        let program = (!is_worker).then(|| self.program.to_string_lossy());
        serde_json::json!([what, program, self.args, self.device, self.folder.to_string_lossy()])
            .to_string()
    }

    pub fn self_test(folder: PathBuf) -> Result<Self> {
        let (args, device, secrets, launcher, timeout) = Default::default();
        Ok(Self {
            renderer: Renderer::SelfTest,
            program: find_worker()?,
            args,
            device,
            folder,
            secrets,
            launcher,
            timeout,
            head_start: false,
            trust: Vec::new(),
        })
    }

    /// This machine says nothing about those that a launcher reaches.
    pub fn may_have_gpu(&self) -> bool {
        self.launcher.is_some() || has_gpu()
    }

    /// The globs of the files that hold its frames, if it is a command that writes them.
    pub fn outputs(&self) -> &[Pattern] {
        match self.command().map(|line| &line.sink) {
            Some(Sink::Files(globs)) => globs,
            _ => &[],
        }
    }

    pub fn command(&self) -> Option<&CommandLine> {
        if let Renderer::Command(line) = &self.renderer { Some(line) } else { None }
    }

    pub fn name(&self) -> String {
        match &self.renderer {
            Renderer::TorchScript(model) | Renderer::Python(Entry::Export(model)) => {
                shown_path(model)
            }
            Renderer::Rust | Renderer::SelfTest => shown_path(&self.program),
            Renderer::Python(Entry::Call(name) | Entry::Diffusers(name)) => name.clone(),
            Renderer::Command(line) => line.name.clone(),
        }
    }

    /// A name that is the same wherever the checkout lies.
    pub fn short_name(&self) -> String {
        match &self.renderer {
            Renderer::Python(Entry::Diffusers(id)) if !self.folder.join(id).exists() => id.clone(),
            Renderer::Command(line) => line.short_name.clone(),
            _ => base_name(Path::new(&self.name())),
        }
    }
}

fn existing_model(path: &Path) -> Result<PathBuf> {
    let refuse = |cause| Err(Error::Input(format!("{} {cause}", shown_path(path))));
    if path.extension().is_some_and(|extension| extension == "py") {
        return refuse(
            "is a Python program; probe it with `-- python FILE.py --seed {seed} --out {out}`, or \
             with `--call FILE.py:FUNCTION`",
        );
    }
    if base_name(path).to_lowercase().ends_with(".toml.txt") {
        return refuse("has `.txt` after `.toml`; rename it if it is a probe file");
    }
    if path.try_exists().is_ok_and(|exists| !exists) {
        return refuse(
            "does not exist; give a TorchScript model, a probe file or a folder of them",
        );
    }
    if path.is_dir() {
        return refuse("is a folder; give one model or one probe file");
    }
    if !path.is_file() {
        return refuse("is not a file that can be read for each render; save the model to one");
    }
    std::fs::File::open(path).on_file("read", path)?;
    path.canonicalize().on_file("read", path)
}
