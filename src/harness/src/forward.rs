//! Decides what each parameter of a TorchScript `forward` gets.

use tch::{Device, Tensor};

use crate::error::{Result, refuse};
use crate::protocol::Plan;
use crate::tap::{Parameter, RawGenerator, Value};
use crate::{device, trial};

/// In an `--arg` value, this stands for the trial's seed.
const PLACEHOLDER: &str = "{seed}";

enum Filling {
    Seed,
    Generator,
    Device,
    /// The text of an `--arg`.
    Given(String),
    Null,
    Default,
}

pub struct Forward(Vec<(Parameter, Filling)>);

impl Parameter {
    /// The type, without any `Optional` around it.
    fn kind(&self) -> &str {
        let inner = self.annotation.strip_prefix("Optional[").and_then(|it| it.strip_suffix(']'));
        inner.unwrap_or(&self.annotation)
    }

    fn looks_like_a_seed(&self) -> bool {
        let fits = matches!(self.kind(), "int" | "List[int]" | "float" | "str");
        fits && self.name.to_lowercase().contains("seed")
    }

    fn is_optional(&self) -> bool {
        self.kind() != self.annotation
    }
}

impl Filling {
    fn carries_the_seed(&self) -> bool {
        match self {
            Self::Given(text) => text.contains(PLACEHOLDER),
            other => matches!(other, Self::Seed | Self::Generator),
        }
    }
}

impl Forward {
    pub fn bind(parameters: Vec<Parameter>, plan: &Plan) -> Result<Self> {
        let names: Vec<_> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        trial::refuse_unknown_args(plan, &names)?;
        let generators = parameters.iter().filter(|it| it.kind() == "Generator").count();
        let mut bound = Vec::new();
        for parameter in parameters {
            let given = plan.args.get(&parameter.name).map(String::as_str);
            let filling = filling(&parameter, given, generators == 1)?;
            bound.push((parameter, filling));
        }
        let forward = Self(bound);

        // Seeding the default generators for a model that has its own way in would test the
        // harness's seed path in place of the model's.
        let is_missed = |(parameter, _): &&(Parameter, Filling)| {
            parameter.looks_like_a_seed() && !plan.args.contains_key(&parameter.name)
        };
        match forward.0.iter().find(is_missed).filter(|_| !forward.takes_the_seed()) {
            Some((Parameter { name, .. }, _)) => refuse(format!(
                "`forward` has no `seed`, but has `{name}`; if that is the seed, pass `--arg \
                 '{name}={PLACEHOLDER}'`, and otherwise give it a value with `--arg`"
            )),
            None => Ok(forward),
        }
    }

    pub fn takes_the_seed(&self) -> bool {
        self.0.iter().any(|(_, filling)| filling.carries_the_seed())
    }

    /// The way of calling the model that these arguments say nothing about.
    pub fn untested(&self) -> Option<String> {
        let carriers: Vec<_> = self.0.iter().filter(|it| it.1.carries_the_seed()).collect();
        match &carriers[..] {
            [] => Some(
                "whether callers seed the default generators, as the harness did because \
                 `forward` gets no seed"
                    .to_owned(),
            ),
            [_] => None,
            _ => {
                carriers.iter().rfind(|it| it.0.is_optional()).map(|(Parameter { name, .. }, _)| {
                    format!("calls that give the seed without `{name}` (pass --arg {name}=None)")
                })
            }
        }
    }

