//! The folder that holds the copies while the renders run, and for good if seedprobe is killed.
//!
//! It lies beside the renderer and not in the run directory, where the next run might not look, and
//! which people delete to try again.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::{OnFile, Result, base_name, shown_path};
use crate::trial::{DEFAULT_PARENT, RunDir, close_to_others};

const PREFIX: &str = "originals-";
/// The folder of the copies, which lie in it as they did in the folder that [`ORIGIN_FILE`] names.
const FILES: &str = "files";
/// It is written once the copies are whole, and so before any render.
const ORIGIN_FILE: &str = "copied-from.txt";
/// It keeps the copies out of git, and is locked while their run goes on.
const LOCK_FILE: &str = ".gitignore";

pub struct Store {
    path: PathBuf,
    origin: PathBuf,
    /// When it was made, by the clock of the file systems.
    born: Option<SystemTime>,
    _lock: File,
}

impl Store {
    /// Makes a store for files from below `origin`. Where `folder` is read-only, it goes in `dir`.
    pub fn create(folder: &Path, dir: &RunDir, origin: &Path) -> Result<Self> {
        let create_in = |parent: &Path| -> io::Result<Self> {
            fs::create_dir_all(parent)?;
            let path = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?.keep();
            close_to_others(&path);
            let mut lock = File::create_new(path.join(LOCK_FILE))?;
            let _ = lock.try_lock();
            lock.write_all(b"*\n")?;
            let born = lock.metadata()?.created().ok();
            Ok(Self { path, origin: origin.to_owned(), born, _lock: lock })
        };
        let store = create_in(&folder.join(DEFAULT_PARENT)).or_else(|_| create_in(dir.path()));
        store.on_file("keep copies of the earlier outputs in", dir.path())
    }

    pub fn place_for(&self, file: &Path) -> PathBuf {
        self.path.join(FILES).join(file.strip_prefix(&self.origin).unwrap_or(file))
    }

    /// Says that the renders may begin. With no copies, a run that is killed leaves nothing to tell of.
    pub fn mark_as_whole(&self) -> Result<()> {
        let file = self.path.join(ORIGIN_FILE);
        if !self.path.join(FILES).exists() {
            return Ok(());
        }
        fs::write(&file, self.origin.as_os_str().as_encoded_bytes()).on_file("write", &file)
    }

    /// Whether it is known to have been made before what is at `path` was.
    pub fn is_older_than(&self, path: &Path) -> bool {
        let other = path.symlink_metadata().and_then(|found| found.created()).ok();
        self.born.zip(other).is_some_and(|(own, other)| own <= other)
    }

    pub fn remove(self) {
        // Without this file, whatever is left is known to be of no use.
        let _ = fs::remove_file(self.path.join(ORIGIN_FILE));
        let _ = fs::remove_dir_all(&self.path);
        self.path.parent().into_iter().for_each(|parent| drop(fs::remove_dir(parent)));
    }

    /// Moves the copies into a run's directory, which then stays for good. Returns where they are.
    pub fn move_to(self, dir: &RunDir) -> PathBuf {
        let place = dir.path().join(base_name(&self.path));
        if fs::rename(self.path.join(FILES), &place).is_err() {
            return self.path.join(FILES);
        }
        self.remove();
        place
    }
}

/// Whether a folder among the runs is a store.
pub fn holds_originals(folder: &Path) -> bool {
    base_name(folder).starts_with(PREFIX) && folder.join(LOCK_FILE).is_file()
}

/// Says where the copies are that killed runs have left for a renderer in `folder`.
pub fn tell_of_stranded_originals(folder: &Path) {
    let entries = fs::read_dir(folder.join(DEFAULT_PARENT)).into_iter().flatten().flatten();
    for store in entries.map(|entry| entry.path()).filter(|path| holds_originals(path)) {
        let lock = File::open(store.join(LOCK_FILE));
        if lock.is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock))) {
            continue;
        }
        if let Ok(origin) = fs::read(store.join(ORIGIN_FILE)) {
            tracing::warn!(
                "a run that did not end may have overwritten files in {}; they are in {} as they \
                 were. Copy back what you need, and then remove {}",
                String::from_utf8_lossy(&origin),
                shown_path(&store.join(FILES)),
                shown_path(&store)
            );
        }
    }
}
