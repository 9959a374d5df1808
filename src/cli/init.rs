//! `seedprobe init`: runs an ordinary command once, and writes a probe file for it.

use std::path::{Path, PathBuf};

use clap::Args;

use super::output;
use super::progress::Progress;
use crate::base::{Exit, OnFile, Result, atomic, bail, base_name, secrets, shell_path};
use crate::exec::ExecOptions;
use crate::experiment::{OutputPlace, SeedPlace, draft};
use crate::report::draft::{output_in_words, probe_file, seed_in_words};
use crate::report::printable;
use crate::target::{Pattern, Target, TargetSettings};
use crate::trial::RunDir;

#[derive(Args)]
pub struct Arguments {
    /// The name of the probe file, which is written in this folder
    #[arg(default_value = "probe.toml")]
    file: PathBuf,

    /// The command, just as you would run it, with a seed if it takes one
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub fn run(Arguments { file, command }: &Arguments) -> Result<Exit> {
    let name = base_name(file);
    if file.strip_prefix(".").unwrap_or(file) != Path::new(&name) || !name.ends_with(".toml") {
        bail!(
            "give the probe file a name that ends in .toml, with no folder: a probe runs where its file is"
        );
    } else if file.symlink_metadata().is_ok() {
        bail!("{name} exists already; give another name, as in `seedprobe init other.toml -- ...`");
    } else if command.iter().any(|word| word.contains("{seed}") && !word.contains('/')) {
        bail!(
            "`init` takes the command as you would run it, with a number for the seed; `check` takes {{seed}}"
        );
    }
    atomic::check_writable(file)?;

    let here = std::env::current_dir().on_file("enter", Path::new("."))?;
    let mut how = TargetSettings::default();
    how.command.command = command.iter().map(|word| Pattern::escape(word)).collect();
    let target = Target::resolve(here.clone(), None, how)?;
    let options = ExecOptions { is_long_job: true, ..ExecOptions::default() };
    let draft = RunDir::fill(None, |dir| {
        draft(&mut Progress::new(&target, dir, options)?, command, &here, dir)
    })?;
    let text = probe_file(&draft);
    atomic::replace(file, text.as_bytes())?;

    let mut lines = vec![seed_in_words(&draft.seed), output_in_words(&draft.output)];
    if command.iter().any(|word| secrets::hide(word) != *word) {
        lines.push(
            "The command seems to hold a secret. Take it out before you share the file.".to_owned(),
        );
    }
    let lacks_seed = matches!(
        draft.seed,
        SeedPlace::Unsure { .. } | SeedPlace::Elsewhere { .. } | SeedPlace::Unwatched
    );
    let (step, exit) = match (lacks_seed, matches!(draft.output, OutputPlace::Unclear(_))) {
        (true, true) => ("Give it {seed} and choose its output", Exit::Inconclusive),
        (true, false) => ("Give it {seed}", Exit::Inconclusive),
        (false, true) => ("Choose its output", Exit::Inconclusive),
        (false, false) => ("Read it", Exit::Passed),
    };
    let quoted = shell_path(Path::new(&name));
    lines.push(format!("\nWrote {name}. {step}, and then run: seedprobe check {quoted}\n"));
    output::show(&printable(&lines.join("\n"))).map(|()| exit)
}
