//! Hosts a renderer that is a server: a trial is what its processes do while a request runs.
//!
//! Nothing in the server is set back between the requests of a probe.

mod agents;
mod client;
mod comfyui;
mod network;
mod reply;
mod running;
mod spares;
mod start_up;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use itertools::Itertools;
use serde_json::json;

use self::agents::Agents;
use self::client::Request;
use self::comfyui::{FoundSeeds, Prompts, SeedSearch};
use self::running::RunningServer;
pub use self::spares::SpareServers;
use self::spares::StartConditions;
use super::ExecOptions;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::setup::TrialSetup;
use super::warm::{Host, SCRATCH_TRIAL};
use super::written_files::WrittenFiles;
use crate::base::{OnFile, Result, Seed};
use crate::protocol::Plan;
use crate::target::{Classes, InputName, Target};
use crate::trial::{EVENTS_FILE, LOG_FILE, PLAN_FILE, RunDir, Spec, Turn};

pub struct ServerHost<'s> {
    running: Option<RunningServer>,
    starts: usize,
    spares: Option<&'s SpareServers>,
    /// The conditions of the servers that it has had. A second with the same must be a new process.
    used: Vec<StartConditions>,
    /// Says a line to the user.
    tell: Option<fn(&str)>,
    has_listed_seeds: bool,
}

/// An input of a workflow, and a number to try in it.
type Tried<'t> = Option<(&'t InputName, u64)>;

/// The classes of node that a ComfyUI has. It is started as for the trial of `spec`, and left in `spares`.
pub fn node_classes(
    target: &Target,
    dir: &RunDir,
    spec: &Spec,
    spares: &SpareServers,
) -> Result<Classes> {
    let options = ExecOptions { spares: Some(spares), ..ExecOptions::default() };
    let (setup, mut host) = (TrialSetup::new(target, dir, options)?, ServerHost::new(options));
    let (trial, _, server) = host.prepare(&setup, SCRATCH_TRIAL, spec)?;
    fs::remove_dir_all(&trial.folder).on_file("remove", &trial.folder)?;
    let classes = server.comfyui.as_ref().map(|comfyui| comfyui.classes.clone());
    server.tree.flush_log();
    spares.offer(server);
    Ok(classes.unwrap_or_default())
}

/// The log of that start.
pub fn log_of_first_start(dir: &RunDir) -> PathBuf {
    dir.server(SCRATCH_TRIAL, 1).join(LOG_FILE)
}

impl<'s> ServerHost<'s> {
    pub fn new(ExecOptions { spares, tell, .. }: ExecOptions<'s>) -> Self {
        Self { running: None, starts: 0, spares, used: Vec::new(), tell, has_listed_seeds: false }
    }

