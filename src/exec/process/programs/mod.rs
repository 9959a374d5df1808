//! The other programs that a trial ran, and whether each may have added noise unseen.
//!
//! One is harmless only if it is known to be. `docs/contributing/watching.md` names the lists.

mod ffmpeg;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fs};

use itertools::Itertools;
use memchr::memmem;
use serde_json::{Value, json};

use super::tracer::{Activity, Drawer};
use crate::base::base_name;
use crate::protocol::Id;
use crate::trace::Trace;

/// Programs that move data, describe the machine or compile code, and have no way to make noise.
const UTILITIES: &str = "[ arch basename cat chmod cmp cp cut date df dirname du echo env expr false \
    file find getconf grep gzip head hostname id ldconfig ldconfig.real ln ls lscpu lsb_release \
    md5sum mkdir mktemp mv nice nohup nproc printenv printf pwd readlink realpath rm rmdir sed seq \
    setsid sha256sum sleep stat stdbuf sync tail tar taskset tee test time timeout touch tput tr \
    true uname uniq unzip wc which whoami xargs zip \
    fc-list git git-lfs nvidia-smi \
    as c++ cc cc1 cc1plus clang clang++ collect2 g++ gcc ld ld.bfd ld.gold ninja nvcc objdump";

/// Shells, whose commands are each traced by themselves. bash's `$RANDOM` is a draw that is set aside.
const SHELLS: [&str; 3] = ["sh", "dash", "bash"];

/// Programs that copy files, one of which may be where the frames come from.
const COPIERS: [&str; 3] = ["cat", "cp", "ln"];

/// Parts of the command lines of the processes that wait for work until their parent ends: torch's
/// compilers, and the keepers of shared memory.
const STANDING_HELPERS: [&str; 3] =
    ["_inductor/compile_worker/", "multiprocessing.resource_tracker", "torch_shm_manager"];

/// Where a program must be installed, unless conda installed it, for its name to count.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr", "/nix/store"];

const HARMLESS_DEVICES: [&str; 7] = ["null", "zero", "std", "fd/", "shm", "tty", "pts/"];

/// The programs that are known by a text in their executable, wherever it lies and whatever it is
/// called. Python packages bring copies of them.
#[derive(Clone, Copy)]
enum KnownProgram {
    /// ffmpeg or ffprobe.
    Ffmpeg,
    /// It only chooses an environment, and runs a program in it.
    Launcher,
    /// It compiles code or plays a file, and so has no part in any frame.
    Bystander,
}

const MARKS: [(&str, KnownProgram); 7] = [
    ("Hyper fast Audio and Video encoder", KnownProgram::Ffmpeg),
    ("Universal media converter", KnownProgram::Ffmpeg),
    ("Simple multimedia streams analyzer", KnownProgram::Ffmpeg),
    ("An extremely fast Python package manager", KnownProgram::Launcher),
    ("Remove *.mamba_trash files from all environments", KnownProgram::Launcher),
    ("Ptx optimizing assembler", KnownProgram::Bystander),
    ("Simple media player", KnownProgram::Bystander),
];

/// One program, as it started. Its arguments may hold secrets, and are never stored.
#[derive(Clone, Default)]
pub struct Program {
    /// None if it was not traced.
    pid: Option<i32>,
    executable: PathBuf,
    /// Only its name, if it was not traced and the agent reported it.
    words: Vec<String>,
    folder: PathBuf,
    input: PathBuf,
    /// Whether its variables would load the agent into a Python.
    has_agents_path: bool,
}

impl Program {
    pub fn running_as(pid: i32) -> Self {
        let link = |name| fs::read_link(format!("/proc/{pid}/{name}")).unwrap_or_default();
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words =
            String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect();
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let value =
            |name: &[u8]| environment.split(|&it| it == 0).find_map(|it| it.strip_prefix(name));
        let first_folder =
            value(b"PYTHONPATH=").and_then(|it| env::split_paths(OsStr::from_bytes(it)).next());
        let has_agents_path = value(b"SEEDPROBE_PLAN=").is_some()
            && first_folder.is_some_and(|it| it.join("seedprobe_agent").is_dir());
        let [executable, folder, input] = ["exe", "cwd", "fd/0"].map(link);
        Self { pid: Some(pid), executable, words, folder, input, has_agents_path }
    }

    /// The name that it was called by, which is what `--trust` takes.
    pub fn name(&self) -> String {
        let called = self.words.first().filter(|word| !word.is_empty() && !word.contains(' '));
        base_name(called.map_or(&*self.executable, Path::new))
    }

