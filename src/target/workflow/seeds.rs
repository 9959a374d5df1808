//! Finds the inputs of a workflow that are seeds, and fills them in.

use std::collections::HashSet;

use super::{Classes, Graph, InputName};
use crate::base::Seed;
use crate::protocol::SeedInput;

/// How far apart the seeds of two nodes are. Equal ones would give them the same noise.
const STRIDE: u64 = 1009;

/// A number that decides a seed, with the range that all the inputs on its way take.
#[derive(Clone, Debug, PartialEq)]
struct Root {
    input: InputName,
    least: u64,
    most: u64,
}

pub struct SeedInputs {
    /// The inputs that take a seed, as a number or through a link.
    all: Vec<InputName>,
    /// The numbers that decide those: their own, or one at the far end of a link.
    roots: Vec<Root>,
}

impl SeedInputs {
    /// Those that are declared as seeds, and the `further` ones that were named or observed.
    pub fn find(graph: &Graph, classes: &Classes, further: &[InputName]) -> Self {
        let is_seed = |input: &InputName| {
            further.contains(input) || classes.declaration(graph, input).is_seed(&input.name)
        };
        let mut found = Self { all: graph.inputs().filter(is_seed).collect(), roots: Vec::new() };
        let mut seen = HashSet::new();
        for input in found.all.clone() {
            let (least, most) = classes.declaration(graph, &input).range();
            found.add_root(graph, classes, Root { input, least, most }, &mut seen);
        }
        found
    }

    /// Follows a link only through nodes that hold one number or pass one on. Any other may make a
    /// seed in a way of its own, which is then part of what is tested.
    fn add_root(
        &mut self,
        graph: &Graph,
        classes: &Classes,
        root: Root,
        seen: &mut HashSet<String>,
    ) {
        let Some(id) = graph.feeder(&root.input) else {
            self.roots.extend((!graph.value(&root.input).is_array()).then_some(root));
            return;
        };
        let inputs = graph.0[id].inputs.iter();
        let mut numbers = inputs.filter(|(_, value)| value.is_number() || value.is_array());
        let has_own_seed = self.all.iter().any(|input| input.node == *id);
        if let (Some((name, _)), None) = (numbers.next(), numbers.next())
            && !has_own_seed
            && seen.insert(id.clone())
        {
            let input = InputName { node: id.clone(), name: name.clone() };
            let (least, most) = classes.declaration(graph, &input).range();
            let least = least.max(root.least);
            let most = most.min(root.most).max(least);
            self.add_root(graph, classes, Root { input, least, most }, seen);
        }
    }

    pub fn all(&self) -> &[InputName] {
        &self.all
    }

    /// The numbers that change with the probe's seed.
    pub fn varied(&self) -> impl Iterator<Item = &InputName> {
        self.roots.iter().map(|root| &root.input)
    }

    pub fn described(&self, graph: &Graph) -> Vec<SeedInput> {
        let describe = |input: &InputName| SeedInput {
            node: graph.node(&input.node),
            input: input.name.clone(),
        };
        self.all.iter().map(describe).collect()
    }

    /// The ids of the nodes that get the same inputs under every seed.
    pub fn unvaried_nodes(&self, graph: &Graph) -> Vec<String> {
        let reached = graph.downstream_of(self.varied().map(|input| input.node.clone()).collect());
        graph.0.keys().filter(|id| !reached.contains(*id)).cloned().collect()
    }

    /// `graph` with `seed` in it. The input at the place that `other` names gets that seed instead,
    /// even if it shares a number with others.
    pub fn fill(
        &self,
        graph: &Graph,
        classes: &Classes,
        seed: Seed,
        other: Option<(usize, Seed)>,
    ) -> Graph {
        let mut filled = graph.clone();
        let nth = |seed: Seed, place: usize| seed.0.wrapping_add(place as u64 * STRIDE);
        for (place, Root { input, least, most }) in self.roots.iter().enumerate() {
            filled.set_number(input, within(nth(seed, place), (*least, *most)));
        }
        if let Some((place, seed)) = other
            && let Some(input) = self.all.get(place)
        {
            let range = classes.declaration(graph, input).range();
            filled.set_number(input, within(nth(seed, place), range));
        }
        filled
    }
}

fn within(value: u64, (least, most): (u64, u64)) -> u64 {
    if (least..=most).contains(&value) { value } else { least + value % (most - least + 1) }
}
