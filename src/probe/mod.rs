//! What to run: a target, its seeds and the expected answer.

mod command;
mod file;
mod launcher;
mod placeholder;
mod policy;
mod programs;
mod secrets;
mod seed;
mod settings;
mod target;

use std::path::{Path, PathBuf};

pub use command::{CommandLine, Sink};
#[cfg(test)]
pub use file::Keys;
pub use launcher::words;
pub use placeholder::{Pattern, Placeholder};
pub use policy::{Policy, Ruling};
pub use programs::{find_python, on_path};
pub use seed::{Seed, Seeds};
pub use settings::{CheckSettings, Device, Ranks, Repeats, TargetSettings, has_gpu};
pub use target::{Entry, Renderer, Target};

use crate::error::{Error, OnFile, Result};
use crate::report::shown_path;

#[derive(Debug)]
pub struct Probe {
    pub file: Option<PathBuf>,
    pub target: Target,
    pub design: Design,
    pub policy: Policy,
}

/// How much experiment to do.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub seeds: Seeds,
    /// How often the first seed is rendered.
    pub repeats: u32,
    /// Whether the second seed is always rendered again too.
    pub repeat_both: bool,
    pub thorough: bool,
    /// Whether one process can render twice, which a command cannot.
    pub can_call_twice: bool,
    pub ranks: Option<Ranks>,
    pub locate: bool,
    /// False for a command that is given none, of which only `--locate` can make anything.
    pub has_seed: bool,
    /// Whether the seed reaches the command only because the recorder seeds it.
    pub injects_seed: bool,
}

impl Probe {
    /// `path` is a model or a probe file. Settings from the command line win over a file's.
    pub fn load(path: Option<&Path>, target: TargetSettings, check: CheckSettings) -> Result<Self> {
        let Some(path) = path.filter(|path| file::is_probe_file(path)) else {
            return Self::new(None, path, target, check);
        };
        if let Some(kind) = target.kinds(None).first() {
            let path = shown_path(path);
            return Err(Error::Input(format!("{path} names its own target; drop {kind}")));
        }
        let written = file::read(path)?;
        let target = target.anchored();
        let (target, check) = (target.or(written.target), check.or(written.check));
        Self::new(Some(path), written.model.as_deref(), target, check)
            .map_err(|error| Error::Input(format!("{}: {error}", shown_path(path))))
    }

    fn new(
        file: Option<&Path>,
        model: Option<&Path>,
        target: TargetSettings,
        check: CheckSettings,
    ) -> Result<Self> {
        let folder = file.and_then(Path::parent).filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        let folder = folder.canonicalize().on_file("enter", folder)?;
        let target = Target::resolve(folder, model, target)?;
        let design = Design {
            seeds: check.seeds.unwrap_or_default(),
            repeats: check.repeats.map_or(if check.thorough { 5 } else { 2 }, |it| it.0),
            repeat_both: false,
            thorough: check.thorough,
            can_call_twice: target.command().is_none(),
            ranks: check.ranks,
            locate: check.locate,
            injects_seed: target.command().is_some_and(|line| line.inject_seed),
            has_seed: target.command().is_none_or(CommandLine::has_seed),
        };
        let policy = Policy::new(check)?;
        Ok(Self { file: file.map(Path::to_owned), design, policy, target })
    }

    /// The probe files in `folder` and below it, in the order that people number them.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        file::collect(folder, &mut files)?;
        if files.is_empty() {
            let folder = shown_path(folder);
            return Err(Error::Input(format!("{folder} holds no probe file (*.toml)")));
        }
        crate::natural::sort_paths(&mut files);
        Ok(files)
    }
}
