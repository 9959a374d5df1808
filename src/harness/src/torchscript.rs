//! A TorchScript model as a renderer: loads it, and decides what each parameter of `forward` gets.

use std::path::Path;
use std::process::ExitCode;

use tch::{Device, IValue, Tensor};

use crate::chain::Language;
use crate::error::{Result, refuse};
use crate::protocol::{Event, Events, Plan};
use crate::tap::{Held, Module, Parameter, Value};
use crate::trial::{self, Model, Render};
use crate::{Generator, device, session};

/// The text that stands for the trial's seed in an `--arg` value.
const PLACEHOLDER: &str = "{seed}";

/// The `main` of the `seedprobe-tch` binary. It is not part of the library's interface.
pub fn run_torchscript() -> ExitCode {
    trial::run(Language::TorchScript, load)
}

fn load(plan: &Plan, device: Device, events: &Events) -> Result<Render> {
    let Some(path) = &plan.model else {
        return refuse("seedprobe-tch runs TorchScript: give the model, in place of `--harness`");
    };
    let module = Module::load(path, device).or_else(|error| refuse(load_failure(path, &error)))?;
    let forward = Forward::bind(module.parameters()?, plan)?;
    if let Some(message) = forward.untested() {
        events.emit(Event::Untested { message });
    }
    Ok(Box::new(ScriptModel { module, forward, device }))
}

struct ScriptModel {
    module: Module,
    forward: Forward,
    device: Device,
}

impl Model for ScriptModel {
    fn render(&mut self, seed: u64) -> Result<Vec<Tensor>> {
        let arguments = self.forward.arguments(seed, self.device)?;
        if !self.forward.takes_the_seed() {
            session::seed_defaults(seed)?;
        }
        Ok(self.module.call(&arguments)?)
    }

    fn take_arguments(&mut self, plan: &Plan) -> Result<()> {
        self.forward = Forward::bind(self.module.parameters()?, plan)?;
        Ok(())
    }

    fn state(&self) -> Result<Vec<Held>> {
        Ok(self.module.attributes()?)
    }
}

fn load_failure(path: &Path, error: &str) -> String {
    let advice = if path.extension().is_some_and(|extension| extension == "py") {
        "it is a Python program. Save its sampler with `torch.jit.script(model).save(...)`"
    } else if error.contains("constants.pkl") {
        "it holds only weights or a pickled object, as `torch.save` writes them. Build the model \
         in Python, then save it with `torch.jit.script(model).save(...)`"
    } else if error.contains("PytorchStreamReader") || error.contains("zip") {
        "it is cut off, damaged or of another format. Export it again with `torch.jit.save`"
    } else {
        error.trim()
    };
    format!("{} is not a TorchScript model that can run: {advice}", path.display())
}

/// What a parameter of `forward` is given.
enum Binding {
    Seed,
    Generator,
    Device,
    /// The text of an `--arg`.
    Given(String),
    Null,
    Default,
}

/// The parameters of `forward`, and what each is given.
struct Forward(Vec<(Parameter, Binding)>);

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

impl Binding {
    fn carries_the_seed(&self) -> bool {
        match self {
            Self::Given(text) => text.contains(PLACEHOLDER),
            other => matches!(other, Self::Seed | Self::Generator),
        }
    }
}

