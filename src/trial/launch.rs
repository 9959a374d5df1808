//! The process for one trial: its arguments, its environment and its copy of the template.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::plan::Plan;
use crate::agent;
use crate::error::{Error, OnFile, Result};
use crate::probe::{Placeholder, Renderer, Seed, Target, has_gpu};

/// `program`, where the target's renders run. `gpu` is the only one that it is to see.
pub fn command(target: &Target, program: &Path, gpu: Option<&str>) -> Command {
    let launched = target.launcher.as_ref().map(|launcher| launcher.command(program));
    let mut command = launched.unwrap_or_else(|| Command::new(program));
    command.current_dir(&target.folder).env_remove("SEEDPROBE_PARENT");
    command.envs(gpu.map(|gpu| ("CUDA_VISIBLE_DEVICES", gpu)));
    command
}

/// `python_path` is given if a Python in the trial is to load the agent.
pub fn renderer(
    target: &Target,
    plan: &Plan,
    folder: &Path,
    python_path: Option<&OsStr>,
    gpu: Option<&str>,
) -> Result<Command> {
    let mut command = command(target, &target.program, gpu);
    command.envs(plan.variables());
    let Some(python_path) = python_path else { return Ok(command) };
    command.env("PYTHONPATH", python_path);
    command.env_remove("SEEDPROBE_PROCESS");
    command.envs(plan.hash_seed().map(|seed| ("PYTHONHASHSEED", seed.to_string())));
    if let Some(value) = plan.shell_random() {
        // Once it is unset, RANDOM can stand for the next number in a list.
        let (file, users) = (folder.join("bash-env"), env::var_os("BASH_ENV").unwrap_or_default());
        let text = format!(
            "unset RANDOM; _seedprobe=({{{value}..32767}}); _seedprobe_next=0\n\
             declare -n RANDOM='_seedprobe[(_seedprobe_next++ + 7 * BASHPID) % 9973]'\n\
             if [ -f \"$SEEDPROBE_BASH_ENV\" ]; then . \"$SEEDPROBE_BASH_ENV\"; fi\n"
        );
        fs::write(&file, text).on_file("write", &file)?;
        command.env("BASH_ENV", file).env("SEEDPROBE_BASH_ENV", users);
    }
    if target.device.as_ref().is_some_and(|device| device.is_cpu()) {
        command.env("CUDA_VISIBLE_DEVICES", "");
    }
    if let Renderer::Command(line) = &target.renderer {
        if let Some(device) =
            target.device.as_ref().filter(|it| !it.is_cpu() && !target.may_have_gpu())
        {
            return Err(Error::Input(format!(
                "cannot run on {device}: no CUDA device found; pass `--device cpu`, or leave it out"
            )));
        }
        let value = values(target, plan.seed(), folder);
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
pub fn values(target: &Target, seed: Seed, folder: &Path) -> impl Fn(Placeholder) -> OsString {
    move |placeholder| match placeholder {
        Placeholder::Seed => seed.to_string().into(),
        Placeholder::Out => folder.join("out").into(),
        Placeholder::Template => {
            let template = target.command().and_then(|line| line.template.as_ref());
            let name = template.map_or(Path::new(""), |template| &template.0);
            folder.join("template").join(name).into()
        }
        Placeholder::Device => match &target.device {
            Some(device) => device.to_string().into(),
            None => if has_gpu() { "cuda" } else { "cpu" }.into(),
        },
    }
}
