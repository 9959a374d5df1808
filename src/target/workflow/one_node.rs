//! Builds the smallest workflow that runs one node: test values for its inputs, and a node that saves
//! each of its outputs. The agent gives ComfyUI both kinds.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::classes::Declaration;
use super::{Classes, Graph, GraphNode};

/// The id of the node that is checked.
pub const CHECKED_NODE: &str = "1";

/// The types that there is a test value of. The agent's node for `IMAGE` is `SeedprobeIMAGE`.
const SUPPLIED: [&str; 4] = ["IMAGE", "MASK", "LATENT", "AUDIO"];
/// The further types whose values are plain data, and so show what a node did.
const OTHER_DATA: [&str; 8] =
    ["SIGMAS", "CONDITIONING", "STRING", "INT", "FLOAT", "NUMBER", "BOOLEAN", ANY];
const ANY: &str = "*";
/// The type of an input or an output that takes that of another, within a list of allowed ones.
const MATCHING: &str = "COMFY_MATCHTYPE_V3";
const DYNAMIC_CHOICE: &str = "COMFY_DYNAMICCOMBO_V3";
const SAVER: &str = "SeedprobeSave";

/// What a node is given to work on.
#[derive(Clone, Copy)]
struct Offer {
    /// The size of each test value's batch.
    items: usize,
    /// Whether an optional link gets one, if no required link does.
    fills_a_spare_link: bool,
}

/// The offers in the order that they are made. A node that picks among items has nothing to do with a
/// single one, and an optional start picture may take the place of a node's noise.
const OFFERS: [Offer; 3] = [
    Offer { items: 4, fills_a_spare_link: false },
    Offer { items: 4, fills_a_spare_link: true },
    Offer { items: 1, fills_a_spare_link: true },
];

/// The workflows for a node of `class`, or why there is none. Each is for a node that fails on those
/// before it. `given` are the user's values for inputs.
pub fn workflows_for(
    classes: &Classes,
    class: &str,
    given: &[(String, String)],
) -> Result<Vec<Graph>, String> {
    let graphs = OFFERS.into_iter().map(|offer| workflow_for(classes, class, given, offer));
    graphs.dedup().collect()
}

fn workflow_for(
    classes: &Classes,
    class: &str,
    given: &[(String, String)],
    offer: Offer,
) -> Result<Graph, String> {
    let declared = &classes.0[class];
    let outputs = declared["output"].as_array().map_or(&[][..], Vec::as_slice);
    if declared["api_node"] == true {
        return Err("it calls a paid service".to_owned());
    }
    let mut builder = Builder { given, offer, inputs: IndexMap::new(), supplies: Vec::new() };
    builder.add_inputs(&declared["input"], "")?;
    let is_data =
        |kind: &str| SUPPLIED.contains(&kind) || OTHER_DATA.contains(&kind) || kind == MATCHING;
    let kinds = outputs.iter().map(|kind| kind.as_str().unwrap_or("STRING"));
    if outputs.is_empty() {
        return Err("it has no output to compare".to_owned());
    } else if !kinds.clone().any(is_data) {
        return Err(format!("its output cannot be compared: {}", kinds.unique().join(", ")));
    }

    let supplies = builder.supplies.iter().zip(0..).map(|(kind, variant)| {
        GraphNode::new(
            &format!("Seedprobe{kind}"),
            [("variant", variant), ("items", offer.items)]
                .map(|(name, number)| (name.to_owned(), json!(number))),
        )
    });
    let savers = (0..outputs.len())
        .map(|place| GraphNode::new(SAVER, [("value".to_owned(), json!([CHECKED_NODE, place]))]));
    let nodes = [GraphNode::new(class, builder.inputs)].into_iter().chain(supplies).chain(savers);
    Ok(Graph((1..).map(|id: usize| id.to_string()).zip(nodes).collect()))
}

struct Builder<'b> {
    given: &'b [(String, String)],
    offer: Offer,
    inputs: IndexMap<String, Value>,
    /// The type of each test value. Their nodes are numbered from 2.
    supplies: Vec<&'static str>,
}