    pub fn arguments(&self, seed: u64, device: Device) -> Result<Vec<(&str, Value)>> {
        // TorchScript's int is signed, and torch reads a negative seed as the same 64 bits.
        let signed = seed.cast_signed();
        let mut arguments = Vec::new();
        for (parameter, filling) in &self.0 {
            let Parameter { name, annotation, .. } = parameter;
            let value = match (filling, parameter.kind()) {
                (Filling::Default, _) => continue,
                (Filling::Null, _) => Value::none(),
                (Filling::Seed, "Tensor") => Value::tensor(Tensor::from(signed)),
                (Filling::Seed, _) => Value::int(signed),
                (Filling::Device, "str") => parse("str", &device::name(device), device)?,
                (Filling::Device, _) => Value::device(device)?,
                (Filling::Generator, _) => {
                    let mut generator = RawGenerator::new(device)?;
                    trial::as_harness(|| generator.seed(seed))?;
                    Value::generator(&generator)
                }
                (Filling::Given(text), kind) => {
                    let filled = text.replace(PLACEHOLDER, &signed.to_string());
                    parse(kind, &filled, device).or_else(|error| {
                        refuse(format!(
                            "cannot use `--arg {name}={text}` for `{annotation}`: {error}"
                        ))
                    })?
                }
            };
            arguments.push((name.as_str(), value));
        }
        Ok(arguments)
    }
}

fn filling(parameter: &Parameter, given: Option<&str>, has_one_generator: bool) -> Result<Filling> {
    let Parameter { name, annotation, has_default } = parameter;
    Ok(match (name.as_str(), parameter.kind(), given) {
        (.., Some("None")) if parameter.is_optional() => Filling::Null,
        ("seed" | "generator" | "device", _, Some(text)) if !text.contains(PLACEHOLDER) => {
            let option = if name == "device" { "--device" } else { "--seeds" };
            return refuse(format!("the harness fills `{name}`; choose it with `{option}`"));
        }
        (.., Some(text)) => Filling::Given(text.to_owned()),
        ("seed", "int" | "Tensor", _) => Filling::Seed,
        (_, "Generator", _) if name == "generator" || has_one_generator => Filling::Generator,
        ("device", "Device" | "str", _) => Filling::Device,
        ("seed" | "generator" | "device", ..) => {
            return refuse(format!(
                "cannot fill `{name}: {annotation}` of `forward`; declare it as one of `seed: \
                 int`, `generator: torch.Generator` and `device: torch.device`"
            ));
        }
        _ if *has_default => Filling::Default,
        _ if parameter.is_optional() => Filling::Null,
        (_, kind, _) => {
            let value = match kind {
                _ if parameter.looks_like_a_seed() => PLACEHOLDER,
                "Tensor" => "FILE.npy",
                _ => "VALUE",
            };
            return refuse(format!(
                "`forward` needs `{name}: {annotation}`, which has no default; pass `--arg \
                 {name}={value}`"
            ));
        }
    })
}

fn parse(kind: &str, text: &str, device: Device) -> Result<Value> {
    let value = match kind {
        "int" => Some(Value::int(text.parse()?)),
        "float" => Some(Value::float(text.parse()?)),
        "bool" => Some(Value::bool(text.to_lowercase().parse()?)),
        "str" => Value::text(text),
        "List[int]" => Value::ints(&serde_json::from_str::<Vec<_>>(text)?),
        "List[float]" => Value::floats(&serde_json::from_str::<Vec<_>>(text)?),
        "Tensor" => Some(Value::tensor(Tensor::read_npy(text)?.f_to_device(device)?)),
        _ => match kind.strip_prefix("Tuple[").and_then(|rest| rest.strip_suffix(']')) {
            Some(kinds) => parse_tuple(kinds, text, device)?,
            None => {
                return Err(
                    "`--arg` can fill a number, a bool, a str, a list or tuple of numbers, \
                     or a Tensor; wrap the model in a module that supplies this argument"
                        .into(),
                );
            }
        },
    };
    value.ok_or_else(|| "TorchScript cannot hold this value".into())
}

fn parse_tuple(kinds: &str, text: &str, device: Device) -> Result<Option<Value>> {
    let kinds: Vec<_> = kinds.split(", ").collect();
    let items: Vec<serde_json::Number> = serde_json::from_str(text)?;
    if items.len() != kinds.len() {
        return Err(format!("it takes {} numbers", kinds.len()).into());
    }
    let items = kinds.iter().zip(items).map(|(kind, item)| parse(kind, &item.to_string(), device));
    Ok(Value::tuple(&items.collect::<Result<Vec<_>>>()?))
}
