//! Hosts a renderer that is a server: a trial is what its processes do while a request runs.
//!
//! Nothing in the server is set back between requests.

mod agents;
mod client;
mod comfyui;
mod network;
mod reply;
mod running;
mod start_up;

use std::fs;
use std::time::Instant;

use serde_json::json;

use self::agents::Agents;
use self::client::Request;
use self::running::RunningServer;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::setup::TrialSetup;
use super::warm::Host;
use super::written_files::WrittenFiles;
use crate::base::{OnFile, Result, Seed};
use crate::protocol::Plan;
use crate::trial::{EVENTS_FILE, PLAN_FILE, Spec, Turn};

pub struct ServerHost {
    running: Option<RunningServer>,
    agents: Agents,
    starts: usize,
}

impl ServerHost {
    pub fn new() -> Result<Self> {
        let agents = Agents::listen().on_file("open a socket in", &std::env::temp_dir())?;
        Ok(Self { running: None, agents, starts: 0 })
    }

    /// Sends the trial's requests between the beginning and the end of a session in each process.
    fn make(
        &mut self,
        server: &mut RunningServer,
        setup: &TrialSetup,
        trial: &mut FinishedTrial,
        plan: &Plan,
    ) -> Result<ProcessEnd> {
        let events = trial.folder.join(EVENTS_FILE);
        fs::write(&events, server.start_up.events_for(server.trials)).on_file("write", &events)?;
        let count = self.agents.begin(&trial.folder.join(PLAN_FILE));
        trial.append_events(&[json!({"event": "workers", "count": count})])?;
        let (stray, connections) = (server.size_of_own_record(), network::connections(server.port));
        let limit = setup.limit_for(&trial.spec);
        let mut ending = ProcessEnd::Interrupted;
        for (place, &seed) in plan.seeds.iter().enumerate() {
            let is_last = place + 1 == plan.seeds.len();
            if is_last {
                self.agents.expect_last_request();
            }
            trial.append_events(&[json!({"event": "call"})])?;
            let requests = prepare_requests(trial, place, seed, is_last)?;
            ending = server.send(trial, &requests, is_last, limit)?;
            if !ending.is_success() {
                break;
            }
        }
        server.let_request_end();
        server.tree.flush_log();
        let mut gaps = Vec::new();
        if !self.agents.end() || server.size_of_own_record() != stray {
            gaps.push("a process of the server that lost touch with seedprobe");
        }
        if network::connections(server.port).is_subset(&connections) {
            gaps.push("whatever answered, as no connection to the server was seen");
        }
        let unseen = |what| json!({"event": "unseen", "what": what, "name": "network"});
        trial.append_events(&Vec::from_iter(gaps.into_iter().map(unseen)))?;
        trial.append_events(&reply::events(&trial.folder))?;
        Ok(server.tree.status().map_or(ending, ProcessEnd::ServerExited))
    }
}

impl Host for ServerHost {
    fn attempt<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
    ) -> Result<FinishedTrial<'a>> {
        let (mut trial, plan) = setup.prepare(number, spec, |plan, _| {
            plan.server = Some(self.agents.address());
            plan.requests = 1 + spec.concurrent_seeds.len();
            plan.watch_changes =
                self.running.is_some() && spec.is_at_low_ends() && plan.nodes.is_empty();
        })?;
        let mut server = match self.running.take() {
            Some(server) => server,
            None => {
                self.starts += 1;
                let folder = trial.dir.server(number, self.starts);
                RunningServer::start(setup, &trial, &plan, folder, &mut self.agents)?
            }
        };
        trial.turn = Turn { load: self.starts, earlier: server.trials, failed_later: false };
        trial.server_log = Some(server.log());
        let clock = Instant::now();
        let ending = self.make(&mut server, setup, &mut trial, &plan)?;
        let programs = [server.programs.clone(), server.tree.take_programs()].concat();
        server.trials += 1;
        // After a time limit or an interrupt, it may still be at work on the request.
        self.running = matches!(ending, ProcessEnd::Exited(_)).then_some(server);
        trial.conclude(ending, clock.elapsed(), &plan, programs, &[]).map(|()| trial)
    }

    fn unload(&mut self) {
        self.running = None;
    }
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