    /// The trial and its plan, and the server that is to make it.
    fn prepare<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
    ) -> Result<(FinishedTrial<'a>, Plan, RunningServer)> {
        let is_running = self.running.is_some();
        let prepare = |agents: &Agents| {
            setup.prepare(number, spec, |plan, _| {
                plan.server = Some(agents.address());
                plan.requests = 1 + spec.concurrent_seeds.len();
                plan.watch_changes = is_running && spec.is_at_low_ends() && plan.nodes.is_empty();
            })
        };
        if let Some(server) = self.running.take() {
            return prepare(&server.agents).map(|(trial, plan)| (trial, plan, server));
        }
        self.starts += 1;
        let unused = StartConditions::of(spec).filter(|conditions| !self.used.contains(conditions));
        self.used.extend(unused.clone());
        if let Some(mut server) = self.spares.zip(unused).and_then(|(spares, it)| spares.take(&it))
        {
            let (trial, plan) = prepare(&server.agents)?;
            server.begin_anew(&trial.dir.server(number, self.starts))?;
            return Ok((trial, plan, server));
        }
        let agents = Agents::listen().on_file("open a socket in", &std::env::temp_dir())?;
        let (trial, plan) = prepare(&agents)?;
        self.spares.inspect(|spares| spares.count_a_start());
        let folder = trial.dir.server(number, self.starts);
        RunningServer::start(setup, &trial, &plan, folder, agents)
            .map(|server| (trial, plan, server))
    }

    fn render<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
        tried: Tried,
    ) -> Result<FinishedTrial<'a>> {
        let (mut trial, plan, mut server) = self.prepare(setup, number, spec)?;
        trial.turn = Turn { load: self.starts, earlier: server.trials, failed_later: false };
        trial.server_log = Some(server.log.clone());
        let prompts = server.prompts_for(&trial, tried);
        if let Some(prompts) = &prompts
            && !std::mem::replace(&mut self.has_listed_seeds, true)
        {
            self.say(&seeds_in_words(prompts));
        }
        let clock = Instant::now();
        let ending = make(&mut server, setup, &mut trial, &plan, prompts.as_ref());
        let programs = [server.programs.clone(), server.tree.take_activity().programs].concat();
        server.trials += 1;
        // After a time limit or an interrupt, it may still be at work on the request.
        self.running = matches!(ending, Ok(ProcessEnd::Exited(_)) | Err(_)).then_some(server);
        trial.conclude(ending?, clock.elapsed(), &plan, programs.into(), &[])?;
        if let Some(server) = self.running.as_mut().filter(|server| server.trials == 1) {
            server.conditions.take_if(|conditions| !conditions.are_general(&trial.trace));
        }
        Ok(trial)
    }

    /// Searches once for the seeds that a workflow does not declare, starting from `trial`. Returns
    /// whether there are any, which that trial then lacked.
    fn finds_hidden_seeds(&mut self, setup: &TrialSetup, trial: &FinishedTrial) -> Result<bool> {
        let (spec, saved) = (&trial.spec, FoundSeeds::of(trial.dir, &trial.spec));
        let is_telling = trial.ending.is_success() && spec.watched && spec.after.is_empty();
        let search =
            self.running.as_ref().filter(|_| is_telling && saved.read().is_none()).and_then(
                |server| {
                    Some(SeedSearch::after(
                        trial,
                        server.comfyui.as_ref()?,
                        &server.prompts_for(trial, None)?,
                    ))
                },
            );
        let Some(search) = search else { return Ok(false) };
        let plain =
            Spec { may_fail: true, side: spec.side.clone(), ..Spec::plain(spec.seed) }.repeated(1);
        let found = search.run(|input, number| {
            self.say(&format!("trying whether {input} is a seed"));
            let tried = self.render(setup, SCRATCH_TRIAL, &plain, Some((input, number)))?;
            tried.discard()?;
            Ok(tried.ending.is_success().then_some(tried.trace))
        })?;
        for input in &found {
            self.say(&format!("{input} seeds a generator, so it is a seed input too"));
        }
        let has_found = !found.is_empty();
        saved.save(found).map(|()| has_found)
    }

    fn say(&self, line: &str) {
        self.tell.inspect(|tell| tell(line));
    }
}

impl Host for ServerHost<'_> {
    fn attempt<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
    ) -> Result<FinishedTrial<'a>> {
        let trial = self.render(setup, number, spec, None)?;
        if number == SCRATCH_TRIAL || !self.finds_hidden_seeds(setup, &trial)? {
            return Ok(trial);
        }
        trial.discard()?;
        self.unload();
        self.render(setup, number, spec, None)
    }

    fn unload(&mut self) {
        if let Some((server, spares)) = self.running.take().zip(self.spares) {
            spares.offer(server);
        }
    }
}

fn seeds_in_words(Prompts { workflow, seeds, .. }: &Prompts) -> String {
    let with_class =
        |input: &InputName| format!("{input} ({})", workflow.graph.0[&input.node].class_type);
    match seeds.all() {
        [] => "no input is declared as a seed; `--seed-input NODE.INPUT` names one".to_owned(),
        inputs => format!("seed inputs: {}", inputs.iter().map(with_class).join(", ")),
    }
}

