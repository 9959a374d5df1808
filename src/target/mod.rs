//! The renderer under test, and the program that runs it.

mod command;
mod harness;
mod kinds;
mod lookup;
mod placeholder;
mod server;
mod settings;
mod varied;
mod workflow;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

pub use self::command::{CommandLine, Sink};
pub use self::harness::{existing_harness, provide_harness};
pub use self::kinds::KindOptions;
pub(crate) use self::kinds::with_kinds;
use self::kinds::{Entry, model_file};
use self::lookup::find_harness;
pub use self::lookup::{find_python, has_gpu, on_path};
pub use self::placeholder::{Pattern, Placeholder};
pub use self::server::Server;
use self::server::server_for;
pub use self::settings::{Device, Launcher, TargetSettings, Timeout, words};
pub use self::varied::Varied;
use self::workflow::WorkflowSource;
pub use self::workflow::{
    CHECKED_NODE, CheckedNode, Classes, Graph, GraphNode, InputName, Placement, SeedInputs,
    Workflow, hidden_seeds, workflows_for,
};
use crate::base::{Result, Seed, bail, base_name, secrets, shown_path};

#[derive(Default)]
pub struct Target {
    /// The value that means "random" to it. A negative one is kept as a seed in two's complement.
    pub random_seed: Option<i64>,
    pub renderer: Renderer,
    /// The harness's worker, a Python, or the user's own program.
    pub program: PathBuf,
    /// The server that holds the renderer. A command is then its client.
    pub server: Option<Server>,
    pub args: BTreeMap<String, String>,
    /// The one of `args` that each trial's plan gives, so that it may change without a new load.
    pub call_argument: Option<String>,
    pub device: Option<Device>,
    /// Where the program runs.
    pub folder: PathBuf,
    pub launcher: Option<Launcher>,
    /// For each render, if the user has set one.
    pub timeout: Option<Duration>,
    /// Whether a Python may import its libraries before its trial begins.
    pub head_start: bool,
    /// Whether one process may load it and then make many trials.
    pub is_warm: bool,
    /// The names of the programs and libraries that the user vouches for.
    pub trust: Vec<String>,
    /// By the resolved path of a Python file, the patched copy that is run in its place.
    pub patched_sources: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Default)]
pub enum Renderer {
    TorchScript(PathBuf),
    /// A program that is built on the harness.
    Rust(PathBuf),
    /// The harness's built-in draw.
    #[default]
    SelfTest,
    Python(Entry),
    Command(CommandLine),
    Workflow(Workflow),
    /// A function in the Python that started seedprobe, by its name. A block of code has none.
    Attached(String),
}

impl Target {
    /// Makes the one target that `model` and `how` name. Relative paths start from `folder`.
    pub fn resolve(folder: PathBuf, model: Option<&Path>, how: TargetSettings) -> Result<Self> {
        let (words, kinds) = (&how.command.command, how.given_kinds(model));
        let served = &how.server;
        let open = |source, comfyui: &Path| {
            Workflow::open(source, &folder.join(comfyui), words, &served.seed_input)
        };
        let renderer = match (&kinds[..], model, how.kinds.given().next()) {
            ([], ..)
                if let Some((node, comfyui)) =
                    served.node.as_ref().zip(served.comfyui.as_ref()) =>
            {
                Renderer::Workflow(open(WorkflowSource::Node(node.clone()), comfyui)?)
            }
            (_, None, _) if served.comfyui.is_some() => {
                bail!("`--comfyui` needs a workflow; give its file, or to `check` a `--node`")
            }
            _ if served.serve.is_some() && (kinds != ["a command"] || served.comfyui.is_some()) => {
                bail!(
                    "`--serve` needs a client, and no other target; give a command that sends one \
                 request after `--`"
                )
            }
            ([], ..) => bail!("nothing to probe; give a model, a harness, or a command after `--`"),
            ([one, other, ..], ..) => bail!("give {one} or {other}, not both"),
            (_, Some(file), _) if let Some(comfyui) = &served.comfyui => {
                Renderer::Workflow(open(WorkflowSource::File(folder.join(file)), comfyui)?)
            }
            (_, Some(model), _) => model_file(&folder.join(model))?,
            (.., Some((kind, value))) => (kind.resolve)(kind.key, value, &folder)?,
            _ if let Some(name) = &how.attached => Renderer::Attached(name.clone()),
            _ => Renderer::Command(CommandLine::new(&folder, &how.command)?),
        };

        let is_command = matches!(renderer, Renderer::Command(_));
        let takes_python = matches!(
            renderer,
            Renderer::Python(_) | Renderer::Workflow(_) | Renderer::TorchScript(_)
        );
        if let Some(option) = how.command.some_option().filter(|_| !is_command) {
            bail!("`{option}` is for a command; drop it, or give one after `--`");
        } else if is_command && !how.args.is_empty() {
            bail!("`--arg` is not for a command; put the argument in the command");
        } else if how.python.is_some() && !takes_python {
            bail!("`--python` is for `--call`, `--diffusers`, `--comfyui` and models; drop it");
        }
        let needs_device =
            matches!(&renderer, Renderer::Command(it) if it.has(Placeholder::Device));
        if needs_device && how.launcher.is_some() && how.device.is_none() {
            bail!(
                "this machine cannot tell what {{device}} is where `--launcher` runs the command; \
                 pass `--device`"
            );
        }
        learn_secrets(&renderer, &how, &folder);
        let program = match &renderer {
            Renderer::Rust(harness) => find_harness(&folder, harness)?,
            Renderer::Python(_) => find_python(&folder, how.python.as_deref())?,
            Renderer::Workflow(it) => {
                find_python(&folder, how.python.clone().or(it.own_python()).as_deref())?
            }
            Renderer::Command(_) if words[0].contains('/') => folder.join(&words[0]),
            Renderer::Command(_) => PathBuf::from(&words[0]),
            Renderer::TorchScript(_) | Renderer::SelfTest => {
                provide_harness(&folder, how.python.as_deref())?
            }
            Renderer::Attached(_) => PathBuf::from("python"),
        };
        let server = server_for(&renderer, &program, &folder, &how)?;
        Ok(Self {
            random_seed: None,
            args: how.args.into_iter().collect(),
            call_argument: None,
            patched_sources: BTreeMap::new(),
            device: how.device,
            // A launcher need not pass on the input, through which trials are asked for.
            is_warm: !how.fresh && (!is_command || server.is_some()) && how.launcher.is_none(),
            launcher: how.launcher,
            timeout: how.timeout.map(|limit| limit.0),
            head_start: !how.no_head_start,
            trust: how.trust.iter().map(|name| base_name(Path::new(name))).collect(),
            renderer,
            program,
            server,
            folder,
        })
    }

