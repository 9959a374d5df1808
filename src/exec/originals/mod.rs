//! Keeps what the user had where the renders write, and puts it back when they have ended.
//!
//! Other programs may be at work there too. So a file is replaced or removed only if it is an output,
//! or if the renderer was seen to write it.

mod original;
mod places;
mod store;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use self::original::Original;
use self::places::{FixedPlaces, resolved};
use self::store::Store;
pub use self::store::{holds_originals, tell_of_stranded_originals};
use super::finished_trial::FinishedTrial;
use super::interrupted;
use crate::base::{Error, OnFile, Result, base_name, listed, shown_path};
use crate::target::{Pattern, Target};
use crate::trial::RunDir;

/// How much of the files beside the outputs is copied. The rest get a hard link, which keeps a file
/// that is deleted or replaced, and costs nothing.
const MOST_BYTES_OF_NEIGHBOURS: u64 = 1 << 30;
const MOST_NAMED: usize = 3;

/// Dropping it puts the files back, so it must outlive every process that renders.
pub struct Originals {
    /// None if every output is in the run directory.
    store: Option<Store>,
    dir: RunDir,
    by_path: BTreeMap<PathBuf, Original>,
    /// The folders that hold outputs and little else.
    own_folders: HashSet<PathBuf>,
    /// The files that are known to be the renderer's work.
    written: HashSet<PathBuf>,
    /// The files that some render's frames were taken from.
    gathered: HashSet<PathBuf>,
}

impl Originals {
    /// Copies what is at and beside the targets' outputs, and the file of their `metrics`.
    pub fn keep(targets: &[&Target], metrics: Option<&Pattern>, dir: &RunDir) -> Result<Self> {
        let (by_path, own_folders, written, gathered) = Default::default();
        let mut originals =
            Self { store: None, dir: dir.clone(), by_path, own_folders, written, gathered };
        let folder = &targets[0].folder;
        tell_of_stranded_originals(folder);
        let Some(places) = FixedPlaces::of(targets, metrics, dir)? else { return Ok(originals) };
        let store = originals.store.insert(Store::create(folder, dir, &places.top)?);

        originals.own_folders.extend(places.own_folders);

        let mut room = MOST_BYTES_OF_NEIGHBOURS;
        for (path, is_output) in places.files {
            if interrupted() {
                return Err(Error::Interrupted(dir.path().to_owned()));
            }
            let size = path.symlink_metadata().map_or(0, |found| found.len());
            let may_link = !is_output && size > room;
            room -= if is_output || may_link { 0 } else { size };
            match Original::keep(&path, &store.place_for(&path), is_output, may_link) {
                Ok(original) => drop(originals.by_path.insert(path, original)),
                // Another user's file beside the outputs is out of the renderer's reach too.
                Err(cause) if !is_output && cause.kind() != std::io::ErrorKind::StorageFull => {}
                Err(cause) => {
                    let advice = "a render could overwrite it; move it, or give the command {out}";
                    return Err(format!("{cause}; {advice}")).on_file("keep a copy of", &path);
                }
            }
        }
        store.mark_as_whole()?;
        Ok(originals)
    }

    /// Notes which files a trial wrote.
    pub fn note(&mut self, trial: &FinishedTrial) {
        let Some(store) = &self.store else { return };
        for path in &trial.trace.written {
            self.written.extend(path.canonicalize().into_iter().chain([resolved(path)]));
        }
        for (old, new) in &trial.trace.renamed {
            if self.written.contains(&resolved(old)) {
                self.written.insert(resolved(new));
            }
        }
        // No recorder sees native code write. Nothing else writes a file in step with the renders,
        // or names one after their seed.
        let seed = trial.spec.seed.to_string();
        for output in trial.written.iter().flat_map(|files| files.changed()) {
            let name = base_name(&output);
            let has_seed = name.split(|letter: char| !letter.is_ascii_digit()).any(|it| it == seed);
            let output = resolved(&output);
            // A folder that a render has made for its outputs holds nothing of the user's.
            let new_folder =
                output.ancestors().skip(1).take_while(|it| store.is_older_than(it)).last();
            self.own_folders.extend(new_folder.map(Path::to_owned));
            if !self.gathered.insert(output.clone()) || has_seed {
                self.written.insert(output);
            }
        }
    }

    /// Removes the outputs that the renders added, and the folders that this leaves empty.
    fn remove_additions(&self, store: &Store) {
        let is_beside_outputs =
            |path: &Path| path.ancestors().any(|it| self.own_folders.contains(it));
        for path in &self.written {
            let is_new = !self.by_path.contains_key(path) && store.is_older_than(path);
            if is_new && (self.gathered.contains(path) || is_beside_outputs(path)) {
                let _ = fs::remove_file(path);
                let folders = path.ancestors().skip(1).take_while(|it| store.is_older_than(it));
                folders.for_each(|folder| drop(fs::remove_dir(folder)));
            }
        }
    }

    /// Puts each file back. Returns those that have changed and stay so.
    fn put_back(&self) -> Vec<(&Path, &Original)> {
        let mut left = Vec::new();
        for (path, original) in &self.by_path {
            match original.put_back(path, self.written.contains(path)) {
                Ok(true) => {}
                Ok(false) => left.push((path.as_path(), original)),
                Err(cause) => {
                    tracing::warn!("cannot put {} back: {cause}", shown_path(path));
                    left.push((path.as_path(), original));
                }
            }
        }
        left
    }
}

impl Drop for Originals {
    fn drop(&mut self) {
        let Some(store) = self.store.take() else { return };
        self.remove_additions(&store);
        let left = self.put_back();
        if left.is_empty() {
            return store.remove();
        }
        let needed: HashSet<_> = left.iter().map(|&(path, _)| path).collect();
        let spare = self.by_path.iter().filter(|(path, _)| !needed.contains(path.as_path()));
        spare.for_each(|(_, original)| original.remove_copy());
        let names = listed(left.iter().map(|(path, _)| shown_path(path)), MOST_NAMED);
        let place = shown_path(&store.move_to(&self.dir));
        tracing::warn!("{names} changed during the renders; what was there before is in {place}");
    }
}
