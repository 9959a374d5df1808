//! A ComfyUI workflow: its nodes, and the ComfyUI that runs it.

mod file;
mod options;
mod seeds;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::seeds::SeedInputs;
use super::placeholder::Pattern;
use crate::base::{OnFile, Result, bail, listed, shown_path};
use crate::protocol::Node;

/// How many nodes or inputs an error lists.
const MOST_NAMED: usize = 20;

pub struct Workflow {
    pub file: PathBuf,
    pub graph: Graph,
    /// The folder that ComfyUI is installed in.
    pub comfyui: PathBuf,
    /// The user's own options for it.
    pub options: Vec<String>,
    /// Where a trial keeps the files that the workflow saved.
    pub outputs: [Pattern; 1],
}

/// The nodes by their ids, as ComfyUI's API takes them. Some nodes go by the order of their inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graph(pub IndexMap<String, GraphNode>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GraphNode {
    pub class_type: String,
    #[serde(default)]
    pub inputs: IndexMap<String, Value>,
    #[serde(default, rename = "_meta", skip_serializing_if = "Value::is_null")]
    meta: Value,
}

impl Workflow {
    pub fn open(file: &Path, comfyui: &Path, options: &[String]) -> Result<Self> {
        let graph = file::read(file)?;
        if !["main.py", "comfy/cli_args.py"].iter().all(|it| comfyui.join(it).is_file()) {
            let folder = shown_path(comfyui);
            bail!("there is no ComfyUI in {folder}; give `--comfyui` the folder with its main.py");
        }
        let comfyui = comfyui.canonicalize().on_file("enter", comfyui)?;
        let (file, options, outputs) = (file.to_owned(), options.to_vec(), [Pattern::out()]);
        Ok(Self { file, graph, comfyui, options, outputs })
    }

    /// The user's options, with those that a start needs in the place of any that clash.
    pub fn options_for(&self, has_cache: bool, is_on_cpu: bool) -> Vec<String> {
        options::options_beside(&self.options, has_cache, is_on_cpu)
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

impl Graph {
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.0.keys().map(|id| self.node(id))
    }

    /// Each input that is a text, with its name.
    pub fn texts(&self) -> Vec<(String, String)> {
        let inputs = self.0.values().flat_map(|node| &node.inputs);
        inputs.filter_map(|(name, it)| Some((name.clone(), it.as_str()?.to_owned()))).collect()
    }

    fn node(&self, id: &str) -> Node {
        let GraphNode { class_type: class, meta, .. } = &self.0[id];
        let title = meta["title"].as_str().unwrap_or(class).to_owned();
        Node { id: id.to_owned(), title, class: class.clone() }
    }

    /// Sets the input `NODE.INPUT`. The value is read as JSON, unless the input is a text.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let inputs =
            name.split_once('.').and_then(|(id, input)| Some((self.0.get_mut(id)?, input)));
        let Some((node, input)) = inputs else {
            let nodes = self.0.iter().map(|(id, node)| format!("{id} ({})", node.class_type));
            bail!(
                "the workflow has no input `{name}`; write NODE.INPUT, such as 3.steps. Its nodes \
                 are {}",
                listed(nodes, MOST_NAMED)
            );
        };
        let known = listed(node.inputs.keys(), MOST_NAMED);
        let Some(slot) = node.inputs.get_mut(input) else {
            bail!("the workflow has no input `{name}`; that node has {known}");
        };
        *slot =
            serde_json::from_str(value).ok().filter(|_| !slot.is_string()).unwrap_or(value.into());
        Ok(())
    }

    /// Has ComfyUI run a node again, though nothing has changed. Its cache goes by all of a node's
    /// inputs, and the node is given only those that it declares.
    pub fn rerun(&mut self, id: &str) {
        if let Some(node) = self.0.get_mut(id) {
            node.inputs.insert("seedprobe_rerun".to_owned(), true.into());
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/target/workflow.rs"]
mod tests;