    /// Adds a variant's arguments. A command gets the words themselves, and any other target takes
    /// each as for `--arg`.
    pub fn with_arguments(mut self, words: &[String]) -> Result<Self, String> {
        secrets::learn_words(words, &self.folder);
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

    /// A text that changes with what is run, and not with its launcher or time limit. Stored sweeps
    /// are matched by its digest, so its form must stay. It may hold secrets.
    pub fn identity(&self) -> String {
        let what = match &self.renderer {
            Renderer::Command(line) if let Some(server) = &self.server => {
                json!([
                    line.identity(),
                    server.program.to_string_lossy(),
                    Pattern::texts(&server.arguments)
                ])
            }
            Renderer::Command(line) => line.identity(),
            Renderer::Workflow(it) if !it.named_seeds.is_empty() => {
                json!([it.graph, it.comfyui.to_string_lossy(), it.options, it.named_seeds])
            }
            Renderer::Workflow(it) => json!([it.graph, it.comfyui.to_string_lossy(), it.options]),
            Renderer::TorchScript(model) => json!(model.to_string_lossy()),
            Renderer::Python(entry) => json!({entry.loader: entry.value.to_string_lossy()}),
            Renderer::Rust(_) | Renderer::SelfTest | Renderer::Attached(_) => {
                serde_json::Value::Null
            }
        };
        let is_worker = matches!(self.renderer, Renderer::TorchScript(_));
        let program = (!is_worker).then(|| self.program.to_string_lossy());
        json!([what, program, self.args, self.device, self.folder.to_string_lossy()]).to_string()
    }

    /// The harness's built-in draw, which `seedprobe doctor` renders in `folder`.
    pub fn self_test(program: PathBuf, folder: PathBuf) -> Self {
        Self { program, folder, ..Self::default() }
    }

    /// Whether a render may find a GPU. This machine says nothing about those that a launcher
    /// reaches.
    pub fn may_have_gpu(&self) -> bool {
        self.launcher.is_some() || has_gpu()
    }

    /// The globs of the files that hold its frames, if it is a command that writes them.
    pub fn outputs(&self) -> &[Pattern] {
        match &self.renderer {
            Renderer::Command(CommandLine { sink: Sink::Files(globs), .. }) => globs,
            Renderer::Workflow(workflow) => &workflow.outputs,
            _ => &[],
        }
    }

    pub fn command(&self) -> Option<&CommandLine> {
        if let Renderer::Command(line) = &self.renderer { Some(line) } else { None }
    }

    pub fn workflow(&self) -> Option<&Workflow> {
        if let Renderer::Workflow(workflow) = &self.renderer { Some(workflow) } else { None }
    }

    /// The argument that is likely to set how many steps a render takes.
    pub fn steps_argument(&self) -> Option<String> {
        let own = match &self.renderer {
            Renderer::Command(line) => {
                let words = Pattern::texts(&line.arguments).into_iter();
                words.filter(|word| word.starts_with('-') || word.contains('=')).collect()
            }
            Renderer::Workflow(workflow) => {
                workflow.graph.0.values().flat_map(|node| node.inputs.keys()).cloned().collect()
            }
            Renderer::Python(Entry { loader: "diffusers", .. }) => {
                vec!["num_inference_steps".to_owned()]
            }
            _ => Vec::new(),
        };
        let words = self.args.keys().chain(&own);
        let names = words.filter_map(|word| word.split('=').next());
        let is_name = |name: &str| {
            name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter))
        };
        let mut names = names.filter(|name| is_name(name));
        names.find(|name| name.to_lowercase().ends_with("steps")).map(str::to_owned)
    }

    /// Whether two of its renders can run at once without sharing an output, a server or a process.
    pub fn can_render_at_once(&self) -> bool {
        self.server.is_none()
            && !matches!(self.renderer, Renderer::Attached(_))
            && self.command().is_none_or(CommandLine::keeps_outputs_apart)
    }

    /// Whether seedprobe itself starts a process for a trial, and so can limit what that may change.
    pub fn can_be_confined(&self) -> bool {
        let is_attached = matches!(self.renderer, Renderer::Attached(_));
        self.server.is_none() && self.launcher.is_none() && !is_attached
    }

    /// Whether it is a block of Python that is only traced, and so has no seed and no frames.
    pub fn is_block(&self) -> bool {
        matches!(&self.renderer, Renderer::Attached(name) if name.is_empty())
    }

    pub fn name(&self) -> String {
        match &self.renderer {
            Renderer::TorchScript(model)
            | Renderer::Python(Entry { loader: "export", value: model, .. }) => shown_path(model),
            Renderer::Workflow(workflow) => workflow.name(),
            Renderer::Rust(_) | Renderer::SelfTest => shown_path(&self.program),
            Renderer::Python(entry) => entry.value.display().to_string(),
            Renderer::Command(line) => {
                self.server.as_ref().map_or(&line.name, |it| &it.name).clone()
            }
            Renderer::Attached(name) => name.clone(),
        }
    }

    /// A name that is the same wherever the checkout lies.
    pub fn short_name(&self) -> String {
        match &self.renderer {
            Renderer::Python(entry) if entry.is_portable => self.name(),
            Renderer::Command(line) => {
                self.server.as_ref().map_or(&line.short_name, |it| &it.short_name).clone()
            }
            _ => base_name(Path::new(&self.name())),
        }
    }

    /// What each placeholder stands for in the trial that is kept in `folder`.
    pub fn placeholders(&self, seed: Seed, folder: &Path) -> impl Fn(Placeholder) -> OsString {
        move |placeholder| match placeholder {
            Placeholder::Seed => match self.random_seed {
                Some(value) if value.cast_unsigned() == seed.0 => value.to_string().into(),
                _ => seed.to_string().into(),
            },
            // Only a server that has been started has one.
            Placeholder::Port => OsString::new(),
            Placeholder::Out => folder.join("out").into(),
            Placeholder::Template => {
                let template = self.command().and_then(|line| line.template.as_ref());
                let name = template.map_or(Path::new(""), |template| &template.0);
                folder.join("template").join(name).into()
            }
            Placeholder::Device => match &self.device {
                Some(device) => device.to_string().into(),
                None => if has_gpu() { "cuda" } else { "cpu" }.into(),
            },
        }
    }
}

/// Learns the secrets among all that a renderer is given.
fn learn_secrets(renderer: &Renderer, how: &TargetSettings, folder: &Path) {
    secrets::learn_words(&how.server.words(), folder);
    secrets::learn_words(&how.command.command, folder);
    let mut named = how.args.clone();
    for (name, value) in env::vars_os() {
        named.extend(name.into_string().ok().zip(value.into_string().ok()));
    }
    match renderer {
        Renderer::Workflow(workflow) => named.extend(workflow.graph.texts()),
        Renderer::Python(entry) => {
            secrets::learn_text(&entry.value.to_string_lossy());
            entry.file.iter().for_each(|file| secrets::learn_file(&folder.join(file)));
        }
        Renderer::Command(CommandLine { template: Some((_, text)), .. }) => {
            secrets::learn_text(&text.to_string());
        }
        _ => {}
    }
    named.iter().for_each(|(name, value)| secrets::learn_named(name, value, folder));
}

#[cfg(test)]
#[path = "../../tests/unit/target/mod.rs"]
mod tests;
