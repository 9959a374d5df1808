//! `seedprobe check --node`: one node of ComfyUI's with no workflow, or every node of a pack.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tracing::subscriber::NoSubscriber;

use super::check::Arguments;
use super::examine::Examination;
use super::output;
use super::publish::Publisher;
use crate::base::{Error, Exit, OnFile, Result, Seed, bail, counted, listed, shown_path};
use crate::exec::{SpareServers, log_of_first_start, node_classes};
use crate::experiment::{Inputs, Journal, Purpose, Slots, warm_survey};
use crate::report::{Failure, Run, StoredRun, node_rows};
use crate::target::{CHECKED_NODE, CheckedNode, Classes, Graph, workflows_for};
use crate::trial::RunDir;

/// How many classes or inputs an error lists.
const MOST_NAMED: usize = 8;

/// The checks of some nodes, which share their starts of ComfyUI.
struct NodeChecks<'a> {
    arguments: &'a Arguments,
    slots: &'a Slots,
    spares: SpareServers,
    /// What each of them has in common.
    setting: CheckedNode,
}

/// `chosen` is a class, or the folder or the file of a pack.
pub fn run(arguments: &Arguments, chosen: &str) -> Result<Exit> {
    let publisher = arguments.publisher(None)?;
    let slots = match arguments.effort.begin() {
        Ok(slots) => slots,
        Err(error) => return publisher.conclude(None, Err(error)),
    };
    let run_dir = arguments.output.run_dir.as_deref();
    let checks =
        |setting| NodeChecks { arguments, slots: &slots, spares: SpareServers::default(), setting };
    let Some(pack) = pack_at(Path::new(chosen)) else {
        let run = checks(CheckedNode::default()).check_alone(chosen, run_dir);
        return publisher.conclude(None, run.map(StoredRun::from));
    };
    let check_pack = |dir: &RunDir| {
        let confined_to = Some(dir.path().to_owned());
        let setting =
            CheckedNode { pack: Some(pack.clone()), confined_to, ..CheckedNode::default() };
        checks(setting).check_pack(Path::new(chosen), &pack, dir, &publisher)
    };
    match RunDir::fill_or_resume(run_dir, check_pack) {
        Ok(run) => publisher.finish(&run).inspect(|_| run.free_variations()),
        error => publisher.conclude(Some(Path::new(chosen)), error),
    }
}

/// The whole path of the pack at `path`, if there is one. A folder may well be named like a class.
fn pack_at(path: &Path) -> Option<PathBuf> {
    let is_module = path.is_file() && path.extension().is_some_and(|ending| ending == "py");
    (is_module || path.join("__init__.py").is_file()).then(|| path.canonicalize().ok())?
}