impl Forward {
    fn bind(parameters: Vec<Parameter>, plan: &Plan) -> Result<Self> {
        let names: Vec<_> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        plan.refuse_unknown_args(&names)?;
        let generators = parameters.iter().filter(|it| it.kind() == "Generator").count();
        let mut bound = Vec::new();
        for parameter in parameters {
            let given = plan.args.get(&parameter.name).map(String::as_str);
            let binding = binding(&parameter, given, generators == 1)?;
            bound.push((parameter, binding));
        }
        let forward = Self(bound);

        // Seeding the default generators for a model that has its own way in would test the
        // harness's seed path in place of the model's.
        let is_missed = |(parameter, _): &&(Parameter, Binding)| {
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

    fn takes_the_seed(&self) -> bool {
        self.0.iter().any(|(_, binding)| binding.carries_the_seed())
    }

    /// The words for a way of calling the model that these arguments do not test, if there is one.
    fn untested(&self) -> Option<String> {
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

    fn arguments(&self, seed: u64, device: Device) -> Result<Vec<(&str, Value)>> {
        // TorchScript's int is signed, and torch reads a negative seed as the same 64 bits.
        let signed = seed.cast_signed();
        let mut arguments = Vec::new();
        for (parameter, binding) in &self.0 {
            let Parameter { name, annotation, .. } = parameter;
            let value = match (binding, parameter.kind()) {
                (Binding::Default, _) => continue,
                (Binding::Null, _) => Value::of(IValue::None)?,
                (Binding::Seed, "Tensor") => Value::of(Tensor::from(signed))?,
                (Binding::Seed, _) => Value::of(signed)?,
                (Binding::Device, "str") => Value::of(device::name(device))?,
                (Binding::Device, _) => Value::of(IValue::Device(device))?,
                (Binding::Generator, _) => {
                    let mut generator = Generator::new(device)?;
                    session::as_harness(|| generator.manual_seed(seed))?;
                    generator.value
                }
                (Binding::Given(text), kind) => {
                    let filled = text.replace(PLACEHOLDER, &signed.to_string());
                    let value = parse(kind, &filled, device).and_then(|it| Ok(Value::of(it)?));
                    value.or_else(|error| {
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

fn binding(parameter: &Parameter, given: Option<&str>, has_one_generator: bool) -> Result<Binding> {
    let Parameter { name, annotation, has_default } = parameter;
    Ok(match (name.as_str(), parameter.kind(), given) {
        (.., Some("None")) if parameter.is_optional() => Binding::Null,
        ("seed" | "generator" | "device", _, Some(text)) if !text.contains(PLACEHOLDER) => {
            let option = if name == "device" { "--device" } else { "--seeds" };
            return refuse(format!("the harness fills `{name}`; choose it with `{option}`"));
        }
        (.., Some(text)) => Binding::Given(text.to_owned()),
        ("seed", "int" | "Tensor", _) => Binding::Seed,
        (_, "Generator", _) if name == "generator" || has_one_generator => Binding::Generator,
        ("device", "Device" | "str", _) => Binding::Device,
        ("seed" | "generator" | "device", ..) => {
            return refuse(format!(
                "cannot fill `{name}: {annotation}` of `forward`; declare it as one of `seed: \
                 int`, `generator: torch.Generator` and `device: torch.device`"
            ));
        }
        _ if *has_default => Binding::Default,
        _ if parameter.is_optional() => Binding::Null,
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

/// Reads the text of an `--arg` as the TorchScript type `kind`.
fn parse(kind: &str, text: &str, device: Device) -> Result<IValue> {
    Ok(match kind {
        "int" => IValue::Int(text.parse()?),
        "float" => IValue::Double(text.parse()?),
        "bool" => IValue::Bool(text.to_lowercase().parse()?),
        "str" => IValue::String(text.to_owned()),
        "List[int]" => IValue::IntList(serde_json::from_str(text)?),
        "List[float]" => IValue::DoubleList(serde_json::from_str(text)?),
        "Tensor" => IValue::Tensor(Tensor::read_npy(text)?.f_to_device(device)?),
        _ => {
            let kinds = kind.strip_prefix("Tuple[").and_then(|rest| rest.strip_suffix(']')).ok_or(
                "`--arg` can fill a number, a bool, a str, a list or tuple of numbers, or a \
                 Tensor; wrap the model in a module that supplies this argument",
            )?;
            let kinds: Vec<_> = kinds.split(", ").collect();
            let items: Vec<serde_json::Number> = serde_json::from_str(text)?;
            if items.len() != kinds.len() {
                return Err(format!("it takes {} numbers", kinds.len()).into());
            }
            let item = |(kind, item)| parse(kind, &format!("{item}"), device);
            IValue::Tuple(kinds.into_iter().zip(items).map(item).collect::<Result<_>>()?)
        }
    })
}
