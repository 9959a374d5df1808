//! Builds the harness from the sources that seedprobe carries, once for each torch.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use include_dir::{Dir, include_dir};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::WORKER;
use super::torch::Torch;
use crate::base::{OnFile, Result, bail, shown_path};
use crate::target::on_path;

/// Links to the harness's files. Cargo packages no folder that holds a `Cargo.toml`, so that one has
/// another name here, as has `build.rs`.
static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/target/harness/files");
const LOCK: &str = include_str!("../../../Cargo.lock");
/// The releases of tch that the harness's manifest accepts.
const ANY_TCH: &str = ">=0.24, <0.28";
/// What that manifest inherits. The crates that only forward calls to libtorch are not optimised.
const WORKSPACE: &str = concat!(
    "[workspace]\n[workspace.lints]\n[workspace.package]\nedition = '2024'\nlicense = 'MIT'\n",
    "version = '",
    env!("CARGO_PKG_VERSION"),
    "'\n",
    "rust-version = '",
    env!("CARGO_PKG_RUST_VERSION"),
    "'\n",
    "[profile.release]\nopt-level = 1\nstrip = 'debuginfo'\n",
    "package = { tch.opt-level = 0, torch-sys.opt-level = 0, sha2.opt-level = 3 }\n",
);

pub struct Build {
    torch: Torch,
    tch: &'static str,
    /// Its own folder in the cache.
    home: PathBuf,
}

impl Build {
    pub fn new(torch: Torch) -> Result<Self> {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let Some(cache) = cache.or_else(|| Some(env::home_dir()?.join(".cache"))) else {
            bail!("there is no home folder to keep it in; set XDG_CACHE_HOME");
        };
        let mut hasher = blake3::Hasher::new();
        hasher.update(torch.folder.as_os_str().as_encoded_bytes()).update(WORKSPACE.as_bytes());
        hash_files(&FILES, &mut hasher);
        let name = format!("torch-{}-{}", torch.version, &hasher.finalize().to_hex()[..12]);
        Ok(Self { tch: torch.tch()?, home: cache.join("seedprobe").join(name), torch })
    }

    pub fn finished(&self) -> Option<PathBuf> {
        Some(self.home.join(WORKER)).filter(|program| program.is_file())
    }

    /// Returns the program. A build that failed or was stopped goes on from where it was.
    pub fn run(&self) -> Result<PathBuf> {
        if let Some(program) = self.finished() {
            return Ok(program);
        }
        let cargo = find_tools()?;
        fs::create_dir_all(&self.home).on_file("create", &self.home)?;
        let (version, place) = (&self.torch.version, shown_path(&self.home));
        say(&format!(
            "building the harness for torch {version} in {place}; this takes a few minutes, once"
        ));
        // Another probe may be building it. Where the file system has no locks, both go on.
        let lock = File::open(&self.home).on_file("open", &self.home)?;
        let _ = lock.lock();
        if let Some(program) = self.finished() {
            return Ok(program);
        }

        let (sources, started) = (self.home.join("sources"), Instant::now());
        self.unpack(&sources).on_file("write to", &sources)?;
        self.compile(&cargo, &sources)?;
        let program = self.home.join(WORKER);
        fs::rename(sources.join("target/release").join(WORKER), &program)
            .on_file("create", &program)?;
        let _ = fs::remove_dir_all(&sources);
        say(&format!("built the harness in {}", HumanDuration(started.elapsed())));
        Ok(program)
    }

    fn unpack(&self, sources: &Path) -> io::Result<()> {
        fs::create_dir_all(sources)?;
        FILES.extract(sources)?;
        fs::rename(sources.join("build"), sources.join("build.rs"))?;
        let manifest = fs::read_to_string(sources.join("manifest"))?;
        let manifest = manifest.replace(ANY_TCH, &format!("={}", self.tch));
        fs::write(sources.join("Cargo.toml"), manifest + WORKSPACE)?;
        fs::write(sources.join("Cargo.lock"), LOCK)
    }

    fn compile(&self, cargo: &Path, sources: &Path) -> Result<()> {
        let mut command = Command::new(cargo);
        command.args(["build", "--release", "--bins", "--color=never", "--target-dir=target"]);
        // Each of these would have it link to another torch, or put the program elsewhere.
        for name in
            ["LIBTORCH_USE_PYTORCH", "LIBTORCH_INCLUDE", "LIBTORCH_LIB", "CARGO_BUILD_TARGET"]
        {
            command.env_remove(name);
        }
        command.current_dir(sources).env("LIBTORCH", &self.torch.folder);
        command.env("LIBTORCH_BYPASS_VERSION_CHECK", "1");
        let command = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().on_file("run", cargo)?;

        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(100));
        let mut lines = Vec::new();
        for line in child.stderr.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n')) {
            let line = String::from_utf8_lossy(&line.on_file("follow", cargo)?).trim().to_owned();
            spinner.set_message(line.clone());
            lines.push(line);
        }
        spinner.finish_and_clear();
        if child.wait().on_file("follow", cargo)?.success() {
            return Ok(());
        }
        let log = self.home.join("log.txt");
        fs::write(&log, lines.join("\n")).on_file("write", &log)?;
        let first =
            lines.iter().find(|line| line.contains("error:")).map_or("it was stopped", |it| it);
        bail!(
            "cargo failed with tch {} and torch {} ({first}); its output is in {}",
            self.tch,
            self.torch.version,
            shown_path(&log)
        );
    }
}

/// Finds cargo, and fails unless there is a C++ compiler too.
fn find_tools() -> Result<PathBuf> {
    let of_rustup =
        env::home_dir().map(|home| home.join(".cargo/bin/cargo")).filter(|it| it.is_file());
    let Some(cargo) = on_path(Path::new("cargo")).or(of_rustup) else {
        bail!("there is no cargo; install Rust {} or later", env!("CARGO_PKG_RUST_VERSION"));
    };
    if env::var_os("CXX").is_none() && on_path(Path::new("c++")).is_none() {
        bail!("there is no C++ compiler; install g++, or name a compiler for C++20 in CXX");
    }
    Ok(cargo)
}

fn hash_files(folder: &Dir, hasher: &mut blake3::Hasher) {
    for file in folder.files() {
        hasher.update(file.contents());
    }
    folder.dirs().for_each(|inner| hash_files(inner, hasher));
}

fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
