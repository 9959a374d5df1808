//! The process for one trial: its arguments, its environment and its copy of the template.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::Command;

use super::plan::Plan;
use crate::agent;
use crate::error::{Error, OnFile, Result};
use crate::probe::{CommandLine, Placeholder, Renderer, Seed, Target, has_gpu};

/// `python_path` is given if a Python in the trial is to load the agent.
pub fn command(
    target: &Target,
    plan: &Plan,
    folder: &Path,
    python_path: Option<&OsStr>,
) -> Result<Command> {
    let mut command = Command::new(&target.program);
    command.current_dir(&target.folder).envs(plan.variables());
    let Some(python_path) = python_path else { return Ok(command) };
    command.env("PYTHONPATH", python_path).env("SEEDPROBE_FOLDER", &target.folder);
    command.env_remove("SEEDPROBE_PROCESS");
    command.envs(plan.hash_seed().map(|seed| ("PYTHONHASHSEED", seed.to_string())));
    if target.device.as_ref().is_some_and(|device| device.is_cpu()) {
        command.env("CUDA_VISIBLE_DEVICES", "");
    }
    if let Renderer::Command(line) = &target.renderer {
        if let Some(device) = target.device.as_ref().filter(|it| !it.is_cpu() && !has_gpu()) {
            return Err(Error::Input(format!(
                "cannot run on {device}: no CUDA device found; pass `--device cpu`, or leave it out"
            )));
        }
        let value = values(target, line, plan.seed(), folder);
        let (out, template) = (value(Placeholder::Out), value(Placeholder::Template));
        fs::create_dir(&out).on_file("create", Path::new(&out))?;
        if let Some((_, text)) = &line.template {
            let template = Path::new(&template);
            fs::create_dir(folder.join("template"))
                .and_then(|()| fs::write(template, text.fill(&value).as_encoded_bytes()))
                .on_file("write", template)?;
        }
        command.args(line.arguments.iter().map(|argument| argument.fill(&value)));
    } else {
        command.args(["-m", agent::RENDER_MODULE]);
        command.env("SEEDPROBE_ARGS", serde_json::json!(target.args).to_string());
    }
    Ok(command)
}

/// What each placeholder stands for in the trial that is kept in `folder`.
pub fn values(
    target: &Target,
    line: &CommandLine,
    seed: Seed,
    folder: &Path,
) -> impl Fn(Placeholder) -> OsString {
    move |placeholder| match placeholder {
        Placeholder::Seed => seed.to_string().into(),
        Placeholder::Out => folder.join("out").into(),
        Placeholder::Template => {
            let name = line.template.as_ref().map_or(Path::new(""), |template| &template.0);
            folder.join("template").join(name).into()
        }
        Placeholder::Device => match &target.device {
            Some(device) => device.to_string().into(),
            None => if has_gpu() { "cuda" } else { "cpu" }.into(),
        },
    }
}
