//! The run directory: all the evidence of one probe.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::retention;
use crate::atomic;
use crate::error::{Error, OnFile, Result};
use crate::report::{SCHEMA, shown_path};

const DEFAULT_PARENT: &str = ".seedprobe";

#[derive(Clone, Debug)]
pub struct RunDir {
    path: PathBuf,
}

impl RunDir {
    /// Makes `chosen`, or a new folder named for the time. No earlier file is ever replaced.
    pub fn create(chosen: Option<&Path>) -> Result<Self> {
        let path = match chosen {
            Some(path) => empty_folder(path)?,
            None => timestamped().map_err(no_default)?,
        };
        // Creating this file also claims the folder against a probe that starts at the same time.
        let ignore = path.join(".gitignore");
        let file = fs::File::create_new(&ignore).on_file("create", &ignore)?;
        io::Write::write_all(&mut &file, b"*\n").on_file("write", &ignore)?;
        Self::open(&path)
    }

    /// Makes one for `work` to fill. If none was `chosen`, the oldest runs then make room for it,
    /// as it will for later ones.
    pub fn fill<T>(chosen: Option<&Path>, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let dir = Self::create(chosen)?;
        let result = work(&dir);
        if chosen.is_none() {
            // A run that cannot be sealed is kept for good.
            let _ = retention::seal(&dir.path);
            dir.path.parent().into_iter().for_each(retention::prune);
        }
        result
    }

    /// Whether `create` could choose a place.
    pub fn check_default() -> Result<()> {
        let parent = Some(Path::new(DEFAULT_PARENT)).filter(|it| it.exists());
        atomic::scratch_in(parent.unwrap_or(Path::new("."))).map(drop).map_err(no_default)
    }

    /// One that an earlier command made.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.canonicalize().on_file("open", path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn trial(&self, number: usize) -> PathBuf {
        self.path.join(format!("trials/{number:02}"))
    }

    pub fn report(&self) -> PathBuf {
        self.path.join("report.json")
    }

    pub fn snapshot(&self) -> PathBuf {
        self.path.join("snapshot.toml")
    }

    /// For the frames of a baseline that `verify` found changed.
    pub fn earlier_frames(&self) -> PathBuf {
        self.path.join("baseline.frames")
    }
}

fn no_default(cause: io::Error) -> Error {
    Error::Input(format!(
        "cannot make a run directory in {DEFAULT_PARENT}: {cause}; name another place with \
         `--run-dir`"
    ))
}

fn empty_folder(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path).on_file("create", path)?;
    if path.read_dir().on_file("list", path)?.next().is_some() {
        let path = shown_path(path);
        return Err(Error::Input(format!("{path} is not empty; give `--run-dir` a new folder")));
    }
    Ok(path.to_owned())
}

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

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value).on_file("write", path)?;
    text.push(b'\n');
    fs::write(path, text).on_file("write", path)
}

/// The schema comes first: what a newer file lacks or adds is not damage.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).on_file("read", path)?;
    let damaged = |cause: serde_json::Error| format!("it is damaged: {cause}");
    let value = serde_json::from_slice::<serde_json::Value>(&bytes).map_err(damaged);
    let parsed = value.and_then(|value| match value["schema"].as_u64() {
        Some(schema) if schema == u64::from(SCHEMA) => T::deserialize(value).map_err(damaged),
        Some(other) => {
            Err(format!("it has schema {other}, and this seedprobe knows {SCHEMA}; upgrade it"))
        }
        None => Err("seedprobe did not write it".to_owned()),
    });
    parsed.on_file("read", path)
}
