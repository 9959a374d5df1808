//! Finds the inputs of a workflow that are seeds, and fills them in.

use std::collections::HashSet;

use serde_json::Value;

use super::{Graph, GraphNode};
use crate::base::Seed;
use crate::protocol::SeedInput;

/// How far apart the seeds of two nodes are. Equal ones would give them the same noise.
const STRIDE: u64 = 1009;

/// An input that takes a whole number from a range.
#[derive(Clone, Debug, PartialEq)]
struct Input {
    node: String,
    name: String,
    least: u64,
    most: u64,
}

pub struct SeedInputs {
    /// The inputs that take a seed, as a number or through a link.
    all: Vec<Input>,
    /// The numbers that decide those: their own, or one at the far end of a link.
    roots: Vec<Input>,
}

impl SeedInputs {
    /// `classes` is what ComfyUI's `/object_info` says of each class of node.
    pub fn find(graph: &Graph, classes: &Value) -> Self {
        let mut found = Self { all: Vec::new(), roots: Vec::new() };
        for (id, node) in &graph.0 {
            for name in node.inputs.keys() {
                let declared = declaration(classes, node, name);
                if is_seed(name, declared) {
                    found.all.push(Input::new(id, name, declared));
                }
            }
        }
        let mut seen = HashSet::new();
        for input in found.all.clone() {
            found.add_roots(graph, classes, input, &mut seen);
        }
        found
    }

    /// Follows a link only through nodes that hold one number or pass one on. Any other may make a
    /// seed in a way of its own, which is then part of what is tested.
    fn add_roots(
        &mut self,
        graph: &Graph,
        classes: &Value,
        input: Input,
        seen: &mut HashSet<String>,
    ) {
        let value = &graph.0[&input.node].inputs[&input.name];
        let Some((id, feeder)) = value[0].as_str().and_then(|id| graph.0.get_key_value(id)) else {
            self.roots.extend((!value.is_array()).then_some(input));
            return;
        };
        let mut numbers = feeder.inputs.iter().filter(|it| it.1.is_number() || it.1.is_array());
        let has_own_seed = self.all.iter().any(|it| it.node == *id);
        if let (Some((name, _)), None) = (numbers.next(), numbers.next())
            && !has_own_seed
            && seen.insert(id.clone())
        {
            let own = Input::new(id, name, declaration(classes, feeder, name));
            let least = own.least.max(input.least);
            let most = own.most.min(input.most).max(least);
            self.add_roots(graph, classes, Input { least, most, ..own }, seen);
        }
    }

    pub fn described(&self, graph: &Graph) -> Vec<SeedInput> {
        let describe =
            |it: &Input| SeedInput { node: graph.node(&it.node), input: it.name.clone() };
        self.all.iter().map(describe).collect()
    }

    /// `graph` with `seed` in it. The input at the place that `other` names gets that seed instead,
    /// even if it shares a number with others.
    pub fn fill(&self, graph: &Graph, seed: Seed, other: Option<(usize, Seed)>) -> Graph {
        let mut graph = graph.clone();
        let nth = |seed: Seed, place: usize| seed.0.wrapping_add(place as u64 * STRIDE);
        let roots = self.roots.iter().enumerate().map(|(place, it)| (it, nth(seed, place)));
        let other = other.and_then(|(place, seed)| Some((self.all.get(place)?, nth(seed, place))));
        for (input, value) in roots.chain(other) {
            graph.0[&input.node].inputs[&input.name] = input.within_range(value).into();
        }
        graph
    }
}

impl Input {
    fn new(node: &str, name: &str, declared: &Value) -> Self {
        // Some nodes take a negative seed to mean none.
        let least = declared[1]["min"].as_u64().unwrap_or(0);
        let most = &declared[1]["max"];
        let most = most.as_u64().or(most.as_f64().map(|it| it as u64)).unwrap_or(u64::MAX);
        Self { node: node.to_owned(), name: name.to_owned(), least, most: most.max(least) }
    }

    fn within_range(&self, value: u64) -> u64 {
        match (self.least..=self.most).contains(&value) {
            true => value,
            false => self.least + value % (self.most - self.least + 1),
        }
    }
}

/// An input's type and options. `mode.seed` is the input `seed` of the option that `mode` has chosen.
fn declaration<'c>(classes: &'c Value, node: &GraphNode, name: &str) -> &'c Value {
    let declared_in = |inputs: &'c Value, name: &str| match &inputs["required"][name] {
        Value::Null => &inputs["optional"][name],
        required => required,
    };
    let own = declared_in(&classes[&node.class_type]["input"], name);
    let Some((outer, inner)) = name.rsplit_once('.').filter(|_| own.is_null()) else { return own };
    let group = &declaration(classes, node, outer)[1];
    let mut options = group["options"].as_array().into_iter().flatten();
    let chosen = options.find(|option| node.inputs.get(outer) == Some(&option["key"]));
    declared_in(&chosen.unwrap_or(group)["inputs"], inner)
}

/// Whether an input is a whole number that is called a seed or typed as one, or that the editor offers
/// to draw anew for each run. A primitive's `value` has that offer whatever it feeds.
fn is_seed(name: &str, declared: &Value) -> bool {
    let name = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_');
    let is_named = stem.ends_with("seed") || ["seed_value", "seed_num"].contains(&stem);
    // The offer is a switch, or the word for what the editor does at first.
    let control = &declared[1]["control_after_generate"];
    let is_offered = (control == true || control.is_string()) && name != "value";
    match declared[0].as_str().unwrap_or_default() {
        "INT:seed" | "INT:noise_seed" => true,
        "INT" | "SEED" => is_named || is_offered,
        _ => false,
    }
}
