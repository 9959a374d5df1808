//! What every executor does around a render: it makes the trial's folder and plan, sets its time
//! limit, and keeps a repeat apart in time from its original.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use super::agent::Agent;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::process::{Confinement, ProcessTree, Supervision, launch};
use super::written_files::WrittenFiles;
use super::{CLOCK_TICK, ExecOptions, interrupted};
use crate::base::{Error, OnFile, Result, write_json};
use crate::protocol::{Flag, Pick, Plan};
use crate::target::{Renderer, Server, Target};
use crate::trial::{PLAN_FILE, RunDir, Side, Spec, plan_for};

/// The time limit of the first render.
pub const FIRST_LIMIT: Duration = Duration::from_secs(3600);
/// A later render may take this many times as long as the first, and `SLACK` more.
const TIMES_THE_FIRST: u32 = 10;
const SLACK: Duration = Duration::from_secs(60);
/// Further repeats may share a second with each other, or hundreds would take minutes.
const MOST_REPEATS_APART: u32 = 4;

pub struct TrialSetup<'a> {
    pub target: &'a Target,
    dir: &'a RunDir,
    options: ExecOptions<'a>,
    agent: Option<Agent>,
    /// Makes the values that replace a draw of entropy this run's own.
    entropy_salt: String,
    /// How long the first render took, by the side of a comparison that it was of.
    first_took: HashMap<Option<Side>, Duration>,
    ended: HashMap<Spec, Instant>,
    /// When the latest repeat ended whose own code read the clock.
    clock_read: Option<Instant>,
}

