//! A ComfyUI workflow, and the ComfyUI that runs it.

mod classes;
mod file;
mod graph;
pub mod hidden_seeds;
mod one_node;
mod options;
mod seeds;

use std::path::{Path, PathBuf};

pub use self::classes::Classes;
pub use self::graph::{Graph, GraphNode, InputName};
pub use self::one_node::{CHECKED_NODE, workflows_for};
pub use self::options::Placement;
pub use self::seeds::SeedInputs;
use super::placeholder::Pattern;
use crate::base::{OnFile, Result, bail, base_name, shown_path};

pub struct Workflow {
    pub source: WorkflowSource,
    pub graph: Graph,
    /// The inputs that the user has named as seeds.
    pub named_seeds: Vec<InputName>,
    /// The folder that ComfyUI is installed in.
    pub comfyui: PathBuf,
    /// The user's own options for it.
    pub options: Vec<String>,
    /// Where a trial keeps the files that the workflow saved.
    pub outputs: [Pattern; 1],
}

#[derive(Clone, Debug)]
pub enum WorkflowSource {
    File(PathBuf),
    /// It is built around one node.
    Node(CheckedNode),
}

#[derive(Clone, Debug, Default)]
pub struct CheckedNode {
    pub class: String,
    /// Its nodes, which are none until ComfyUI has said what the class takes.
    pub graph: Graph,
    /// The folder of the pack that is being checked, which need not be installed.
    pub pack: Option<PathBuf>,
    /// The only folder that ComfyUI may change, if it runs nodes that the user has not chosen.
    pub confined_to: Option<PathBuf>,
}

impl Workflow {
    pub fn open(
        source: WorkflowSource,
        comfyui: &Path,
        options: &[String],
        seed_inputs: &[String],
    ) -> Result<Self> {
        let graph = match &source {
            WorkflowSource::File(path) => file::read(path)?,
            WorkflowSource::Node(node) => node.graph.clone(),
        };
        if !["main.py", "comfy/cli_args.py"].iter().all(|it| comfyui.join(it).is_file()) {
            let folder = shown_path(comfyui);
            bail!("there is no ComfyUI in {folder}; give `--comfyui` the folder with its main.py");
        }
        let named = seed_inputs.iter().map(|name| graph.inputs_called(name));
        Ok(Self {
            named_seeds: named.collect::<Result<Vec<_>>>()?.concat(),
            comfyui: comfyui.canonicalize().on_file("enter", comfyui)?,
            options: options.to_vec(),
            outputs: [Pattern::out()],
            source,
            graph,
        })
    }

    pub fn name(&self) -> String {
        match &self.source {
            WorkflowSource::File(path) => shown_path(path),
            WorkflowSource::Node(node) => node.class.clone(),
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let WorkflowSource::File(path) = &self.source { Some(path) } else { None }
    }

    pub fn checked_node(&self) -> Option<&CheckedNode> {
        if let WorkflowSource::Node(node) = &self.source { Some(node) } else { None }
    }

    /// The user's options, with those that a probe needs in the place of any that clash.
    pub fn options_for(&self, placement: Placement) -> Vec<String> {
        options::options_beside(&self.options, placement)
    }

    pub fn has_cache(&self) -> bool {
        !options::lacks_cache(&self.options)
    }

    /// The names that ComfyUI may know the pack at a whole path by: its own, and that of a link to it.
    pub fn names_of_pack(&self, pack: &Path) -> Vec<String> {
        let installed =
            self.users_folder("custom_nodes").read_dir().into_iter().flatten().flatten();
        let links = installed.map(|entry| entry.path());
        let paths = links.filter(|link| link.canonicalize().is_ok_and(|whole| whole == pack));
        let name = |path: PathBuf| base_name(&path).trim_end_matches(".py").to_owned();
        paths.chain([pack.to_owned()]).map(name).collect()
    }

    /// The Python of an environment in ComfyUI's own folder, if it has one.
    pub fn own_python(&self) -> Option<PathBuf> {
        let pythons = [".venv", "venv"].map(|it| self.comfyui.join(it).join("bin/python"));
        pythons.into_iter().find(|it| it.is_file())
    }

    /// Where the user's own `input`, `output` or the like is, under their options for ComfyUI.
    pub fn users_folder(&self, kind: &str) -> PathBuf {
        let given = |name: &str| {
            let option = format!("--{name}-directory");
            let words = self.options.iter().flat_map(|word| word.splitn(2, '='));
            words.skip_while(|word| *word != option).nth(1).map(|it| self.comfyui.join(it))
        };
        given(kind).unwrap_or_else(|| given("base").unwrap_or(self.comfyui.clone()).join(kind))
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/target/workflow/mod.rs"]
mod tests;
