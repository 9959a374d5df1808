//! What ComfyUI's `/object_info` declares of each class of node.

use serde_json::Value;

use super::{Graph, GraphNode, InputName};

/// The whole reply, by the name of each class.
#[derive(Clone, Default)]
pub struct Classes(pub Value);

/// An input's type and options. It is empty if the class has no such input.
#[derive(Clone, Copy)]
pub struct Declaration<'c>(pub &'c Value);

impl Classes {
    pub fn declaration(&self, graph: &Graph, input: &InputName) -> Declaration<'_> {
        Declaration(self.declared(&graph.0[&input.node], &input.name))
    }

    /// `mode.seed` is the input `seed` of the option that `mode` has chosen.
    fn declared(&self, node: &GraphNode, name: &str) -> &Value {
        fn among<'c>(inputs: &'c Value, name: &str) -> &'c Value {
            match &inputs["required"][name] {
                Value::Null => &inputs["optional"][name],
                required => required,
            }
        }
        let own = among(&self.0[&node.class_type]["input"], name);
        let Some((outer, inner)) = name.rsplit_once('.').filter(|_| own.is_null()) else {
            return own;
        };
        let group = &self.declared(node, outer)[1];
        let mut options = group["options"].as_array().into_iter().flatten();
        let chosen = options.find(|option| node.inputs.get(outer) == Some(&option["key"]));
        among(&chosen.unwrap_or(group)["inputs"], inner)
    }

    /// Whether ComfyUI runs a node of this class though nothing takes its outputs.
    pub fn is_output(&self, class: &str) -> bool {
        self.0[class]["output_node"] == true
    }

    /// The classes that a pack with one of these names has, in the order of their own names.
    pub fn of_pack(&self, names: &[String]) -> Vec<String> {
        let is_of_pack = |class: &Value| {
            let module = class["python_module"].as_str().unwrap_or_default();
            module
                .strip_prefix("custom_nodes.")
                .is_some_and(|pack| names.iter().any(|it| it == pack))
        };
        let all = self.0.as_object().into_iter().flatten();
        all.filter(|(_, class)| is_of_pack(class)).map(|(name, _)| name.clone()).collect()
    }
}

impl Declaration<'_> {
    /// Its type, which is empty for a plain list of choices.
    pub fn kind(&self) -> &str {
        self.0[0].as_str().unwrap_or_default()
    }

    /// The least and the most that it takes as a seed. Some nodes take a negative one to mean none.
    pub fn range(self) -> (u64, u64) {
        let bound = |name: &str| {
            let bound = &self.0[1][name];
            bound.as_u64().or(bound.as_f64().map(|number| number as u64))
        };
        let least = bound("min").unwrap_or(0);
        (least, bound("max").unwrap_or(u64::MAX).max(least))
    }

    /// Whether it is a whole number that is called a seed or typed as one, or that the editor offers to
    /// draw anew for each run. A primitive's `value` has that offer whatever it feeds.
    pub fn is_seed(self, name: &str) -> bool {
        let name = name.rsplit('.').next().unwrap_or(name).to_lowercase();
        let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_');
        let is_named = stem.ends_with("seed") || ["seed_value", "seed_num"].contains(&stem);
        // The offer is a switch, or the word for what the editor does at first.
        let control = &self.0[1]["control_after_generate"];
        let is_offered = (control == true || control.is_string()) && name != "value";
        match self.kind() {
            "INT:seed" | "INT:noise_seed" => true,
            "INT" | "SEED" => is_named || is_offered,
            _ => false,
        }
    }
}
