//! One run of a server, from its start until it is stopped.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use super::agents::Agents;
use super::comfyui::{ComfyUi, FoundSeeds, Prompts};
use super::spares::StartConditions;
use super::start_up::StartUp;
use super::{Tried, network};
use crate::base::{Error, OnFile, Result, bail, shown_path, write_json};
use crate::exec::finished_trial::{FinishedTrial, log_tail};
use crate::exec::process::programs::Program;
use crate::exec::process::{Confinement, ProcessTree, Supervision, launch};
use crate::exec::setup::{FIRST_LIMIT, TrialSetup};
use crate::exec::{disk, interrupted, scrub};
use crate::protocol::Plan;
use crate::target::{SeedInputs, Server, Workflow};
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
    pub agents: Agents,
    /// Holds the plan and the events of its start-up.
    folder: PathBuf,
    pub log: PathBuf,
    /// None if it was started in a way that suits only its own probe.
    pub conditions: Option<StartConditions>,
    pub comfyui: Option<ComfyUi>,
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
        agents: Agents,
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
        let workflow = target.workflow();
        let comfyui = workflow.map(|it| ComfyUi::prepare(target, it, &folder, port, &mut command));
        let comfyui = comfyui.transpose()?;
        let supervision =
            Supervision::Traced(workflow.map(confinement_for).transpose()?.flatten(), None);
        let log = folder.join(LOG_FILE);
        let logs = launch::log_files(&log, None)?;
        let tree = ProcessTree::start(command, &folder.join(PLAN_FILE), logs, supervision);
        let started = Instant::now();
        let mut running = Self {
            tree: tree.on_file("start the server", &server.program)?,
            conditions: StartConditions::of(&first.spec),
            start_up: StartUp::default(),
            programs: Vec::new(),
            trials: 0,
            port,
            agents,
            folder,
            log,
            comfyui,
        };

        running.wait_until_ready(server, first)?;
        if let Some(Err(cause)) = running.comfyui.as_mut().map(ComfyUi::learn_classes) {
            return Err(running.failed(&format!("did not list its nodes: {cause}")));
        }
        running.tree.wait_until_idle(started.elapsed().max(LEAST_WAIT_FOR_WORKERS));
        let has_lapse = !running.agents.end();
        running.programs = running.tree.take_activity().programs;
        let _ = scrub::events(&running.folder);
        running.start_up = StartUp::read(&running.folder.join(EVENTS_FILE))?;
        if has_lapse {
            let what = "a process of the server whose agent failed";
            running.start_up.add(&json!({"event": "unseen", "what": what}));
        }
        Ok(running)
    }

    /// Readies it for another probe, which keeps its log in `folder`. Its generators go back to what
    /// they were after its start-up.
    pub fn begin_anew(&mut self, folder: &Path) -> Result<()> {
        self.log = folder.join(LOG_FILE);
        let continued = fs::create_dir_all(folder).and_then(|()| self.tree.log_to(&self.log));
        self.agents.go_back_to_start();
        self.comfyui.iter_mut().try_for_each(ComfyUi::begin_anew).on_file("clear", &self.folder)?;
        self.trials = 0;
        continued.on_file("create", &self.log)
    }

    /// What the prompts of `trial` are made from, if it is of a workflow.
    pub fn prompts_for<'p>(
        &self,
        trial: &FinishedTrial<'p>,
        tried: Tried<'p>,
    ) -> Option<Prompts<'p>> {
        let (workflow, comfyui) = trial.target.workflow().zip(self.comfyui.as_ref())?;
        let found = FoundSeeds::of(trial.dir, &trial.spec).read().unwrap_or_default();
        let further = [workflow.named_seeds.clone(), found].concat();
        let seeds = SeedInputs::find(&workflow.graph, &comfyui.classes, &further);
        Some(Prompts { workflow, seeds, tried })
    }

    fn wait_until_ready(&mut self, server: &Server, first: &FinishedTrial) -> Result<()> {
        let (limit, port) = (first.target.timeout.unwrap_or(FIRST_LIMIT), self.port);
        let url = server.ready_url(port);
        let asked = if self.comfyui.is_some() { "ComfyUI" } else { "the `--ready` URL" };
        let why_not_ready = || match url.as_deref().map(network::status_of) {
            None if network::is_listening(port) => None,
            None => Some(format!("port {port} did not answer")),
            Some(Some(..400)) => None,
            Some(Some(status)) => Some(format!("{asked} gave only status {status}")),
            Some(None) => Some(format!("{asked} did not answer")),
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
                    let log = shown_path(&self.log);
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
        Error::Renderer(format!("the server {what}{}", log_tail(&self.log)))
    }

    /// This grows during a trial only if some process has missed its beginning.
    pub fn size_of_own_record(&self) -> u64 {
        self.folder.join(EVENTS_FILE).metadata().map_or(0, |it| it.len())
    }

    pub fn let_request_end(&mut self) {
        self.tree.wait_until_idle(WAIT_AFTER_A_REQUEST);
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.tree.ask_to_stop();
        self.tree.flush_log();
        let _ = disk::shorten(&self.log);
    }
}

fn confinement_for(workflow: &Workflow) -> Result<Option<Confinement>> {
    let Some(folder) = workflow.checked_node().and_then(|node| node.confined_to.as_ref()) else {
        return Ok(None);
    };
    if !Confinement::is_available() {
        bail!(
            "a pack's nodes are run only where the kernel can keep them from your files, which takes \
             Landlock and Linux 6.2; give `--node` one class at a time"
        );
    }
    let confinement = Confinement::to_folder(folder, std::slice::from_ref(&workflow.comfyui));
    confinement.map(Some).on_file("confine ComfyUI to", folder)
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