impl NodeChecks<'_> {
    fn check_alone(self, class: &str, run_dir: Option<&Path>) -> Result<Run> {
        let scratch = tempfile::tempdir().on_file("write to", &std::env::temp_dir())?;
        // The servers are stopped before their folder goes.
        let checks = self;
        let classes = checks.classes(&RunDir::create(Some(scratch.path()))?)?;
        if !classes.0[class].is_object() {
            return Err(unknown_class(&classes, class));
        }
        let given = &checks.arguments.target.settings().args;
        let graphs = workflows_for(&classes, class, given).map_err(|cause| {
            Error::Input(format!(
                "{class} cannot be checked by itself: {cause}; put it in a workflow"
            ))
        })?;
        let inputs = &graphs[0].0[CHECKED_NODE].inputs;
        if let Some((name, _)) = given.iter().find(|(name, _)| !inputs.contains_key(name)) {
            bail!("{class} has no input `{name}`; it has {}", listed(inputs.keys(), MOST_NAMED));
        }
        checks.check_first_that_runs(class, &graphs, run_dir)
    }

    /// `given` is the path of the `pack` as the user wrote it.
    fn check_pack(
        self,
        given: &Path,
        pack: &Path,
        dir: &RunDir,
        publisher: &Publisher,
    ) -> Result<StoredRun> {
        Journal::open(
            dir,
            &format!("a check of the nodes in {}", pack.display()),
            Inputs::default(),
        )?;
        dir.forget_its_end();
        let classes = self.classes(dir)?;
        let target = self.arguments.load_node(self.setting.clone())?.target;
        let names =
            target.workflow().map(|workflow| workflow.names_of_pack(pack)).unwrap_or_default();
        let own = classes.of_pack(&names);
        if own.is_empty() {
            return Err(no_nodes_in(given, &names, &log_of_first_start(dir)));
        }
        let width = own.iter().map(|class| class.chars().count()).max().unwrap_or(0);
        let mut results = Vec::new();
        for (class, number) in own.iter().zip(1..) {
            let graphs =
                match workflows_for(&classes, class, &self.arguments.target.settings().args) {
                    Ok(graphs) => graphs,
                    Err(cause) => {
                        self.print(&node_rows::skipped(class, &cause, width))?;
                        continue;
                    }
                };
            let name = class.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            let own_dir = dir.path().join(format!("{number:03}-{name:.80}"));
            let result =
                match quietly(|| self.check_first_that_runs(class, &graphs, Some(&own_dir))) {
                    Err(error @ (Error::Interrupted(_) | Error::Bound(_))) => return Err(error),
                    result => result.map(Box::new).map_err(|error| Failure::of_node(class, &error)),
                };
            publisher.print_among_many(&result, &node_rows::checked(&result, width))?;
            results.push(result);
        }
        if results.is_empty() {
            bail!(
                "no node of {} can be checked by itself; put them in a workflow",
                shown_path(given)
            );
        }
        if !self.arguments.output.json {
            output::show(&node_rows::details(&results))?;
        }
        let (nodes, starts) = (counted(own.len(), "node"), counted(self.spares.starts(), "start"));
        self.print(&format!("\n{} of {nodes} checked, in {starts} of ComfyUI", results.len()))?;
        StoredRun::save_folder(dir, &results)?;
        Ok(StoredRun::Folder(results, dir.clone()))
    }

    /// Prints text that has no JSON form, and so goes to stderr under `--json`.
    fn print(&self, text: &str) -> Result<()> {
        if !self.arguments.output.json {
            return output::show(text);
        }
        output::tell(&format!("{}\n", text.trim_end()));
        Ok(())
    }

    /// Starts ComfyUI with its files in `dir`, and asks what it has.
    fn classes(&self, dir: &RunDir) -> Result<Classes> {
        let probe = self.arguments.load_node(self.setting.clone())?;
        node_classes(&probe.target, dir, &warm_survey(Seed::USUAL), &self.spares)
    }

    /// Checks the first of `graphs` that the node does not fail on, or else the last.
    fn check_first_that_runs(
        &self,
        class: &str,
        graphs: &[Graph],
        run_dir: Option<&Path>,
    ) -> Result<Run> {
        let mut result = self.check(class, graphs[0].clone(), run_dir);
        for (graph, number) in graphs[1..].iter().zip(2..) {
            let Err(Error::Renderer(_)) = result else { break };
            tracing::warn!("{class} fails on those test values, so it is given others");
            let own_dir = run_dir.map(|dir| dir.join(format!("attempt-{number}")));
            result = self.check(class, graph.clone(), own_dir.as_deref());
        }
        result
    }

    fn check(&self, class: &str, graph: Graph, run_dir: Option<&Path>) -> Result<Run> {
        let node = CheckedNode { class: class.to_owned(), graph, ..self.setting.clone() };
        let examination = Examination {
            probe: &self.arguments.load_node(node)?,
            purpose: Purpose::Check,
            effort: &self.arguments.effort,
            slots: self.slots,
            spares: Some(&self.spares),
            is_in_folder: self.setting.pack.is_some(),
        };
        examination.run(run_dir, |_, _| Ok(()))
    }
}

/// The error for a pack that ComfyUI knows no node of, with what its `log` says of those `names`.
fn no_nodes_in(pack: &Path, names: &[String], log: &Path) -> Error {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let is_of_pack = |line: &&str| {
        line.contains("Cannot import") && names.iter().any(|name| line.contains(name))
    };
    let cause = text.lines().rfind(is_of_pack).and_then(|line| line.split_once("custom nodes: "));
    let cause = match cause {
        Some((_, cause)) if cause.contains("Permission denied") => format!(
            ", as its import failed: {cause}. A pack may change no file during this check, so start \
             ComfyUI with it once by itself"
        ),
        Some((_, cause)) => format!(", as its import failed: {cause}"),
        None => String::new(),
    };
    Error::Input(format!(
        "ComfyUI has no node from {}{cause}; its log is {}",
        shown_path(pack),
        shown_path(log)
    ))
}

/// Does `work` without its warnings, unless `-v` was given. They would not say which node they are of.
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    match tracing::enabled!(tracing::Level::INFO) {
        true => work(),
        false => tracing::subscriber::with_default(NoSubscriber::default(), work),
    }
}

fn unknown_class(classes: &Classes, wanted: &str) -> Error {
    let letters =
        |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let is_like = |name: &str| letters(name).contains(&letters(wanted));
    let all = classes.0.as_object().into_iter().flatten();
    let alike = all.filter(|(name, class)| {
        is_like(name) || class["display_name"].as_str().is_some_and(is_like)
    });
    let advice = match alike.map(|(name, _)| name).collect_vec() {
        _ if Path::new(wanted).is_dir() => {
            "that folder is no pack, as it has no __init__.py".to_owned()
        }
        names if names.is_empty() => {
            "give a key of an installed pack's NODE_CLASS_MAPPINGS, or the path of a pack"
                .to_owned()
        }
        names => format!("did you mean {}?", listed(names, MOST_NAMED)),
    };
    Error::Input(format!("ComfyUI has no class of node called `{wanted}`; {advice}"))
}
