//! Starts Pythons together, so that they import their libraries at once and then render in turn.
//!
//! Each is a real process with a hash seed, entropy and threads of its own, which a fork would not
//! be. `head_start.py` in the agent decides how far one may go before its turn.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use sysinfo::System;

use crate::base::Seed;
use crate::target::{Renderer, Target, on_path};
use crate::trace::{Stream, Trace};

/// The most processes that start together: as many as `record` needs. More would only hold memory.
const MOST_IN_A_GROUP: usize = 4;

/// The free memory that each needs: twice what a Python holds after importing torch and diffusers.
const BYTES_EACH: u64 = 3 << 29;
/// How far a stream's seed may be above the trial's. Renderers add a frame's or a rank's number.
const MOST_SEED_OFFSET: u64 = 100;
/// How many bytes of a script's first line Linux reads.
const LONGEST_SHEBANG: u64 = 256;

/// How many of a target's processes may be started together.
pub fn group_size(target: &Target) -> usize {
    let has_cores = available_parallelism().is_ok_and(|count| count.get() > 1);
    if !target.head_start || !has_cores || target.launcher.is_some() || !starts_python(target) {
        return 1;
    }
    (free_memory() / BYTES_EACH).clamp(1, MOST_IN_A_GROUP as u64) as usize
}

/// Whether no stream of noise can have had its seed from a clock that a library read as it loaded.
/// Processes that start together would share that reading, and a repeat would hide the leak.
pub fn has_plain_seeds(trace: &Trace, seed: Seed) -> bool {
    let is_plain = |stream: &Stream| {
        let Some(own) = stream.seed else { return false };
        let line = trace.seeding_of(stream).and_then(|chain| chain.sites.first()?.text.as_deref());
        let mut words = line.unwrap_or_default().split(|it: char| !it.is_alphanumeric());

        own.0.wrapping_sub(seed.0) < MOST_SEED_OFFSET || words.any(|word| word.parse() == Ok(own.0))
    };
    let mut streams = trace.noise().map(|source| trace.stream_of(source));
    streams.all(|stream| stream.by.is_none() || stream.entropy || is_plain(stream))
}

/// Whether the target's own program is a Python. A wrapper could do anything before its Python waits.
fn starts_python(target: &Target) -> bool {
    let program = match &target.renderer {
        Renderer::Command(line) if target.program == Path::new("env") => {
            let mut words = line.arguments.iter().map(ToString::to_string);
            words.find(|word| !word.contains('=')).unwrap_or_default().into()
        }
        Renderer::Command(_) => target.program.clone(),
        _ => return false,
    };
    let is_bare = program.components().count() == 1;
    let found = if is_bare { on_path(&program) } else { Some(target.folder.join(program)) };
    found.is_some_and(|path| is_python(&path))
}

fn is_python(path: &Path) -> bool {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(LONGEST_SHEBANG).read_to_end(&mut head));
    let first_line = String::from_utf8_lossy(&head).lines().next().unwrap_or_default().to_owned();
    let is_so_named = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') == "python"
    };
    match first_line.strip_prefix("#!") {
        // pyenv and its like put a script in front of each Python, which only chooses one.
        Some(_) if is_so_named(path) => path.parent().is_some_and(|it| it.ends_with("shims")),
        Some(interpreter) => {
            let mut words = interpreter.split_whitespace().map(Path::new);
            words.find(|word| !word.ends_with("env")).is_some_and(is_so_named)
        }
        None => is_so_named(path),
    }
}

/// The machine's available memory, or a container's limit if that is less.
fn free_memory() -> u64 {
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory();
    system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory).min(system.available_memory())
}

/// Holds a process that has finished its imports until its trial may begin.
///
/// It is a locked file in the trial's folder. The agent appends `loaded` and then `waiting`, and
/// the CLI appends `go`.
pub struct StartLock {
    file: File,
    path: PathBuf,
}

impl StartLock {
    /// Creates the file and locks it. None on a file system that has no locks.
    pub fn close(folder: &Path) -> Option<Self> {
        let path = folder.join("turn");
        let file = File::options().append(true).create_new(true).open(&path).ok()?;
        Some(Self { file, path }).filter(|lock| lock.file.try_lock().is_ok())
    }

    /// Lets the process render. If the lock goes without `go`, it knows that seedprobe was killed.
    pub fn open(&self) -> io::Result<()> {
        (&self.file).write_all(b"go\n").and_then(|()| self.file.unlock())
    }

    /// Whether the agent has appended `word`.
    pub fn has(&self, word: &str) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|text| text.lines().any(|line| line == word))
    }
}

impl Drop for StartLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
