//! Starts ComfyUI apart from its user's files, and runs a workflow on it.
//!
//! Its cache is on, as its users have it. A render begins by emptying that of the nodes' outputs, unless
//! the trial is about the cache. The nodes' objects stay.

mod api;
mod folders;
mod seed_search;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, fs, io};

use itertools::Itertools;
use serde_json::{Value, json};

use self::api::{Api, Failure};
use self::folders::Folders;
pub use self::seed_search::{FoundSeeds, SeedSearch};
use super::client::Request;
use crate::base::{OnFile, Result, Seed, bail, secrets};
use crate::exec::finished_trial::{FinishedTrial, ProcessEnd, log_tail};
use crate::target::{
    Classes, Graph, GraphNode, InputName, Placement, SeedInputs, Target, Workflow,
};
use crate::trial::{LOG_FILE, Spec};

const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

pub struct ComfyUi {
    api: Api,
    folders: Folders,
    pub classes: Classes,
    cached: Option<Cached>,
    /// Whether it still has the objects of another probe's nodes.
    has_foreign_objects: bool,
}

/// The latest prompt, if it was a plain render and so has left ordinary outputs in the cache.
struct Cached {
    graph: Graph,
    /// The same with a mark in each node that has been run again.
    marked: Graph,
    reruns: usize,
}

/// What a trial's prompts are made from.
pub struct Prompts<'p> {
    pub workflow: &'p Workflow,
    pub seeds: SeedInputs,
    /// An input that is given another number, to see whether it is a seed.
    pub tried: Option<(&'p InputName, u64)>,
}

