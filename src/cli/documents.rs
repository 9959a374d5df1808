//! The options that name files for a result, one for each format, and the writing of those files.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::base::{OnFile, Result, atomic, bail, shown_path};
use crate::report::{FORMATS, Format, StoredRun};

/// The formats that were asked for, each with its file. `SWEEP` adds those that only a sweep has.
pub struct DocumentOptions<const SWEEP: bool>(pub Documents);

pub struct Documents(Vec<(&'static Format, PathBuf)>);

impl<const SWEEP: bool> Args for DocumentOptions<SWEEP> {
    fn augment_args(command: Command) -> Command {
        let offered = FORMATS.iter().filter(|(_, format)| SWEEP || !format.only_for_sweeps);
        command.args(offered.map(|&(name, ref format)| {
            let option = Arg::new(name).long(name).value_name("FILE").help(format.help);
            option.value_parser(value_parser!(PathBuf)).help_heading("Output")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SWEEP: bool> FromArgMatches for DocumentOptions<SWEEP> {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        let file = |name| matches.try_get_one::<PathBuf>(name).ok().flatten().cloned();
        let asked = FORMATS.iter().filter_map(|(name, format)| Some((format, file(name)?)));
        Ok(Self(Documents(asked.collect())))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Documents {
    /// Fails if a file cannot be written, or would take the place of one of `inputs` or of another.
    pub fn check(&self, inputs: &[&Path]) -> Result<()> {
        let mut taken: Vec<_> = inputs.iter().map(|path| identity(path)).collect();
        for (_, path) in &self.0 {
            atomic::check_writable(path)?;
            if taken.contains(&identity(path)) {
                bail!("{} is named twice; give the report its own file", shown_path(path));
            }
            if !is_replaceable(path) {
                let cause = "it exists, and is no report; choose another name, or remove it";
                return Err(cause).on_file("write", path);
            }
            taken.push(identity(path));
        }
        Ok(())
    }

    /// Fails if a format has nothing to say of this kind of run.
    pub fn check_kind(&self, run: &StoredRun) -> Result<(), &'static str> {
        let any = |for_sweeps| self.0.iter().any(|it| it.0.only_for_sweeps == for_sweeps);
        match run {
            StoredRun::Trace(_) if any(false) => {
                Err("a trace has no verdict for a page or for JUnit; use `check`")
            }
            StoredRun::Sweep(..) => Ok(()),
            _ if any(true) => Err("only a sweep has rows for `--csv`"),
            _ => Ok(()),
        }
    }

    /// Writes each. A sweep that could not be run is a failure like any other, and has no rows.
    pub fn write(&self, run: &StoredRun) -> Result<()> {
        let is_sweep = matches!(run, StoredRun::Sweep(..));
        let mut wanted = self.0.iter().filter(|(format, _)| is_sweep || !format.only_for_sweeps);
        wanted.try_for_each(|(format, path)| atomic::replace(path, &(format.render)(run)?))
    }
}

/// A file's one true name, even if it or its folder is still to be made.
fn identity(path: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(part),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Some(resolved)
}

/// Whether a report may replace `path`. A slip such as `--html render.py` must not cost that file.
fn is_replaceable(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_markup = || {
        File::open(path).is_ok_and(|file| {
            let mut bytes = BufReader::new(file).bytes().map_while(|byte| byte.ok());
            bytes.find(|byte| !byte.is_ascii_whitespace()).is_none_or(|first| first == b'<')
        })
    };
    !path.is_file()
        || FORMATS.iter().flat_map(|it| it.1.endings).any(|it| ending == *it)
        || is_markup()
}
