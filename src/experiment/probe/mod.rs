//! What to run: a target, its seeds and the expected answer.

mod comparison;
mod file;
mod item_seeds;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::comparison::{CompareSettings, Comparison};
#[cfg(test)]
pub use self::file::Keys;
use crate::base::{Error, OnFile, Result, Seed, Seeds, bail, shown_path, sort_paths};
use crate::facts::Ranks;
use crate::judge::Policy;
use crate::target::{CommandLine, Renderer, Target, TargetSettings};

/// How often the first seed is rendered by default, and by default with `--thorough`.
pub const USUAL_REPEATS: u32 = 2;
const THOROUGH_REPEATS: u32 = 5;

/// A target, and the check to make of it.
pub struct Probe {
    pub file: Option<PathBuf>,
    pub target: Target,
    pub design: CheckDesign,
    pub policy: Policy,
    /// The seed of a command that needs only one.
    pub seed: Seed,
}

/// How much experiment to do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckDesign {
    pub seeds: Seeds,
    /// Whether seed 0 is tested too, though it is not one of them.
    pub tests_zero: bool,
    /// The value that tells the renderer to choose a seed by itself.
    pub random_seed: Option<i64>,
    /// How often the first seed is rendered.
    pub repeats: u32,
    /// Whether the second seed is always rendered again too.
    pub repeat_both: bool,
    pub thorough: bool,
    /// Whether one process can render twice, which a command cannot.
    pub can_call_twice: bool,
    pub is_server: bool,
    pub is_workflow: bool,
    /// How many requests a server is also sent at once.
    pub concurrent: Option<usize>,
    /// Whether it is a server whose client keeps the replies to such requests apart.
    pub can_send_at_once: bool,
    /// Whether a trial can be kept from changing the user's files, as it must be to hide one.
    pub can_hide_files: bool,
    pub ranks: Option<Ranks>,
    pub locate: bool,
    /// False for a command that is given no seed, which only `--locate` accepts.
    pub has_seed: bool,
    /// Whether the seed reaches the command only because the recorder seeds it.
    pub injects_seed: bool,
}

/// The settings of the command line, over those of a probe file if it names one.
struct Given {
    file: Option<PathBuf>,
    /// Where relative paths start from.
    folder: PathBuf,
    model: Option<PathBuf>,
    target: TargetSettings,
    check: CheckSettings,
    compare: Option<CompareSettings>,
}

impl Given {
    fn read(path: Option<&Path>, target: TargetSettings, check: CheckSettings) -> Result<Self> {
        let file = path.filter(|path| file::is_probe_file(path));
        let mut compare = None;
        let (model, target, check) = match (file, target.given_kinds(None).first()) {
            (None, _) => (path.map(Path::to_owned), target, check),
            (Some(path), Some(kind)) => {
                bail!("{} names its own target; drop {kind}", shown_path(path))
            }
            (Some(path), None) => {
                let mut keys = file::read(path)?;
                compare = keys.compare.take();
                keys.under(target, check)
            }
        };
        let folder = file.and_then(Path::parent).filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        let folder = folder.canonicalize().on_file("enter", folder)?;
        Ok(Self { file: file.map(Path::to_owned), folder, model, target, check, compare })
    }

    /// Makes something of the settings. An error names the probe file.
    fn make<T>(self, make: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let Some(name) = self.file.as_deref().map(shown_path) else { return make(self) };
        make(self).map_err(|error| Error::Input(format!("{name}: {error}")))
    }
}

impl Probe {
    /// Loads a model or a probe file. Settings from the command line win over a file's.
    pub fn load(path: Option<&Path>, target: TargetSettings, check: CheckSettings) -> Result<Self> {
        Given::read(path, target, check)?.make(Self::new)
    }