    /// What the system calls it, without a compiler's target and release. None unless it is installed.
    pub fn installed_name(&self) -> Option<String> {
        let path = &self.executable;
        let is_condas = || path.ancestors().skip(2).any(|it| it.join("conda-meta").is_dir());
        if !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !is_condas() {
            return None;
        }
        let name = base_name(path);
        if name == "busybox" || name == "coreutils" {
            return Some(self.name());
        }
        let name = name.rsplit("-gnu-").next().unwrap_or_default();
        let release = name.rsplit_once('-').filter(|it| it.1.parse::<u32>().is_ok());
        Some(release.map_or(name, |it| it.0).to_owned())
    }

    pub fn is_standing_helper(&self) -> bool {
        self.words.iter().any(|word| STANDING_HELPERS.iter().any(|it| word.contains(it)))
    }

    /// Whether it is native code that nothing is known of, and so worth tapping.
    pub fn is_unknown(&self) -> bool {
        let is_utility = self
            .installed_name()
            .is_some_and(|name| UTILITIES.split(' ').chain(SHELLS).any(|known| known == name));
        !is_utility && !self.is_python() && self.known_by_content().is_none()
    }

    fn is_python(&self) -> bool {
        self.name().starts_with("python") || base_name(&self.executable).starts_with("python")
    }

    /// Whether a Python with its variables and options would load the agent.
    fn would_load_agent(&self) -> bool {
        let before_code =
            self.words.iter().skip(1).take_while(|word| !["-c", "-m"].contains(&word.as_str()));
        let mut options =
            before_code.filter(|word| word.starts_with('-') && !word.starts_with("--"));
        self.has_agents_path && options.all(|word| !word.contains(['I', 'E', 'S']))
    }

    fn known_by_content(&self) -> Option<KnownProgram> {
        static CACHE: LazyLock<Mutex<HashMap<PathBuf, Option<KnownProgram>>>> =
            LazyLock::new(Mutex::default);
        let look = || {
            let bytes = fs::read(&self.executable).ok()?;
            // seedprobe's own executable holds them all.
            let found = MARKS.iter().filter(|it| memmem::find(&bytes, it.0.as_bytes()).is_some());
            found.exactly_one().ok().map(|it| it.1)
        };
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        *cache.entry(self.executable.clone()).or_insert_with(look)
    }

    /// The files that it may copy into the output, or else why it is not known to be harmless.
    fn examine(&self) -> Result<Vec<&str>, String> {
        let (name, arguments) = (self.name(), self.pid.and(self.words.get(1..)));
        let unknown = || format!("the program {name}");
        let words = self.words.iter().map(String::as_str).chain(self.input.to_str());
        let mut devices = words
            .flat_map(|word| word.split(['=', ' ', '<', '>', ':']))
            .filter_map(|it| it.strip_prefix("/dev/"));
        if devices.any(|device| !HARMLESS_DEVICES.iter().any(|it| device.starts_with(it))) {
            return Err(format!("{name}, which reads a device"));
        }
        match (self.installed_name().as_deref(), arguments) {
            (Some(own), Some(arguments)) if COPIERS.contains(&own) => {
                Ok(arguments.iter().map(String::as_str).collect())
            }
            (Some(own), _) if UTILITIES.split(' ').contains(&own) => Ok(Vec::new()),
            (Some(own), Some(_)) if SHELLS.contains(&own) => Ok(Vec::new()),
            // uv asks the loader for its release. Given a program, the loader would run it.
            (Some(own), Some(arguments))
                if own.starts_with("ld-")
                    && own.contains(".so")
                    && arguments.iter().all(|it| it.starts_with("--")) =>
            {
                Ok(Vec::new())
            }
            // Inductor hashes its headers with it.
            (Some("openssl"), Some([task, ..])) if task.starts_with("sha") || task == "dgst" => {
                Ok(Vec::new())
            }
            (Some("sort"), Some(arguments)) => {
                let mut options = arguments.iter().filter_map(|word| word.strip_prefix('-'));
                let is_plain =
                    options.all(|it| it.chars().all(|it| "fknrtuV,.0123456789".contains(it)));
                if is_plain { Ok(Vec::new()) } else { Err(unknown()) }
            }
            _ => match (self.known_by_content(), arguments) {
                (Some(KnownProgram::Bystander), _) | (Some(KnownProgram::Launcher), Some(_)) => {
                    Ok(Vec::new())
                }
                (Some(KnownProgram::Ffmpeg), Some(arguments)) => {
                    ffmpeg::inputs(arguments).map_err(|part| format!("{name} with {part}"))
                }
                (None, Some(_)) if self.is_python() => {
                    Err(format!("a {name} that the agent did not start in"))
                }
                _ => Err(unknown()),
            },
        }
    }
}

