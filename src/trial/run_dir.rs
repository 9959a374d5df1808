//! The run directory: all the evidence of one probe.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::retention;
use crate::base::{Error, OnFile, Result, atomic, bail, shown_path};
use crate::trace::Trace;

/// The files that every trial's folder has.
pub const PLAN_FILE: &str = "plan.json";
pub const EVENTS_FILE: &str = "events.jsonl";
pub const OUTPUT_FILE: &str = "output.safetensors";
pub const LOG_FILE: &str = "log.txt";

const JOURNAL_FILE: &str = "journal.json";

/// The folder in which runs are kept, unless `--run-dir` names another.
pub const DEFAULT_PARENT: &str = ".seedprobe";

#[derive(Clone, Debug)]
pub struct RunDir {
    path: PathBuf,
    /// Tells `clean` that the run is going on.
    _lock: Option<Arc<File>>,
}

impl RunDir {
    /// Makes `chosen`, or a new folder named for the time. No earlier file is ever replaced.
    pub fn create(chosen: Option<&Path>) -> Result<Self> {
        let path = chosen.map_or_else(|| timestamped().map_err(no_default), empty_folder)?;
        close_to_others(&path);
        // Creating this file also reserves the folder against a probe that starts at the same time.
        let ignore = path.join(retention::FIRST_FILE);
        let mut file = File::create_new(&ignore).on_file("create", &ignore)?;
        file.write_all(b"*\n").on_file("write", &ignore)?;
        let _ = file.try_lock();
        Ok(Self { _lock: Some(Arc::new(file)), ..Self::open(&path)? })
    }

    /// Makes a run directory for `work` to fill. If none was `chosen`, it is sealed afterwards so
    /// that it can be pruned one day, and the oldest runs are pruned now.
    pub fn fill<T>(chosen: Option<&Path>, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Self::create(chosen)?.fill_with(chosen, work)
    }

    /// The same for `work` that can go on in the `chosen` folder, if that has a journal already.
    pub fn fill_or_resume<T>(
        chosen: Option<&Path>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let dir = chosen
            .filter(|path| can_be_resumed(path))
            .map_or_else(|| Self::create(chosen), Self::reopen);
        dir?.fill_with(chosen, work)
    }

    /// Opens an earlier run to add to it.
    fn reopen(path: &Path) -> Result<Self> {
        let first = path.join(retention::FIRST_FILE);
        // Some file systems lock only a file that is open for writing.
        let file =
            File::options().append(true).create(true).open(&first).on_file("open", &first)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err("another seedprobe is running there").on_file("use", path);
        }
        close_to_others(path);
        Ok(Self { _lock: Some(Arc::new(file)), ..Self::open(path)? })
    }

    fn fill_with<T>(
        self,
        chosen: Option<&Path>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let result = work(&self);
        if chosen.is_none() {
            self.retire();
        }
        result
    }

    /// Seals a run in the default place that has ended, and prunes the oldest runs there.
    pub fn retire(&self) {
        // A run that cannot be sealed is kept for good.
        let _ = retention::seal(&self.path);
        self.path.parent().into_iter().for_each(retention::prune);
    }

    /// Has `remove` delete files of seedprobe's own, and renews the seal unless someone else has changed
    /// a file, before or meanwhile.
    pub fn remove_under_seal(&self, remove: impl FnOnce()) {
        let before = retention::file_stamps(&self.path);
        let was_intact = retention::is_intact(&self.path) == Some(true);
        remove();
        if was_intact && retention::file_stamps(&self.path).is_subset(&before) {
            let _ = retention::seal(&self.path);
        }
    }

    /// Each folder in the default place.
    pub fn all_in_default() -> Vec<PathBuf> {
        retention::folders_in(Path::new(DEFAULT_PARENT))
    }

    /// Fails unless a run directory can be made in the default place.
    pub fn check_default() -> Result<()> {
        let parent = Some(Path::new(DEFAULT_PARENT)).filter(|it| it.exists());
        atomic::scratch_in(parent.unwrap_or(Path::new("."))).map(drop).map_err(no_default)
    }

    /// Opens a run directory that an earlier command made.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.canonicalize().on_file("open", path)?, _lock: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn trial(&self, number: usize) -> PathBuf {
        self.path.join(format!("trials/{number:02}"))
    }

    /// The size of a trial's events, or 0 without any. It shows whether they were cut since.
    pub fn event_bytes(&self, number: usize) -> u64 {
        self.trial(number).join(EVENTS_FILE).metadata().map_or(0, |file| file.len())
    }

    /// The folder of the server that is started for trial `number`, as the `start`th of its executor.
    pub fn server(&self, number: usize, start: usize) -> PathBuf {
        self.path.join(format!("servers/{start}-at-trial-{number:02}"))
    }

    /// The number and the folder of each trial that was begun, in order.
    pub fn trials(&self) -> BTreeSet<(usize, PathBuf)> {
        let entries = self.path.join("trials").read_dir().into_iter().flatten().flatten();
        entries.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path()))).collect()
    }

    /// Random digits that are this run's alone, and stay so if it is resumed.
    pub fn salt(&self) -> Result<String> {
        let path = self.path.join("salt");
        if let Ok(salt) = fs::read_to_string(&path) {
            return Ok(salt);
        }
        let (source, mut bytes) = (Path::new("/dev/urandom"), [0; 16]);
        File::open(source).and_then(|mut it| it.read_exact(&mut bytes)).on_file("read", source)?;
        let salt = format!("{:032x}", u128::from_le_bytes(bytes));
        fs::write(&path, &salt).on_file("write", &path).map(|()| salt)
    }

    /// The file that says what the trials depend on, so that the run can be resumed.
    pub fn journal(&self) -> PathBuf {
        self.path.join(JOURNAL_FILE)
    }

    /// Moves a trial that does not count out of the way of the next with its number. Its log may
    /// still be wanted, and a renderer may have moved a file of the user's there.
    pub fn set_aside(&self, number: usize) -> Result<()> {
        let (folder, parent) = (self.trial(number), self.path.join("unused"));
        fs::create_dir_all(&parent).on_file("create", &parent)?;
        let mut places = (1..).map(|count| parent.join(format!("{number:02}-{count}")));
        let place = places.find(|place| !place.exists()).unwrap_or_default();
        fs::rename(&folder, place).on_file("move", &folder)
    }

    /// Removes what said that the run had ended, since it goes on.
    pub fn forget_its_end(&self) {
        for file in
            [self.path.join(retention::SEAL_FILE), self.report(), self.evidence(), self.snapshot()]
        {
            let _ = fs::remove_file(file);
        }
    }

    /// The file of the inputs of a workflow that were seen to be seeds.
    pub fn seed_inputs(&self) -> PathBuf {
        self.path.join("seed-inputs.json")
    }

    pub fn loans(&self) -> PathBuf {
        self.path().join("loans")
    }

    pub fn report(&self) -> PathBuf {
        self.path.join("report.json")
    }

    pub fn snapshot(&self) -> PathBuf {
        self.path.join("snapshot.toml")
    }

    /// The folder for the frames of a baseline that `verify` found changed.
    pub fn earlier_frames(&self) -> PathBuf {
        self.path.join("baseline.frames")
    }

    /// The file of what the trials showed, apart from their events.
    pub fn evidence(&self) -> PathBuf {
        self.path.join("evidence.json")
    }
}

