//! A TorchScript model as a renderer: fills the arguments of `forward` by name.

use std::path::Path;
use std::process::ExitCode;

use tch::{Device, Tensor};

use crate::chain::Language;
use crate::device;
use crate::error::{Result, refuse};
use crate::protocol::Plan;
use crate::tap::{self, Module, Parameter, RawGenerator, Value};
use crate::trial::{self, Render};

/// The parameters that the harness fills itself.
const RESERVED: [&str; 3] = ["seed", "generator", "device"];

/// The `main` of the `seedprobe-tch` binary. It is not part of the library's interface.
pub fn run_torchscript() -> ExitCode {
    trial::run(Language::TorchScript, load)
}

fn load(plan: &Plan, device: Device) -> Result<Render> {
    let Some(path) = &plan.model else {
        return refuse("seedprobe-tch runs TorchScript: give the model, in place of `--harness`");
    };
    let mut module = Module::load(path, device).or_else(|error| refuse(why_not(path, &error)))?;
    let parameters = module.parameters()?;
    let names = parameters.iter().map(|parameter| parameter.name.as_str());
    let (reserved, free): (Vec<_>, Vec<_>) = names.partition(|name| RESERVED.contains(name));
    trial::refuse_unknown_args(plan, &free)?;
    let takes_the_seed = reserved.iter().any(|&name| name != "device");

    let args = plan.args.clone();
    Ok(Box::new(move |seed| {
        let mut arguments = Vec::new();
        for parameter in &parameters {
            let given = args.get(&parameter.name).map(String::as_str);
            let value = fill(parameter, given, seed, device)?;
            arguments.extend(value.map(|value| (parameter.name.as_str(), value)));
        }
        if !takes_the_seed {
            trial::as_harness(|| tap::seed_defaults(seed))?;
        }
        Ok(module.call(&arguments)?)
    }))
}

fn why_not(path: &Path, error: &str) -> String {
    let advice = if error.contains("constants.pkl") {
        "it holds only weights or a pickled object, as `torch.save` writes them. Build the model \
         in Python, then save it with `torch.jit.script(model).save(...)`"
    } else if error.contains("PytorchStreamReader") || error.contains("zip") {
        "it is cut off, damaged or of another format. Export it again with `torch.jit.save`"
    } else {
        error.trim()
    };
    format!("{} is not a TorchScript model that can run: {advice}", path.display())
}

/// The value for one parameter, or none to leave it at its default.
fn fill(
    parameter: &Parameter,
    given: Option<&str>,
    seed: u64,
    device: Device,
) -> Result<Option<Value>> {
    let Parameter { name, annotation, has_default } = parameter;
    let optional = annotation.strip_prefix("Optional[").and_then(|rest| rest.strip_suffix(']'));
    let kind = optional.unwrap_or(annotation);
    let value = match (name.as_str(), kind, given) {
        // TorchScript's int is signed, and torch reads a negative seed as the same 64 bits.
        ("seed", "int", _) => Value::int(seed.cast_signed()),
        ("seed", "Tensor", _) => Value::tensor(Tensor::from(seed.cast_signed())),
        ("generator", "Generator", _) => {
            let mut generator = RawGenerator::new(device)?;
            trial::as_harness(|| generator.seed(seed))?;
            Value::generator(&generator)
        }
        ("device", "Device", _) => Value::device(device)?,
        ("device", "str", _) => parse(kind, &device::name(device), device)?,
        (name, ..) if RESERVED.contains(&name) => {
            return refuse(format!(
                "cannot fill `{name}: {annotation}` of `forward`; declare it as one of `seed: \
                 int`, `generator: torch.Generator` and `device: torch.device`"
            ));
        }
        (.., Some(text)) => parse(kind, text, device).or_else(|error| {
            refuse(format!("cannot use `--arg {name}={text}` for `{name}: {annotation}`: {error}"))
        })?,
        _ if *has_default => return Ok(None),
        _ if optional.is_some() => Value::none(),
        _ => {
            let value = if kind == "Tensor" { "FILE.npy" } else { "VALUE" };
            return refuse(format!(
                "`forward` needs `{name}: {annotation}`, which has no default; pass `--arg \
                 {name}={value}`"
            ));
        }
    };
    Ok(Some(value))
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
        _ => {
            return Err("`--arg` can fill an int, float, bool, str, list of numbers or Tensor; \
                        wrap the model in a module that supplies this argument"
                .into());
        }
    };
    value.ok_or_else(|| "TorchScript cannot hold this value".into())
}