    fn new(Given { file, folder, model, target, check, compare }: Given) -> Result<Self> {
        if compare.is_some() {
            bail!("it has a `[compare]` table; give it to `seedprobe compare`");
        }
        let mut target = Target::resolve(folder, model.as_deref(), target)?;
        let has_own_outputs = target.command().map(CommandLine::keeps_outputs_apart);
        let can_send_at_once = target.server.is_some() && has_own_outputs == Some(true);
        target
            .server
            .iter_mut()
            .for_each(|server| server.may_get_requests_at_once = can_send_at_once);
        target.random_seed = check.random_seed;
        let seeds = check.seeds_to_compare()?;
        match (&target.server, check.concurrent.and(Some(has_own_outputs))) {
            (Some(_), _) if check.locate => {
                bail!(
                    "`--locate` cannot follow a server's requests; probe the render with `--call`"
                )
            }
            (_, None) | (Some(_), Some(Some(true))) => {}
            (Some(_), Some(Some(false))) => bail!(
                "requests that run at once need files of their own; have the client write to \
                 {{out}}, or pass `--stdout`"
            ),
            _ => bail!("`--concurrent` is for `--serve`; drop it"),
        }
        let repeats = if check.thorough { THOROUGH_REPEATS } else { USUAL_REPEATS };
        let design = CheckDesign {
            seeds,
            tests_zero: false,
            random_seed: check.random_seed,
            can_send_at_once,
            can_hide_files: target.can_be_confined(),
            repeats: check.repeats.map_or(repeats, |it| it.0),
            repeat_both: false,
            thorough: check.thorough,
            can_call_twice: target.command().is_none() || target.server.is_some(),
            is_server: target.server.is_some(),
            is_workflow: matches!(target.renderer, Renderer::Workflow(_)),
            concurrent: check.concurrent.map(|it| it.0),
            ranks: check.ranks,
            locate: check.locate,
            injects_seed: target.command().is_some_and(|line| line.inject_seed),
            has_seed: target.command().is_none_or(CommandLine::has_seed),
        };
        if design.random_seed.is_some() && (design.injects_seed || design.is_workflow) {
            bail!("`--random-seed` needs a renderer that is given the value itself; drop it");
        }
        let seed = check.first_seed();
        let policy = check.policy.validated()?;
        Ok(Self { file, target, design, policy, seed })
    }

    /// The probe files in `folder` and below it, in the order that people number them.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        file::collect(folder, &mut files)?;
        if files.is_empty() {
            bail!("{} holds no probe file (*.toml)", shown_path(folder));
        }
        sort_paths(&mut files);
        Ok(files)
    }
}

/// What to test, and what counts as a pass.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Check")]
pub struct CheckSettings {
    /// The two seeds to compare [default: 0,5681]
    #[arg(long, value_name = "A,B")]
    pub seeds: Option<Seeds>,

    /// The value that means "random" to the renderer, such as -1. It must give differing renders
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    pub random_seed: Option<i64>,

    /// Render the first seed this many times [default: 2, or 5 with --thorough]
    #[arg(long, value_name = "N")]
    pub repeats: Option<Repeats>,

    /// Also test large seeds, branches that few seeds take, more calls and an unwatched render
    #[arg(long)]
    pub thorough: bool,

    /// Also send the server this many requests at once, and compare each with itself alone
    #[arg(long, value_name = "N")]
    pub concurrent: Option<Concurrent>,

    /// If equal draws give unequal frames, find the op. Slow, and turns compilation off
    #[arg(long)]
    pub locate: bool,

    /// Require the ranks of a distributed program to draw the same noise, or each its own
    #[arg(long)]
    pub ranks: Option<Ranks>,

    #[command(flatten)]
    pub policy: Policy,
}

impl CheckSettings {
    /// The seed of a command that needs only one.
    pub fn first_seed(&self) -> Seed {
        self.seeds.map_or(Seed::USUAL, |seeds| seeds.0)
    }

    /// The given seeds, or the usual ones without the value that means "random".
    fn seeds_to_compare(&self) -> Result<Seeds> {
        let is_random =
            |seed: Seed| self.random_seed.is_some_and(|it| it.cast_unsigned() == seed.0);
        let replaced = |seed| if is_random(seed) { Seed::USUAL } else { seed };
        let Seeds(a, b) = self.seeds.unwrap_or_default();
        if self.seeds.is_some() && (is_random(a) || is_random(b)) {
            bail!("one of the seeds {a},{b} is the value of `--random-seed`; give two others");
        }
        Ok(Seeds(replaced(a), replaced(b)))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
pub struct Repeats(pub u32);

impl TryFrom<i64> for Repeats {
    type Error = &'static str;
    fn try_from(count: i64) -> Result<Self, Self::Error> {
        match count {
            2..=1000 => Ok(Self(count as u32)),
            _ => Err("repeats are from 2 to 1000; one render cannot show that a seed repeats"),
        }
    }
}

impl FromStr for Repeats {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(0_i64).try_into()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
pub struct Concurrent(pub usize);

impl TryFrom<i64> for Concurrent {
    type Error = &'static str;
    fn try_from(count: i64) -> Result<Self, Self::Error> {
        match count {
            2..=64 => Ok(Self(count as usize)),
            _ => Err("from 2 to 64 requests can be sent at once"),
        }
    }
}

impl FromStr for Concurrent {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(0_i64).try_into()
    }
}
