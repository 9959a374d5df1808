//! The torch that a Python has, and the release of tch that binds it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::{OnFile, Result, bail, shown_path};

/// Each release of tch, after the release of torch that it binds. The last is the one in `Cargo.lock`.
const TCH_FOR_TORCH: [((u32, u32), &str); 3] =
    [((2, 11), "0.24.0"), ((2, 13), "0.26.0"), ((2, 15), "0.27.0")];

/// Prints torch's version and folder, without the seconds that importing it takes.
const LOCATE: &str = "import importlib.util, runpy
[folder] = importlib.util.find_spec('torch').submodule_search_locations
print(runpy.run_path(folder + '/version.py')['__version__'], folder)";

pub struct Torch {
    pub version: String,
    pub folder: PathBuf,
}

impl Torch {
    pub fn of(python: &Path) -> Result<Self> {
        let answer = Command::new(python).args(["-c", LOCATE]).output().on_file("run", python)?;
        let text = String::from_utf8_lossy(&answer.stdout);
        let found = text.lines().last().and_then(|line| line.split_once(' '));
        let Some((version, folder)) = found.filter(|_| answer.status.success()) else {
            bail!("{} has no torch; name a Python that has with `--python`", shown_path(python));
        };
        Ok(Self { version: version.to_owned(), folder: folder.into() })
    }

    /// The newest tch that is not for a later torch. One for an earlier torch builds unless an op
    /// that it calls has changed.
    pub fn tch(&self) -> Result<&'static str> {
        let mut numbers = self.version.split('.').map(|it| it.parse().unwrap_or(0));
        let release = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let Some((_, tch)) = TCH_FOR_TORCH.iter().rfind(|it| it.0 <= release) else {
            let (major, minor) = TCH_FOR_TORCH[0].0;
            bail!(
                "it needs torch {major}.{minor} or later, and {} is {}; name a Python that has a later \
                 one with `--python`",
                shown_path(&self.folder),
                self.version
            );
        };
        Ok(tch)
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/target/harness/torch.rs"]
mod tests;