/// Lets only its owner into a folder, since a renderer's output and settings may be private. Some
/// shared file systems have no such setting.
pub fn close_to_others(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
}

fn no_default(cause: io::Error) -> Error {
    Error::Input(format!(
        "cannot make a run directory in {DEFAULT_PARENT}: {cause}; name another place with \
         `--run-dir`"
    ))
}

/// Whether a run has begun a journal in `path`, or was killed before it could write anything.
fn can_be_resumed(path: &Path) -> bool {
    let has_only_its_mark = || {
        fs::read(path.join(retention::FIRST_FILE)).is_ok_and(|text| text == b"*\n")
            && path.read_dir().is_ok_and(|entries| entries.count() == 1)
    };
    path.join(JOURNAL_FILE).is_file() || has_only_its_mark()
}

fn empty_folder(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path).on_file("create", path)?;
    if path.read_dir().on_file("list", path)?.next().is_some() {
        bail!(
            "{} is not empty, and holds no run that this command can resume; give `--run-dir` a new folder",
            shown_path(path)
        );
    }
    Ok(path.to_owned())
}

/// Makes a folder in the default place, named for the time.
fn timestamped() -> io::Result<PathBuf> {
    fs::create_dir_all(DEFAULT_PARENT)?;
    let time = jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H-%M-%S").to_string();
    // It counts on from the highest, so that a run that has been removed has no namesake.
    let names = fs::read_dir(DEFAULT_PARENT)?.flatten().map(|entry| entry.file_name());
    let copies = names.filter_map(|name| match name.to_str()?.strip_prefix(&time)? {
        "" => Some(1),
        rest => rest.strip_prefix('-')?.parse::<u32>().ok(),
    });
    let mut copy = copies.max().map_or(1, |highest| u64::from(highest) + 1);
    loop {
        let name = if copy == 1 { time.clone() } else { format!("{time}-{copy}") };
        let path = Path::new(DEFAULT_PARENT).join(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => copy += 1,
            made => return made.map(|()| path),
        }
    }
}

/// The trace of the trial in `folder`, which is empty if no recorder started.
pub fn read_trace(folder: &Path) -> Result<Trace> {
    let path = folder.join(EVENTS_FILE);
    if !path.exists() {
        return Ok(Trace::default());
    }
    File::open(&path).and_then(|file| Trace::read(BufReader::new(file))).on_file("read", &path)
}
