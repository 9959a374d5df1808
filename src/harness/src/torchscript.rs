//! A TorchScript model as a renderer.

use std::path::Path;
use std::process::ExitCode;

use tch::Device;

use crate::chain::Language;
use crate::error::{Result, refuse};
use crate::forward::Forward;
use crate::protocol::{Event, Events, Plan};
use crate::tap::{self, Module};
use crate::trial::{self, Render};

/// The `main` of the `seedprobe-tch` binary. It is not part of the library's interface.
pub fn run_torchscript() -> ExitCode {
    trial::run(Language::TorchScript, load)
}

fn load(plan: &Plan, device: Device, events: &Events) -> Result<Render> {
    let Some(path) = &plan.model else {
        return refuse("seedprobe-tch runs TorchScript: give the model, in place of `--harness`");
    };
    let mut module = Module::load(path, device).or_else(|error| refuse(why_not(path, &error)))?;
    let forward = Forward::bind(module.parameters()?, plan)?;
    if let Some(message) = &forward.untested() {
        events.emit(&Event::Untested { message });
    }
    Ok(Box::new(move |seed| {
        let arguments = forward.arguments(seed, device)?;
        if !forward.takes_the_seed() {
            trial::as_harness(|| tap::seed_defaults(seed))?;
        }
        Ok(module.call(&arguments)?)
    }))
}

fn why_not(path: &Path, error: &str) -> String {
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
