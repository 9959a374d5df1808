//! The commands of a trial and of its scorer: their arguments, environment and logs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use super::log::Log;
use super::process_tree::{Outlets, ProcessTree, Supervision};
use crate::base::{Error, OnFile, Result, Seed, bail, shown_path};
use crate::exec::agent::RENDER_MODULE;
use crate::exec::finished_trial::{ProcessEnd, log_tail};
use crate::exec::gpus::{JOB_FILE, JOB_PRELUDE};
use crate::exec::scrub;
use crate::exec::written_files::STDOUT_FILE;
use crate::protocol::Plan;
use crate::target::{CommandLine, Placeholder, Renderer, Sink, Target};
use crate::trial::{LOG_FILE, PLAN_FILE, RunDir};

/// A command that runs `program` where the target's renders run, and shows it only `gpu`.
fn command(target: &Target, program: &Path, folder: &Path, gpu: Option<&str>) -> Command {
    let job_file = folder.join(JOB_FILE);
    let launched =
        target.launcher.as_ref().map(|launcher| launcher.command(JOB_PRELUDE, &job_file, program));
    let mut command = launched.unwrap_or_else(|| Command::new(program));
    command.current_dir(&target.folder).env_remove("SEEDPROBE_PARENT");
    if target.launcher.is_some() && env::var_os("SLURM_JOB_ID").is_some() {
        // With the variables of the job that seedprobe runs in, `srun` would make a step of that job,
        // with as many tasks. The settings that find the cluster stay.
        let is_the_jobs = |name: &str| {
            name.starts_with("SLURM")
                && !name.starts_with("SLURM_CONF")
                && !["SLURM_JWT", "SLURM_CLUSTERS"].contains(&name)
        };
        for (name, _) in env::vars_os().filter(|it| it.0.to_str().is_some_and(is_the_jobs)) {
            command.env_remove(name);
        }
    }
    command.envs(gpu.map(|gpu| ("CUDA_VISIBLE_DEVICES", gpu)));
    command
}

/// The command for one trial. `python_path` is given if its Pythons are to load the agent.
pub fn renderer(
    target: &Target,
    plan: &Plan,
    folder: &Path,
    python_path: Option<&OsStr>,
    gpu: Option<&str>,
) -> Result<Command> {
    let mut command = watched(target, &target.program, plan, folder, python_path, gpu)?;
    match &target.renderer {
        Renderer::Command(line) => {
            add_arguments(&mut command, line, folder, target.placeholders(plan.seed(), folder))?;
        }
        Renderer::Python(_) => {
            command.args(["-m", RENDER_MODULE]);
            command.env("SEEDPROBE_ARGS", serde_json::json!(target.args).to_string());
        }
        _ => {}
    }
    Ok(command)
}

/// A command that runs `program` under `plan`, as yet without arguments.
pub fn watched(
    target: &Target,
    program: &Path,
    plan: &Plan,
    folder: &Path,
    python_path: Option<&OsStr>,
    gpu: Option<&str>,
) -> Result<Command> {
    let mut command = command(target, program, folder, gpu);
    command.envs(plan.variables());
    let Some(python_path) = python_path else { return Ok(command) };
    command.env("PYTHONPATH", python_path);
    command.env_remove("SEEDPROBE_PROCESS");
    let has_own_hash_seed =
        env::var("PYTHONHASHSEED").is_ok_and(|text| text.parse::<u32>().is_ok());
    if let Some(hash_seed) = plan.hash_seed.filter(|_| !has_own_hash_seed) {
        command.env("PYTHONHASHSEED", hash_seed.to_string());
    }
    if let Some(value) = plan.shell_random() {
        // Once it is unset, RANDOM can stand for the next number in a list. A bash that cannot
        // do that keeps its own, since an empty one could turn `rm -r work/$RANDOM` on all of `work`.
        let (file, users) = (folder.join("bash-env"), env::var_os("BASH_ENV").unwrap_or_default());
        let text = format!(
            "if declare -n _seedprobe_test=_seedprobe 2>/dev/null; then\n\
             unset RANDOM; _seedprobe=({{{value}..32767}}); _seedprobe_next=0\n\
             declare -n RANDOM='_seedprobe[(_seedprobe_next++ + 7 * BASHPID) % 9973]'\n\
             fi\n\
             if [ -f \"$SEEDPROBE_BASH_ENV\" ]; then . \"$SEEDPROBE_BASH_ENV\"; fi\n"
        );
        fs::write(&file, text).on_file("write", &file)?;
        command.env("BASH_ENV", file).env("SEEDPROBE_BASH_ENV", users);
    }
    if target.device.as_ref().is_some_and(|device| device.is_cpu()) {
        command.env("CUDA_VISIBLE_DEVICES", "");
    }
    let cuda = target.device.as_ref().filter(|it| !it.is_cpu() && !target.may_have_gpu());
    // The agent's own loaders ask torch.
    if let Some(device) = cuda.filter(|_| !matches!(target.renderer, Renderer::Python(_))) {
        bail!("cannot run on {device}: no CUDA device found; pass `--device cpu`, or leave it out");
    }
    Ok(command)
}

