//! One run of a server, from its start until it is stopped.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use super::agents::Agents;
use super::client::{self, Request};
use super::comfyui::ComfyUi;
use super::network;
use super::start_up::StartUp;
use crate::base::{Error, OnFile, Result, bail, shown_path, write_json};
use crate::exec::finished_trial::{FinishedTrial, ProcessEnd, log_tail};
use crate::exec::process::programs::Program;
use crate::exec::process::{ProcessTree, Supervision, launch};
use crate::exec::setup::{FIRST_LIMIT, TrialSetup};
use crate::exec::{disk, interrupted, scrub};
use crate::protocol::Plan;
use crate::target::{Renderer, Server};
use crate::trial::{EVENTS_FILE, LOG_FILE, PLAN_FILE};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// After this long, the user is told what is being waited for.
const LONG_START: Duration = Duration::from_secs(60);
/// The least time that other workers get to finish loading once the first is ready.
const LEAST_WAIT_FOR_WORKERS: Duration = Duration::from_secs(5);
/// The most time that a server gets for what it still does after its reply.
const WAIT_AFTER_A_REQUEST: Duration = Duration::from_secs(1);

pub struct RunningServer {
    pub tree: ProcessTree,
    pub port: u16,
    /// Holds its log, and the plan and the events of its start-up.
    folder: PathBuf,
    comfyui: Option<ComfyUi>,
    pub start_up: StartUp,
    /// The programs that ran during the start-up.
    pub programs: Vec<Program>,
    /// How many trials it has made.
    pub trials: usize,
}

impl RunningServer {
    /// Starts the server, with the interventions of the `first` trial.
    pub fn start(
        setup: &TrialSetup,
        first: &FinishedTrial,
        plan: &Plan,
        folder: PathBuf,
        agents: &mut Agents,
    ) -> Result<Self> {
        let target = first.target;
        let Some(server) = &target.server else { bail!("{} has no server", target.name()) };
        // A sweep that is resumed may have started this server before.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        let follows_lines = plan.watch_state || server.may_get_requests_at_once;
        write_json(&folder.join(PLAN_FILE), &Plan { requests: 0, follows_lines, ..plan.clone() })?;

        let port = port_for(server)?;
        let mut command = setup.server_command(target, server, plan, &folder, port)?;
        command.stdin(Stdio::null());
        let mut comfyui = None;
        if let Renderer::Workflow(workflow) = &target.renderer {
            let has_cache = first.spec.has_node_cache;
            comfyui =
                Some(ComfyUi::prepare(target, workflow, &folder, port, has_cache, &mut command)?);
        }
        let logs = launch::log_files(&folder.join(LOG_FILE), None)?;
        let tree =
            ProcessTree::start(command, &folder.join(PLAN_FILE), logs, Supervision::Traced(None));
        let tree = tree.on_file("start the server", &server.program)?;
        let (start_up, programs, started) = (StartUp::default(), Vec::new(), Instant::now());
        let mut running = Self { tree, port, folder, comfyui, start_up, programs, trials: 0 };

        running.wait_until_ready(server, first)?;
        let mut more = Vec::new();
        if let (Some(comfyui), Renderer::Workflow(it)) = (&mut running.comfyui, &target.renderer) {
            let inputs = comfyui.find_seeds(it);
            let inputs = inputs.map_err(|cause| running.failed(&cause))?;
            more.push(json!({"event": "seeds", "inputs": inputs}));
        }
        running.tree.wait_until_idle(started.elapsed().max(LEAST_WAIT_FOR_WORKERS));
        if !agents.end() {
            more.push(
                json!({"event": "unseen", "what": "a process of the server whose agent failed"}),
            );
        }
        running.programs = running.tree.take_programs();
        let _ = scrub::events(&running.folder);
        running.start_up = StartUp::read(&running.folder.join(EVENTS_FILE))?;
        more.iter().for_each(|event| running.start_up.add(event));
        Ok(running)
    }

    fn wait_until_ready(&mut self, server: &Server, first: &FinishedTrial) -> Result<()> {
        let (limit, port) = (first.target.timeout.unwrap_or(FIRST_LIMIT), self.port);
        let url = server.ready_url(port);
        let why_not_ready = || match url.as_deref().map(network::status_of) {
            None if network::is_listening(port) => None,
            None => Some(format!("port {port} did not answer")),
            Some(Some(..400)) => None,
            Some(Some(status)) => Some(format!("the `--ready` URL gave only status {status}")),
            Some(None) => Some("the `--ready` URL did not answer".to_owned()),
        };
        let (started, mut has_said) = (Instant::now(), false);
        while let Some(why) = why_not_ready() {
            self.tree.wait_until(Some(BETWEEN_LOOKS), || false);
            let what = if interrupted() {
                return Err(Error::Interrupted(first.dir.path().to_owned()));
            } else if let Some(status) = self.tree.status() {
                let advice = if status.success() { "; keep it in the foreground" } else { "" };
                format!("exited before it was ready ({status}){advice}")
            } else if started.elapsed() > limit {
                let seconds = limit.as_secs_f64();
                format!("is not ready: {why} in {seconds} s (`--timeout` sets that)")
            } else if let Some(what) = disk::excess(&self.folder) {
                what
            } else {
                if started.elapsed() > LONG_START && !std::mem::replace(&mut has_said, true) {
                    let log = shown_path(&self.log());
                    tracing::warn!("still waiting for the server: {why} so far; its log is {log}");
                }
                continue;
            };
            return Err(self.failed(&what));
        }
        Ok(())
    }

    fn failed(&self, what: &str) -> Error {
        self.tree.flush_log();
        Error::Renderer(format!("the server {what}{}", log_tail(&self.log())))
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join(LOG_FILE)
    }

    /// This grows during a trial only if some process has missed its beginning.
    pub fn size_of_own_record(&self) -> u64 {
        self.folder.join(EVENTS_FILE).metadata().map_or(0, |it| it.len())
    }

    /// Sends `requests` at once, and waits for all of them.
    pub fn send(
        &mut self,
        trial: &FinishedTrial,
        requests: &[Request],
        is_last: bool,
        limit: Option<Duration>,
    ) -> Result<ProcessEnd> {
        match (&self.comfyui, &trial.target.renderer) {
            (Some(comfyui), Renderer::Workflow(workflow)) => {
                comfyui.run(workflow, trial, &requests[0], is_last, limit)
            }
            _ => client::run(trial, requests, self.port, limit),
        }
    }

    pub fn let_request_end(&mut self) {
        self.tree.wait_until_idle(WAIT_AFTER_A_REQUEST);
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.tree.ask_to_stop();
        self.tree.flush_log();
        let _ = disk::shorten(&self.log());
    }
}

fn port_for(server: &Server) -> Result<u16> {
    match server.fixed_port() {
        Some(port) if network::is_listening(port) => bail!(
            "port {port} is in use already, and requests would not reach the server that is \
             watched; stop what uses it, or give the server {{port}}"
        ),
        Some(port) => Ok(port),
        None => network::free_port().map_err(|it| Error::Input(format!("no port is free: {it}"))),
    }
}
