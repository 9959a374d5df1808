//! The table of a workflow's seeds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::{Table, table};
use crate::facts::{Facts, NodeSeed};
use crate::frames::FrameSet;
use crate::protocol::Node;

/// An input of a node that takes a seed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeRow {
    #[serde(flatten)]
    pub node: Node,
    pub input: String,
    /// The frames that move when only this seed changes.
    pub reaches: FrameSet,
    /// Whether the node draws noise that reaches the frames, though its seed does not.
    pub ignored: bool,
}

pub fn rows(facts: &Facts) -> Vec<NodeRow> {
    let row = |NodeSeed { input, frames, ignored }: &NodeSeed| {
        let mut culprits = facts.draws.culprits.iter();
        let has_culprit = culprits.any(|it| it.chain().node.as_ref() == Some(&input.node));
        NodeRow {
            node: input.node.clone(),
            input: input.input.clone(),
            reaches: frames.clone(),
            ignored: ignored.is_some() || (frames.is_empty() && has_culprit),
        }
    };
    facts.nodes.iter().map(row).collect()
}

pub fn as_table(report: &super::Report) -> Table {
    let rows = &report.nodes;
    let row = |NodeRow { node, input, reaches, ignored }: &NodeRow| {
        let reach = match (reaches.is_empty(), ignored) {
            (false, _) => format!("yes: {}", report.name_of(reaches)),
            (true, true) => "no, but the node's noise does".to_owned(),
            (true, false) => "no".to_owned(),
        };
        [node.id.clone(), node.title.clone(), node.class.clone(), input.clone(), reach]
    };
    table(["node", "title", "class", "input", "the seed reaches the frames"], rows.iter().map(row))
}
