//! A renderer that lives in a server, which seedprobe starts and a client sends requests to.

use std::path::{Path, PathBuf};

use clap::Args;
use ureq::http::Uri;

use super::command::program_name;
use super::placeholder::{Pattern, Placeholder};
use super::settings::{TargetSettings, words};
use super::{CheckedNode, Renderer};
use crate::base::{Error, Result, bail, base_name, shown_path};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Server")]
pub struct ServerSettings {
    /// Start this server, and probe it with the command after `--` as its client. {port} stands for
    /// a free port in both
    #[arg(long, value_name = "COMMAND")]
    pub serve: Option<String>,

    /// The server is ready once this URL answers [default: once its port does]
    #[arg(long, value_name = "URL")]
    pub ready: Option<String>,

    /// Probe a workflow, in API format or in a PNG, on the ComfyUI in this folder. Any words after
    /// `--` are options for ComfyUI
    #[arg(long, value_name = "DIR")]
    pub comfyui: Option<PathBuf>,

    /// Take this input of the workflow for a seed too. NODE is an id, a class or a title; may be repeated
    #[arg(long, value_name = "NODE.INPUT")]
    pub seed_input: Vec<String>,

    /// The node that `check --node` has in the place of a workflow.
    #[arg(skip)]
    pub node: Option<CheckedNode>,
}

impl ServerSettings {
    /// The words that may hold secrets.
    pub fn words(&self) -> Vec<String> {
        let command = self.serve.iter().flat_map(|it| words(it).unwrap_or_default());
        command.chain(self.ready.clone()).collect()
    }
}

/// The server that holds `renderer`, if one does. `python` is the one that runs a workflow.
pub fn server_for(
    renderer: &Renderer,
    python: &Path,
    folder: &Path,
    how: &TargetSettings,
) -> Result<Option<Server>> {
    let ServerSettings { serve, ready, comfyui, seed_input, .. } = &how.server;
    let server = match (renderer, serve) {
        _ if comfyui.is_none() && !seed_input.is_empty() => {
            bail!("`--seed-input` is for `--comfyui`; drop it")
        }
        (_, None) if ready.is_some() => bail!("`--ready` is for `--serve`; drop it"),
        (Renderer::Workflow(_), _) if !how.args.is_empty() => {
            bail!("`--arg` is not for a workflow; set the input in the workflow")
        }
        (Renderer::Workflow(_), _) => Some(Server::comfyui(python)?),
        (_, serve) => {
            serve.as_ref().map(|it| Server::new(folder, it, ready.as_deref())).transpose()?
        }
    };
    let uses_port = matches!(renderer, Renderer::Command(line) if line.has(Placeholder::Port));
    match &server {
        None if uses_port => bail!("{{port}} is the port of a server; start one with `--serve`"),
        Some(_) if how.launcher.is_some() => {
            bail!("a server runs on this machine; drop `--launcher`, and launch seedprobe itself")
        }
        Some(_) if how.command.inject_seed => {
            bail!(
                "a server gets its seed from each request; drop `--inject-seed`, and send {{seed}}"
            )
        }
        _ => Ok(server),
    }
}

#[derive(Default)]
pub struct Server {
    /// The program and its application. The other words are never shown, as they may hold secrets.
    pub name: String,
    pub short_name: String,
    pub program: PathBuf,
    pub arguments: Vec<Pattern>,
    pub ready: Option<Pattern>,
    pub may_get_requests_at_once: bool,
}

impl Server {
    /// The server that `--serve` describes. Relative paths start from `folder`.
    pub fn new(folder: &Path, command: &str, ready: Option<&str>) -> Result<Self> {
        let mut words = words(command).map_err(|it| Error::Input(format!("`--serve`: {it}")))?;
        if let Some(word) = words.iter().find(|it| ["&&", "||", "|", ";", "&"].contains(&&***it)) {
            bail!("no shell runs `--serve`, so `{word}` has no meaning; write `sh -c '...'`");
        }
        let variables = words.iter().take_while(|word| word.contains('=')).count();
        let Some(own) = words.get(variables..).filter(|it| !it.is_empty()) else {
            bail!("`--serve` only sets variables; give the server's command after them");
        };
        let is_application = |word: &&String| {
            let module = word.split_once(':').map(|it| it.0.replace('.', "/") + ".py");
            module.is_some_and(|file| folder.join(file).is_file())
        };
        let application = own.iter().find(is_application).map(|it| format!(" {it}"));
        let [name, short_name] = [shown_path, base_name]
            .map(|show| program_name(folder, own, show) + application.as_deref().unwrap_or(""));
        if variables > 0 {
            words.insert(0, "env".to_owned());
        }
        let program =
            if words[0].contains('/') { folder.join(&words[0]) } else { (&words[0]).into() };
        let arguments = Pattern::parse_all(&words[1..])?;
        let ready = ready.map(Pattern::parse).transpose().map_err(Error::Input)?;
        Self { name, short_name, program, arguments, ready, may_get_requests_at_once: false }
            .validated()
    }

    /// ComfyUI, in this Python. Its options are added as it is started.
    pub fn comfyui(python: &Path) -> Result<Self> {
        let ready = Pattern::parse("http://127.0.0.1:{port}/system_stats").ok();
        let (program, arguments) =
            (python.to_owned(), Pattern::parse_all(&["main.py".to_owned()])?);
        Ok(Self { program, arguments, ready, ..Self::default() })
    }

    fn validated(self) -> Result<Self> {
        use Placeholder::{Out, Seed, Template};
        let mut patterns = self.arguments.iter().chain(&self.ready);
        if patterns.any(|it| [Seed, Out, Template].into_iter().any(|one| it.has(one))) {
            bail!(
                "one server takes many requests, so {{seed}}, {{out}} and {{template}} belong in the \
                 client's command, after `--`"
            );
        }
        let is_http = |url: Uri| url.scheme_str() == Some("http");
        match (self.ready_url(1), self.has_free_port()) {
            (Some(url), _) if !url.parse().is_ok_and(is_http) => {
                bail!("`--ready` takes a URL such as http://127.0.0.1:{{port}}/health")
            }
            (None, false) => bail!(
                "seedprobe cannot tell when the server is ready; give it {{port}} in `--serve`, or \
                 pass `--ready URL`"
            ),
            (Some(_), false) if self.ready.iter().any(|it| it.has(Placeholder::Port)) => {
                bail!("the server is never told {{port}}; put it in `--serve` too")
            }
            _ => Ok(self),
        }
    }

    /// Whether seedprobe chooses its port.
    pub fn has_free_port(&self) -> bool {
        self.arguments.iter().any(|it| it.has(Placeholder::Port))
    }

    pub fn ready_url(&self, port: u16) -> Option<String> {
        let url = self.ready.as_ref()?.fill(&|_| port.to_string().into());
        Some(url.to_string_lossy().into_owned())
    }

    /// The port that its user has chosen, which only `--ready` tells.
    pub fn fixed_port(&self) -> Option<u16> {
        let is_fixed = !self.has_free_port() && !self.ready.as_ref()?.has(Placeholder::Port);
        let url: Uri = self.ready_url(0).filter(|_| is_fixed)?.parse().ok()?;
        Some(url.port_u16().unwrap_or(80))
    }
}