impl Builder<'_> {
    /// Fills what a class or one of its options declares, as the editor does for a new node.
    fn add_inputs(&mut self, declared: &Value, prefix: &str) -> Result<(), String> {
        for (group, is_required) in [("required", true), ("optional", false)] {
            for (name, declaration) in declared[group].as_object().into_iter().flatten() {
                let (name, declaration) = (format!("{prefix}{name}"), Declaration(declaration));
                let supply = supply_for(declaration).filter(|_| {
                    is_required || (self.offer.fills_a_spare_link && self.supplies.is_empty())
                });
                let default = default_of(declaration)
                    .filter(|_| is_required || declaration.0[1]["forceInput"] != true);
                if let Some(value) = self.given_value(&name, declaration).or(default) {
                    self.add_value(&name, declaration, value)?;
                } else if let Some(kind) = supply {
                    self.supplies.push(kind);
                    self.inputs.insert(name, json!([(self.supplies.len() + 1).to_string(), 0]));
                } else if is_required {
                    return Err(why_not_supplied(&name, declaration));
                }
            }
        }
        Ok(())
    }

    fn add_value(
        &mut self,
        name: &str,
        declaration: Declaration,
        value: Value,
    ) -> Result<(), String> {
        let chosen = choices(declaration).iter().find(|option| option["key"] == value);
        self.inputs.insert(name.to_owned(), value);
        match chosen.filter(|_| declaration.kind() == DYNAMIC_CHOICE) {
            Some(option) => self.add_inputs(&option["inputs"], &format!("{name}.")),
            None => Ok(()),
        }
    }

    /// The user's value, which is read as JSON unless the input takes a text.
    fn given_value(&self, name: &str, declaration: Declaration) -> Option<Value> {
        let (_, text) = self.given.iter().rfind(|(own, _)| own == name)?;
        let is_text = default_of(declaration).is_some_and(|value| value.is_string());
        Some(serde_json::from_str(text).ok().filter(|_| !is_text).unwrap_or(text.as_str().into()))
    }
}

fn choices(declaration: Declaration<'_>) -> &[Value] {
    let listed = declaration.0[0].as_array().or(declaration.0[1]["options"].as_array());
    listed.map_or(&[], Vec::as_slice)
}

/// The value that a new node has in the editor. Of a dynamic input's options, one with a seed is taken.
fn default_of(declaration: Declaration) -> Option<Value> {
    let (options, choices) = (&declaration.0[1], choices(declaration));
    let default = Some(&options["default"]).filter(|value| !value.is_null());
    let number = || {
        let bound = |name: &str| options[name].as_f64();
        match default.map_or(Some(0.0), Value::as_f64) {
            Some(value) if bound("min").is_some_and(|least| value < least) => {
                options["min"].clone()
            }
            Some(value) if bound("max").is_some_and(|most| value > most) => options["max"].clone(),
            _ => default.cloned().unwrap_or(json!(0)),
        }
    };
    match declaration.kind().split(':').next().unwrap_or_default() {
        "" | "COMBO" => {
            default.filter(|value| choices.contains(value)).or(choices.first()).cloned()
        }
        DYNAMIC_CHOICE => {
            Some(choices.iter().find(|option| has_seed(option)).or(choices.first())?["key"].clone())
        }
        "INT" | "FLOAT" => Some(number()),
        "BOOLEAN" => Some(default.cloned().unwrap_or(json!(false))),
        "STRING" => Some(default.cloned().unwrap_or(json!(""))),
        // ComfyUI would take a list for a link.
        _ => default.filter(|value| !value.is_array()).cloned(),
    }
}

fn has_seed(option: &Value) -> bool {
    let groups = option["inputs"].as_object().into_iter().flat_map(|groups| groups.values());
    let mut inputs = groups.filter_map(Value::as_object).flatten();
    inputs.any(|(name, declared)| Declaration(declared).is_seed(name))
}

/// The type of test value that an input takes, if it takes any.
fn supply_for(declaration: Declaration) -> Option<&'static str> {
    let kinds = match declaration.kind() {
        MATCHING => declaration.0[1]["template"]["allowed_types"].as_str().unwrap_or(ANY),
        kinds => kinds,
    };
    let takes =
        |supplied: &&str| kinds.split(',').any(|kind| [*supplied, ANY].contains(&kind.trim()));
    SUPPLIED.into_iter().find(takes)
}

fn why_not_supplied(name: &str, declaration: Declaration) -> String {
    match declaration.kind() {
        "" | "COMBO" => format!("its input `{name}` has nothing to choose from"),
        kind => format!("its input `{name}` takes a {kind}, which cannot be supplied"),
    }
}