impl<'a> TrialSetup<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, options: ExecOptions<'a>) -> Result<Self> {
        use Renderer::{Attached, Command, Python, Workflow};
        let runs_python =
            matches!(target.renderer, Python(_) | Command(_) | Attached(_) | Workflow(_));
        let agent = runs_python.then(|| Agent::install(&dir.path().join("agent"))).transpose()?;
        let (entropy_salt, (first_took, ended)) = (dir.salt()?, Default::default());
        Ok(Self { target, dir, options, agent, entropy_salt, first_took, ended, clock_read: None })
    }

    fn target_of(&self, spec: &Spec) -> &'a Target {
        spec.side.as_ref().map_or(self.target, |side| &self.options.sides[side.number])
    }

    /// Makes the folder of trial `number`, with its plan as `adapt` leaves it. The trial counts as
    /// interrupted until it is known to have ended otherwise.
    pub fn prepare(
        &self,
        number: usize,
        spec: &Spec,
        adapt: impl FnOnce(&mut Plan, Option<&Agent>),
    ) -> Result<(FinishedTrial<'a>, Plan)> {
        let (dir, target) = (self.dir, self.target_of(spec));
        if interrupted() {
            return Err(Error::Interrupted(dir.path().to_owned()));
        }
        let (folder, mut plan) = (dir.trial(number), plan_for(target, spec));
        plan.entropy_salt.clone_from(&self.entropy_salt);
        plan.loans = spec.loans.map(|number| dir.loans().join(number.to_string()));
        if self.options.notes_ops && plan.describe {
            plan.noted_ops = Flag::all().flat_map(Flag::ops).map(|&op| op.to_owned()).collect();
        }
        // The agent hides whatever the plan names, which is safe only in a confined process.
        if !target.can_be_confined() || !Confinement::is_available() {
            plan.hidden_files.clear();
        }
        adapt(&mut plan, self.agent.as_ref());
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        write_json(&folder.join(PLAN_FILE), &plan)?;
        let trial = FinishedTrial {
            target,
            dir,
            spec: spec.clone(),
            ending: ProcessEnd::Interrupted,
            written: WrittenFiles::watch(target, spec.seed, dir, &folder)?,
            folder,
            written_beside: Vec::new(),
            server_log: None,
            trace: Default::default(),
            determinism_errors: Default::default(),
            started: SystemTime::now(),
            took: Duration::ZERO,
            later_failure: None,
            turn: Default::default(),
        };
        Ok((trial, plan))
    }

    /// Starts the renderer's process for a trial that is prepared.
    pub fn start(&self, trial: &FinishedTrial, plan: &Plan, input: Stdio) -> Result<ProcessTree> {
        let (target, folder) = (trial.target, &trial.folder);
        let python_path = self.agent.as_ref().map(|agent| &*agent.python_path);
        let mut command = launch::renderer(target, plan, folder, python_path, self.options.gpu)?;
        command.stdin(input);
        let logs = launch::logs_in(target, folder)?;
        let has_own_code =
            !matches!(target.renderer, Renderer::TorchScript(_) | Renderer::SelfTest);
        let tapping = (plan.watch && has_own_code).then(|| Box::new(plan.clone()));
        let supervision = match target.launcher {
            Some(_) => Supervision::Launcher,
            None if plan.hidden_files.is_empty() => Supervision::Traced(None, tapping),
            None => Supervision::Traced(Some(confinement_for(plan, trial)?), tapping),
        };
        ProcessTree::start(command, &folder.join(PLAN_FILE), logs, supervision)
            .map_err(|cause| launch::cannot_start(target, &cause))
    }

    /// The command that starts a server on `port`, with the plan of its start-up in `folder`.
    pub fn server_command(
        &self,
        target: &Target,
        server: &Server,
        plan: &Plan,
        folder: &Path,
        port: u16,
    ) -> Result<Command> {
        let python_path = self.agent.as_ref().map(|agent| &*agent.python_path);
        let gpu = self.options.gpu;
        let mut command = launch::watched(target, &server.program, plan, folder, python_path, gpu)?;
        let value = launch::with_port(target.placeholders(plan.seed(), folder), port);
        command.args(server.arguments.iter().map(|argument| argument.fill(&value)));
        Ok(command)
    }

    /// How long ago the latest render ended that `spec` must not share the clock's second with: the
    /// one that it repeats, or another repeat that read the clock.
    pub fn since_original(&self, spec: &Spec) -> Option<Duration> {
        let original = self.ended.get(&Spec { keeps_noise: false, ..spec.original() });
        let original = original.filter(|_| spec.repeat > 0 || spec.is_at_low_ends());
        let is_held = spec.needs_new_process || (1..=MOST_REPEATS_APART).contains(&spec.repeat);
        let other = self.clock_read.as_ref().filter(|_| is_held);
        original.max(other).map(Instant::elapsed)
    }

    pub fn let_clock_tick(&self, spec: &Spec) {
        if let Some(elapsed) = self.since_original(spec) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(elapsed));
        }
    }

    pub fn limit_for(&self, spec: &Spec) -> Option<Duration> {
        // The first render says nothing about the time that picking values or hashing ops takes,
        // or about the wait in a cluster's queue.
        let picks = spec.held.iter().chain(&spec.perturbation).any(|it| it.level.pick != Pick::Any);
        let slack = if picks { FIRST_LIMIT } else { SLACK };
        let target = self.target;
        let has_default =
            !self.options.is_long_job && spec.ops.is_none() && target.launcher.is_none();
        let default = self
            .first_took
            .get(&spec.side)
            .map_or(FIRST_LIMIT, |&took| took * TIMES_THE_FIRST + slack);
        // A server's limit is for each request, and any other renderer's for all its calls.
        let calls = if target.server.is_some() { 1 } else { spec.after.len() as u32 + 1 };
        target.timeout.or(has_default.then_some(default)).map(|limit| limit.saturating_mul(calls))
    }

    pub fn note_ended(&mut self, trial: &FinishedTrial) {
        if trial.trace.reads_time && trial.spec.repeat > 0 {
            self.clock_read = Some(Instant::now());
        }
        self.first_took.entry(trial.spec.side.clone()).or_insert(trial.took);
        // A repeat with its unseeded draws held is there to show what else changes, such as the clock.
        if trial.spec.repeat == 0
            || (trial.spec.ends.is_some() && trial.spec.repeat < MOST_REPEATS_APART)
        {
            self.ended.insert(Spec { keeps_noise: false, ..trial.spec.original() }, Instant::now());
        }
    }
}

fn confinement_for(plan: &Plan, trial: &FinishedTrial) -> Result<Confinement> {
    let mut users_paths = plan.hidden_files.clone();
    users_paths.push(trial.target.folder.clone());
    Confinement::to_folder(&trial.folder, &users_paths)
        .on_file("confine the render to", &trial.folder)
}