/// Sends the trial's requests between the beginning and the end of a session in each process.
fn make(
    server: &mut RunningServer,
    setup: &TrialSetup,
    trial: &mut FinishedTrial,
    plan: &Plan,
    prompts: Option<&Prompts>,
) -> Result<ProcessEnd> {
    let events = trial.folder.join(EVENTS_FILE);
    fs::write(&events, server.start_up.events_for(server.trials)).on_file("write", &events)?;
    if let Some((comfyui, prompts)) = server.comfyui.as_ref().zip(prompts) {
        trial.append_events(&[comfyui.seeds_event(prompts, trial.spec.seed)])?;
    }
    let count = server.agents.begin(&trial.folder.join(PLAN_FILE));
    trial.append_events(&[json!({"event": "workers", "count": count})])?;
    let (stray, connections) = (server.size_of_own_record(), network::connections(server.port));
    let ending = send_all(server, setup, trial, plan, prompts);
    server.let_request_end();
    server.tree.flush_log();
    let mut gaps = Vec::new();
    if !server.agents.end() || server.size_of_own_record() != stray {
        gaps.push("a process of the server that lost touch with seedprobe");
    }
    if prompts.is_none() && network::connections(server.port).is_subset(&connections) {
        gaps.push("whatever answered, as no connection to the server was seen");
    }
    let unseen = |what| json!({"event": "unseen", "what": what, "name": "network"});
    trial.append_events(&Vec::from_iter(gaps.into_iter().map(unseen)))?;
    trial.append_events(&reply::events(&trial.folder))?;
    server.tree.status().map_or(ending, |status| Ok(ProcessEnd::ServerExited(status)))
}

/// Makes each of the plan's calls, until one fails.
fn send_all(
    server: &mut RunningServer,
    setup: &TrialSetup,
    trial: &mut FinishedTrial,
    plan: &Plan,
    prompts: Option<&Prompts>,
) -> Result<ProcessEnd> {
    let limit = setup.limit_for(&trial.spec);
    let mut workflow = server.comfyui.as_mut().zip(prompts);
    let is_primed = workflow
        .as_ref()
        .is_some_and(|(comfyui, prompts)| comfyui.is_primed_for(prompts, &trial.spec));
    let mut ending = ProcessEnd::Interrupted;
    for (place, &seed) in plan.seeds.iter().enumerate().skip(usize::from(is_primed)) {
        let is_last = place + 1 == plan.seeds.len();
        if is_last {
            server.agents.expect_last_request();
        }
        trial.append_events(&[json!({"event": "call"})])?;
        let requests = prepare_requests(trial, place, seed, is_last)?;
        ending = match &mut workflow {
            Some((comfyui, prompts)) => {
                comfyui.run(prompts, trial, &requests[0], is_last, limit)?
            }
            None => client::run(trial, &requests, server.port, limit)?,
        };
        if !ending.is_success() {
            break;
        }
    }
    Ok(ending)
}

/// Gives the call at `place`, and any beside it, a folder, and has `trial` watch for their output.
fn prepare_requests(
    trial: &mut FinishedTrial,
    place: usize,
    seed: Seed,
    is_last: bool,
) -> Result<Vec<Request>> {
    let beside = trial.spec.concurrent_seeds.iter().copied().filter(|_| is_last);
    let (mut requests, mut written) = (Vec::new(), Vec::new());
    for (seed, number) in [seed].into_iter().chain(beside).zip(place + 1..) {
        let folder = match is_last && trial.spec.concurrent_seeds.is_empty() {
            true => trial.folder.clone(),
            false => trial.folder.join(format!("requests/{number:02}")),
        };
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        written.extend(WrittenFiles::watch(trial.target, seed, trial.dir, &folder)?);
        requests.push((seed, folder));
    }
    let mut written = written.into_iter();
    (trial.written, trial.written_beside) = (written.next(), written.collect());
    Ok(requests)
}