/// The command that sends one request to a server, and keeps what it writes in `folder`.
pub fn client(target: &Target, seed: Seed, folder: &Path, port: u16) -> Result<Command> {
    let mut command = command(target, &target.program, folder, None);
    if let Some(line) = target.command() {
        add_arguments(
            &mut command,
            line,
            folder,
            with_port(target.placeholders(seed, folder), port),
        )?;
    }
    Ok(command)
}

pub fn with_port(
    value: impl Fn(Placeholder) -> OsString,
    port: u16,
) -> impl Fn(Placeholder) -> OsString {
    move |it| if it == Placeholder::Port { port.to_string().into() } else { value(it) }
}

/// Fills in the arguments of `line`, and makes the folder and the template that they may name.
fn add_arguments(
    command: &mut Command,
    line: &CommandLine,
    folder: &Path,
    value: impl Fn(Placeholder) -> OsString,
) -> Result<()> {
    let (out, template) = (value(Placeholder::Out), value(Placeholder::Template));
    fs::create_dir(&out).on_file("create", Path::new(&out))?;
    if let Some((_, text)) = &line.template {
        let template = Path::new(&template);
        fs::create_dir(folder.join("template"))
            .and_then(|()| fs::write(template, text.fill(&value).as_encoded_bytes()))
            .on_file("write", template)?;
    }
    command.args(line.arguments.iter().map(|argument| argument.fill(&value)));
    Ok(())
}

/// Where the target's own program prints in `folder`.
pub fn logs_in(target: &Target, folder: &Path) -> Result<Outlets> {
    let is_output = target.command().is_some_and(|it| matches!(it.sink, Sink::Stdout));
    log_files(&folder.join(LOG_FILE), is_output.then_some(STDOUT_FILE))
}

/// Both stdout and stderr go to the log at `path`, unless the first is given a file beside it.
pub fn log_files(path: &Path, stdout: Option<&str>) -> Result<Outlets> {
    let (log, stderr) = Log::create(path).on_file("create", path)?;
    let stdout = match stdout {
        Some(name) => File::create(path.with_file_name(name)).map(Stdio::from),
        None => stderr.try_clone().map(Stdio::from),
    };
    Ok(Outlets { stdout: stdout.on_file("create", path)?, stderr: stderr.into(), log })
}

/// The error for a program that could not be started at all.
pub fn cannot_start(target: &Target, cause: &std::io::Error) -> Error {
    let (program, advice) = match (&target.launcher, target.command()) {
        (Some(launcher), _) => (launcher.program().into(), "; check `--launcher`"),
        (None, Some(_)) => (
            target.program.to_string_lossy(),
            "; no shell runs a command, so give the program and each argument as a word",
        ),
        (None, None) => (target.program.to_string_lossy(), ""),
    };
    let program = shown_path(Path::new(program.split(' ').next().unwrap_or_default()));
    Error::Input(format!("cannot run {program}: {cause}{advice}"))
}

/// Runs `words` unwatched, where the trial in `folder` ran. Returns the file of what it printed.
pub fn run_scorer(
    target: &Target,
    words: &[OsString],
    (dir, folder): (&RunDir, &Path),
    gpu: Option<&str>,
) -> Result<PathBuf> {
    const PRINTED: &str = "score.txt";
    let (program, log) = (Path::new(&words[0]), folder.join("score-log.txt"));
    let mut command = command(target, program, folder, gpu);
    command.args(&words[1..]).stdin(Stdio::null());
    let logs = log_files(&log, Some(PRINTED))?;
    let supervision =
        if target.launcher.is_some() { Supervision::Launcher } else { Supervision::Plain };
    let tree = ProcessTree::start(command, &folder.join(PLAN_FILE), logs, supervision);
    let ending = tree.on_file("run", program)?.finish(target.timeout, Instant::now(), folder);
    let what = match ending {
        ProcessEnd::Interrupted => return Err(Error::Interrupted(dir.path().to_owned())),
        ProcessEnd::Exited(status) if status.success() => return Ok(folder.join(PRINTED)),
        ProcessEnd::Exited(status) | ProcessEnd::ServerExited(status) => {
            format!("failed ({status})")
        }
        ProcessEnd::Overran(what) => what,
        ProcessEnd::TimedOut(_) => "ran past `--timeout`".to_owned(),
    };
    let _ = scrub::text_file(&folder.join(PRINTED));
    Err(Error::Renderer(format!("the scoring command {what}{}", log_tail(&log))))
}