impl ComfyUi {
    /// Makes ComfyUI's folders within `folder`, and adds its options to `command`.
    pub fn prepare(
        target: &Target,
        workflow: &Workflow,
        folder: &Path,
        port: u16,
        command: &mut Command,
    ) -> Result<Self> {
        let placement = place(target, command);
        command.current_dir(&workflow.comfyui).args(workflow.options_for(placement));
        command.args(["--listen", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--disable-auto-launch", "--database-url", "sqlite:///:memory:"]);
        command.env("SEEDPROBE_COMFYUI", &workflow.comfyui);
        let folders = Folders::create(workflow, folder, command)?;
        if let Some(node) = workflow.checked_node() {
            command.env("SEEDPROBE_NODE_PACK", node.pack.clone().unwrap_or_default());
            node.confined_to.iter().for_each(|_| folders.take_temporary_files(command));
        }
        let (api, classes) = (Api::at(port), Classes::default());
        Ok(Self { api, folders, classes, cached: None, has_foreign_objects: false })
    }

    pub fn learn_classes(&mut self) -> io::Result<()> {
        self.api.classes().map(|classes| self.classes = classes)
    }

    /// Has the next render begin with nothing of the earlier ones.
    pub fn begin_anew(&mut self) -> io::Result<()> {
        (self.cached, self.has_foreign_objects) = (None, true);
        self.folders.empty_output()
    }

    /// Whether the cache holds what the trial of `spec` would first have to fill it with.
    pub fn is_primed_for(&self, prompts: &Prompts, spec: &Spec) -> bool {
        let is_same = |cached: &Cached| cached.graph == self.filled(prompts, spec.seed, None);
        spec.rerun_node.is_some() && self.cached.as_ref().is_some_and(is_same)
    }

    /// The event that tells which inputs are seeds, and what they get for `seed`.
    pub fn seeds_event(&self, prompts: &Prompts, seed: Seed) -> Value {
        let (graph, seeds) = (self.filled(prompts, seed, None), &prompts.seeds);
        let values = seeds.varied().map(|input| graph.value(input).to_string()).collect_vec();
        let (inputs, unvaried) = (seeds.described(&graph), seeds.unvaried_nodes(&graph));
        json!({"event": "seeds", "inputs": inputs, "unvaried": unvaried, "values": values})
    }

    pub fn filled(&self, prompts: &Prompts, seed: Seed, other: Option<(usize, Seed)>) -> Graph {
        let mut graph = prompts.seeds.fill(&prompts.workflow.graph, &self.classes, seed, other);
        prompts.tried.into_iter().for_each(|(input, number)| graph.set_number(input, number));
        graph
    }

    /// Runs the workflow, and fetches the files that it saves. It ends as a client would.
    pub fn run(
        &mut self,
        prompts: &Prompts,
        trial: &FinishedTrial,
        (seed, folder): &Request,
        is_last: bool,
        limit: Option<Duration>,
    ) -> Result<ProcessEnd> {
        let (spec, name) = (&trial.spec, prompts.workflow.name());
        let mut nodes = prompts.workflow.graph.nodes();
        if let Some(node) = nodes.find(|node| self.classes.0[&node.class].is_null()) {
            let log = trial.server_log.iter().map(|log| log_tail(log)).join("");
            bail!("ComfyUI cannot run {name}: it lacks the class of {node}{log}");
        }
        self.folders.copy_named_files(prompts.workflow)?;
        let graph = self.filled(prompts, *seed, spec.reseeded_input.filter(|_| is_last));
        let rerun = spec.rerun_node.as_ref().filter(|_| is_last).zip(self.cached.take());
        let (prompt, emptied) = match rerun {
            Some((node, mut cached)) => {
                cached.reruns += 1;
                cached.marked.mark(node, cached.reruns);
                (cached, Ok(()))
            }
            None => {
                let emptied = self.empty_cache(&graph, limit);
                (Cached { marked: graph.clone(), graph, reruns: 0 }, emptied)
            }
        };
        let finished = match emptied.and_then(|()| self.api.run(&prompt.marked, limit)) {
            Ok(finished) => finished,
            Err(failure) => return end_for(failure, trial, &name),
        };
        if prompt.reruns == 0 && finished.has_cached_nodes() {
            bail!("ComfyUI kept its cache when it was to be emptied; pass `-- --cache-none`");
        } else if prompt.reruns > 0 && !prompts.workflow.has_cache() {
            let message = "ComfyUI's cache, as `--cache-none` turns it off";
            trial.append_events(&[json!({"event": "untested", "message": message})])?;
        }
        self.cached = Some(prompt).filter(|_| spec.is_ordinary());
        let out = folder.join("out");
        if self.api.fetch_outputs(&finished, &out).on_file("fetch ComfyUI's output to", &out)? == 0
        {
            match prompts.workflow.checked_node() {
                Some(_) => bail!("{name} gives no output with these inputs; `--arg` sets others"),
                None => {
                    bail!("{name} saves no file; add a node such as Save Image or Preview Image")
                }
            }
        }
        Ok(ProcessEnd::Exited(ExitStatus::default()))
    }

    /// Sends a prompt that runs none of the nodes of `graph`. ComfyUI then drops every output that is
    /// not of that prompt, and keeps the object of each node that it names.
    fn empty_cache(&mut self, graph: &Graph, limit: Option<Duration>) -> Result<(), Failure> {
        let mut idle = graph.clone();
        let keeps_objects = !std::mem::take(&mut self.has_foreign_objects);
        idle.0.retain(|_, node| keeps_objects && !self.classes.is_output(&node.class_type));
        graph.0.keys().for_each(|id| idle.mark(id, 0));
        let output = GraphNode::new("PreviewAny", [("source".to_owned(), json!(""))]);
        idle.0.insert("seedprobe".to_owned(), output);
        self.api.run(&idle, limit).map(drop)
    }
}

/// Shows ComfyUI only the GPU of `--device cuda:N`, and says who has chosen where it renders.
fn place(target: &Target, command: &mut Command) -> Placement {
    if target.device.as_ref().map_or(!target.may_have_gpu(), |device| device.is_cpu()) {
        return Placement::Cpu;
    }
    if let Some(index) = target.device.as_ref().and_then(|device| device.index()) {
        let nth = |list: &str| Some(list.split(',').nth(index.parse().ok()?)?.to_owned());
        let gpu =
            env::var(VISIBLE_GPUS).map_or(index.to_owned(), |list| nth(&list).unwrap_or_default());
        command.env(VISIBLE_GPUS, gpu);
    }
    let is_chosen = command.get_envs().any(|(name, _)| name == VISIBLE_GPUS);
    if is_chosen { Placement::ChosenGpu } else { Placement::Open }
}

/// How a trial of the workflow `name` ends after `failure`. A refusal is the user's input at fault,
/// unless the trial has a value that it may not take.
fn end_for(failure: Failure, trial: &FinishedTrial, name: &str) -> Result<ProcessEnd> {
    let cause = match failure {
        Failure::Interrupted => return Ok(ProcessEnd::Interrupted),
        Failure::TimedOut(limit) => return Ok(ProcessEnd::TimedOut(limit)),
        Failure::Refused(causes) if !trial.spec.may_fail => {
            bail!("ComfyUI cannot run {name}: {causes}")
        }
        Failure::Refused(cause) | Failure::Failed(cause) => cause,
    };
    let log = trial.folder.join(LOG_FILE);
    fs::write(&log, secrets::hide(&cause).as_ref()).on_file("write", &log)?;
    Ok(ProcessEnd::Exited(ExitStatus::from_raw(1 << 8)))
}
