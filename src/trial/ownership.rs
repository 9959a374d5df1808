//! Tells the files that a run wrote from those that someone has put or changed among them.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::retention::{FIRST_FILE, SEAL_FILE};
use super::run_dir::PLAN_FILE;

/// The files that lie in the folder of a run, a trial, a request or a server.
const OWN_FILES: &str = ".gitignore report.json evidence.json snapshot.toml seal.json salt \
    plan.json events.jsonl log.txt output.safetensors stdout stdout.safetensors output.json \
    op.safetensors bash-env turn sweep.json sweep.lock result.json thumbnail.png score.txt \
    score-log.txt journal.json trial.json distances.json job.txt seed-inputs.json";
/// The folders that lie there, and whose files have no fixed names.
const OWN_FOLDERS: [&str; 9] = [
    "baseline.frames",
    "agent",
    "out",
    "template",
    "copies",
    "ops",
    "frames",
    "processes",
    "noise",
];
/// The folders that hold a folder for each trial, request or server.
const NUMBERED: [&str; 4] = ["trials", "unused", "requests", "servers"];

/// A time of change, in seconds and nanoseconds. No program can set it back.
type Changed = (i64, i64);

/// How much is known of when a run ended.
#[derive(Clone, Copy)]
enum End {
    /// It is ending now.
    Now,
    /// Nothing that has changed since is the run's.
    Sealed(Changed),
    /// It was killed or left unsealed, and this is its last sign of life.
    LastSeen(Option<Changed>),
}

/// The files and links in a run's folder.
pub struct RunFiles {
    pub own: Vec<PathBuf>,
    /// Those that may be the user's.
    pub foreign: Vec<PathBuf>,
}

impl RunFiles {
    /// Those of a run that is ending now.
    pub fn at_its_end(run: &Path) -> Self {
        Self::sorted(run, End::Now)
    }

    /// Those of a run that has ended, in whatever way.
    pub fn afterwards(run: &Path) -> Self {
        if let Ok(seal) = run.join(SEAL_FILE).symlink_metadata() {
            return Self::sorted(run, End::Sealed(changed(&seal)));
        }
        // A plan is touched for as long as its render goes on.
        let is_sign =
            |entry: &DirEntry| [PLAN_FILE, "report.json"].iter().any(|it| entry.file_name() == *it);
        let signs =
            entries_of(run).filter(|entry| is_sign(entry) && has_own_name(entry.path(), run));
        let last = signs
            .flat_map(|entry| entry.path().symlink_metadata())
            .map(|found| changed(&found))
            .max();
        Self::sorted(run, End::LastSeen(last))
    }

    fn sorted(run: &Path, end: End) -> Self {
        let born = beginning(run);
        let paths = entries_of(run).filter(|entry| !entry.file_type().is_dir());
        let (own, foreign) =
            paths.map(DirEntry::into_path).partition(|path| is_own(path, run, born, end));
        Self { own, foreign }
    }
}

fn entries_of(run: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(run).min_depth(1).into_iter().flatten()
}

fn is_own(path: &Path, run: &Path, born: Option<SystemTime>, end: End) -> bool {
    let Ok(found) = path.symlink_metadata() else { return false };
    let has_own_name = has_own_name(path, run);
    let folder = own_folder_of(path, run);
    // A baseline's frames are hard links.
    let is_moved = is_older(&found, born) && folder != Some("baseline.frames");
    let is_in_time = match end {
        End::Now => true,
        End::Sealed(sealed) => changed(&found) <= sealed,
        End::LastSeen(_) if has_own_name => true,
        End::LastSeen(_) if matches!(folder, Some("frames" | "copies")) => is_numbered(path),
        End::LastSeen(last) => Some(changed(&found)) <= last,
    };
    (has_own_name || folder.is_some()) && is_in_time && !is_moved
}

fn has_own_name(path: &Path, run: &Path) -> bool {
    let is_listed = OWN_FILES.split(' ').any(|name| path.ends_with(name));
    is_listed && own_folder_of(path, run).is_none() && is_in_the_layout(path, run)
}

/// The name of the outermost folder of free names that holds `path`.
fn own_folder_of(path: &Path, run: &Path) -> Option<&'static str> {
    let folders = path.ancestors().skip(1).take_while(|folder| *folder != run);
    let named = folders.filter(|folder| is_in_the_layout(folder, run)).filter_map(|folder| {
        // ComfyUI has its scratch folder in its server's.
        let is_scratch = folder.file_name()?.as_encoded_bytes().starts_with(b".tmp");
        let mut names = OWN_FOLDERS.into_iter().chain(["loans"]);
        names.find(|name| folder.ends_with(name)).or(is_scratch.then_some("scratch"))
    });
    named.last()
}

/// Whether `path` lies right in the folder of a run, a probe within that, a trial, a request or a
/// server.
fn is_in_the_layout(path: &Path, run: &Path) -> bool {
    let Some(parent) = path.parent() else { return false };
    let is_numbered =
        parent.parent().is_some_and(|it| NUMBERED.iter().any(|name| it.ends_with(name)));
    parent == run || is_numbered || parent.join(FIRST_FILE).is_file()
}

fn is_numbered(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.get(..4).is_some_and(|start| start.iter().all(u8::is_ascii_digit))
}

fn changed(found: &Metadata) -> Changed {
    (found.ctime(), found.ctime_nsec())
}

/// Whether a render made `file` in `folder`, its trial's own. It may instead have moved one of the
/// user's there, or have left a link to a folder of theirs.
pub fn was_made_in(file: &Path, folder: &Path) -> bool {
    let parent = file.parent().and_then(|parent| parent.canonicalize().ok());
    let is_new = |found: Metadata| !found.is_symlink() && !is_older(&found, beginning(folder));
    parent.is_some_and(|parent| parent.starts_with(folder))
        && file.symlink_metadata().is_ok_and(is_new)
}

/// Whether a file is from before its folder `began`, and so was moved there. A move from another file
/// system makes a new file, and keeps only the time of its last change.
fn is_older(found: &Metadata, began: Option<SystemTime>) -> bool {
    let earliest = found.created().into_iter().chain(found.modified()).min();
    earliest.zip(began).is_none_or(|(file, folder)| file < folder)
}

/// When a run's or a trial's folder was made. Where the file system does not say, it is when the run
/// wrote its first file.
fn beginning(folder: &Path) -> Option<SystemTime> {
    let mut first_files = folder.ancestors().flat_map(|own| own.join(FIRST_FILE).metadata());
    let born = folder.symlink_metadata().and_then(|found| found.created());
    born.ok().or_else(|| first_files.next()?.modified().ok())
}
