//! The nodes of a workflow and their links.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Result, bail, listed};
use crate::protocol::Node;

/// How many nodes or inputs an error lists.
const MOST_NAMED: usize = 20;

/// The nodes by their ids, as ComfyUI's API takes them. Some nodes go by the order of their inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph(pub IndexMap<String, GraphNode>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphNode {
    pub class_type: String,
    #[serde(default)]
    pub inputs: IndexMap<String, Value>,
    #[serde(default, rename = "_meta", skip_serializing_if = "Value::is_null")]
    meta: Value,
}

/// One input of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InputName {
    pub node: String,
    pub name: String,
}

impl std::fmt::Display for InputName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}.{}", self.node, self.name)
    }
}

impl GraphNode {
    pub fn new(class: &str, inputs: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self {
            class_type: class.to_owned(),
            inputs: inputs.into_iter().collect(),
            meta: Value::Null,
        }
    }
}

impl Graph {
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.0.keys().map(|id| self.node(id))
    }

    pub fn node(&self, id: &str) -> Node {
        let GraphNode { class_type: class, meta, .. } = &self.0[id];
        let title = meta["title"].as_str().unwrap_or(class).to_owned();
        Node { id: id.to_owned(), title, class: class.clone() }
    }

    pub fn inputs(&self) -> impl Iterator<Item = InputName> {
        self.0.iter().flat_map(|(id, node)| {
            node.inputs.keys().map(|name| InputName { node: id.clone(), name: name.clone() })
        })
    }

    pub fn value(&self, input: &InputName) -> &Value {
        &self.0[&input.node].inputs[&input.name]
    }

    /// The id of the node that `input` is linked to.
    pub fn feeder(&self, input: &InputName) -> Option<&String> {
        Some(self.0.get_key_value(self.value(input)[0].as_str()?)?.0)
    }

    /// The nodes `ids`, and all that are fed by them through any number of links.
    pub fn downstream_of(&self, mut ids: BTreeSet<String>) -> BTreeSet<String> {
        loop {
            let is_fed = |input: &InputName| {
                !ids.contains(&input.node) && self.feeder(input).is_some_and(|id| ids.contains(id))
            };
            let next = Vec::from_iter(self.inputs().filter(is_fed).map(|input| input.node));
            if next.is_empty() {
                return ids;
            }
            ids.extend(next);
        }
    }

    /// Each input that is a text, with its name.
    pub fn texts(&self) -> Vec<(String, String)> {
        let inputs = self.0.values().flat_map(|node| &node.inputs);
        inputs.filter_map(|(name, it)| Some((name.clone(), it.as_str()?.to_owned()))).collect()
    }

    /// The inputs that `NODE.INPUT` names. `NODE` is an id, or else a class or a title.
    pub fn inputs_called(&self, text: &str) -> Result<Vec<InputName>> {
        let rest_after = |name: &str| text.strip_prefix(name)?.strip_prefix('.');
        let named_by = |name_of: fn(&Node) -> &str| {
            let named = self.nodes().filter_map(|node| {
                Some(InputName { name: rest_after(name_of(&node))?.to_owned(), node: node.id })
            });
            Some(Vec::from_iter(named)).filter(|inputs| !inputs.is_empty())
        };
        let named = named_by(|node| &node.id)
            .or_else(|| named_by(|node| &node.class))
            .or_else(|| named_by(|node| &node.title));
        let Some(named) = named else {
            let nodes = self.0.iter().map(|(id, node)| format!("{id} ({})", node.class_type));
            bail!(
                "the workflow has no input `{text}`; write NODE.INPUT, such as 3.steps. Its nodes \
                 are {}",
                listed(nodes, MOST_NAMED)
            );
        };
        for input in &named {
            let own = &self.0[&input.node].inputs;
            if !own.contains_key(&input.name) {
                let known = listed(own.keys(), MOST_NAMED);
                bail!("the workflow has no input `{text}`; that node has {known}");
            }
        }
        Ok(named)
    }

    /// Sets the input `NODE.INPUT`. The value is read as JSON, unless the input is a text.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        for input in self.inputs_called(name)? {
            let slot = &mut self.0[&input.node].inputs[&input.name];
            let parsed = serde_json::from_str(value).ok().filter(|_| !slot.is_string());
            *slot = parsed.unwrap_or(value.into());
        }
        Ok(())
    }

    /// Gives an input a whole number, as a text if it holds one.
    pub fn set_number(&mut self, input: &InputName, number: u64) {
        let slot = &mut self.0[&input.node].inputs[&input.name];
        *slot = if slot.is_string() { number.to_string().into() } else { number.into() };
    }

    /// Has ComfyUI run a node again, unless it has cached it with this `mark`. Its cache goes by all of
    /// a node's inputs, and the node is given only those that it declares.
    pub fn mark(&mut self, id: &str, mark: usize) {
        if let Some(node) = self.0.get_mut(id) {
            node.inputs.insert("seedprobe_rerun".to_owned(), mark.into());
        }
    }
}