/// The events for those programs that had no recorder in them. `folder` is the trial's own, and
/// `alters_shell` says whether bash's `$RANDOM` was given other values.
pub fn events(activity: Activity, trace: &Trace, folder: &Path, alters_shell: bool) -> Vec<Value> {
    let native = native_events(&activity, trace);
    let Activity { mut programs, drawers, .. } = activity;
    for (executable, name) in trace.programs.iter().cloned() {
        programs.push(Program { executable, words: Vec::from_iter(name), ..Program::default() });
    }
    // The harness does not say which process it is in, and can only be in the first.
    if trace.is_watched() && trace.recorders.is_empty() && !programs.is_empty() {
        programs.remove(0);
    }
    for (pid, executable) in &trace.recorders {
        let has_it = |it: &Program| {
            it.executable == *executable && it.pid.is_none_or(|own| own.cast_unsigned() == *pid)
        };
        if let Some(place) = programs.iter().position(has_it) {
            programs.remove(place);
        }
    }
    // Such a Python ended before the agent could start, and so before any code of its own could: a
    // pool's spare worker, or `python --version`.
    programs.retain(|it| {
        !(it.would_load_agent() && trace.recorders.iter().any(|own| own.1 == it.executable))
    });
    let is_systems = |path: &Path| ["/proc", "/sys", "/etc"].iter().any(|it| path.starts_with(it));
    let is_data = |path: &PathBuf| path.is_file() && !path.starts_with(folder) && !is_systems(path);
    let mut events = Vec::new();
    for program in &programs {
        let found = match program.examine() {
            Err(what) => {
                let drew = program.pid.is_some_and(|pid| drawers.contains(&Drawer::Program(pid)));
                let lacks_agent = program.is_python();
                vec![
                    json!({"event": "unseen", "what": what, "name": program.name(), "drew": drew, "lacks_agent": lacks_agent}),
                ]
            }
            Ok(_) if !trace.is_watched() => Vec::new(),
            Ok(files) => {
                let paths = files.into_iter().map(|file| program.folder.join(file));
                let read = |path: PathBuf| json!({"event": "read", "path": path.to_string_lossy(), "chain": Id(0)});
                paths.filter(is_data).map(read).collect()
            }
        };
        events.extend(Vec::from_iter(found.into_iter().filter(|it| !events.contains(it))));
    }
    let is_bash = |program: &Program| program.installed_name().as_deref() == Some("bash");
    if trace.is_watched() && programs.iter().any(is_bash) {
        let id = Id::SHELL_RANDOM;
        events.extend([
            json!({"event": "chain", "id": id, "api": "$RANDOM", "role": "setup", "sites": []}),
            json!({"event": "stream", "id": id, "generator": 0, "name": "bash $RANDOM", "state": id}),
            // So many values that it is not taken for a choice with a range to search.
            json!({"event": "draw", "stream": id, "chain": id, "op": "$RANDOM", "values": 1024,
                "device": "cpu", "state": id, "altered": alters_shell}),
        ]);
    }
    [events, native].concat()
}

/// The events of native generators. An extension that ran one only as it was imported, and was not used
/// after that, has no part in the frames.
fn native_events(activity: &Activity, trace: &Trace) -> Vec<Value> {
    let is_drawer = |name: &str| activity.drawers.contains(&Drawer::Package(name.to_owned()));
    let used = trace.unseen.iter().filter(|(_, name)| name.as_deref().is_some_and(is_drawer));
    let mut events =
        Vec::from_iter(used.map(
            |(what, name)| json!({"event": "unseen", "what": what, "name": name, "drew": true}),
        ));
    if events.is_empty()
        && activity.drawers.iter().all(|drawer| matches!(drawer, Drawer::Package(_)))
    {
        return events;
    }
    events.extend(activity.draws.iter().cloned());
    events.extend(activity.stays.then(|| json!({"event": "unrewindable"})));
    events
}

#[cfg(test)]
#[path = "../../../../tests/unit/exec/process/programs/mod.rs"]
mod tests;
