//! The frames that are kept beside a baseline, so that a change to them can be measured.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::base::{OnFile, Result, atomic};
use crate::frames::{Difference, Frame, FrameHash, FrameSet, HeatMaps};
use crate::judge::{RenderChange, Snapshot};
use crate::trial::Output;

/// A folder with a file for each frame, named by its hash. So none can be stale.
pub struct KeptFrames(pub PathBuf);

impl KeptFrames {
    pub fn beside(baseline: &Path) -> Self {
        Self(baseline.with_added_extension("frames"))
    }

    fn path(&self, hash: FrameHash) -> PathBuf {
        self.0.join(format!("{hash}.gz"))
    }

    /// The frame with this hash, unless it is missing or damaged.
    pub fn get(&self, hash: FrameHash) -> Option<Frame> {
        Frame::read_from(BufReader::new(GzDecoder::new(File::open(self.path(hash)).ok()?)), hash)
    }

    /// Keeps each frame of `output`. A new folder is kept out of git, until its `.gitignore` is
    /// deleted.
    pub fn add(&self, output: &Output) -> Result<()> {
        if !self.0.exists() {
            let made = fs::create_dir_all(&self.0);
            made.and_then(|()| fs::write(self.0.join(".gitignore"), "*\n"))
                .on_file("create", &self.0)?;
        }
        let write = |frame: &Frame, hash| -> io::Result<()> {
            let mut file = GzEncoder::new(atomic::scratch_in(&self.0)?, Compression::fast());
            frame.write_to(&mut file)?;
            Ok(file.finish()?.persist(self.path(hash)).map(drop)?)
        };
        let added = output.map(&FrameSet::all(output.len()), |_, frame| match frame.hash() {
            hash if self.get(hash).is_some() => Ok(()),
            hash => write(frame, hash).on_file("write", &self.path(hash)),
        });
        added.map(drop)
    }

    /// Links or copies the frames with these hashes into `other`, passing over any that are
    /// missing.
    pub fn copy_to(&self, other: &Self, hashes: impl Iterator<Item = FrameHash>) -> Result<()> {
        for hash in hashes.filter(|&it| self.path(it).is_file() && !other.path(it).exists()) {
            let (from, to) = (self.path(hash), other.path(hash));
            fs::create_dir_all(&other.0).on_file("create", &other.0)?;
            let linked = fs::hard_link(&from, &to);
            linked.or_else(|_| fs::copy(&from, &to).map(drop)).on_file("copy", &from)?;
        }
        Ok(())
    }

    /// Removes the frames that only the replaced baseline names, and no other file.
    pub fn forget(&self, replaced: &Snapshot, current: &Snapshot) {
        let hashes = |it: &Snapshot| -> HashSet<_> {
            it.renders.iter().flat_map(|render| render.frames.iter().copied()).collect()
        };
        for &hash in hashes(replaced).difference(&hashes(current)) {
            // One that stays behind does no harm.
            let _ = fs::remove_file(self.path(hash));
        }
    }
}

/// The frames that a render's are compared with.
pub enum Earlier<'a> {
    Kept(&'a KeptFrames, &'a [FrameHash]),
    Rendered(Output),
}

impl Earlier<'_> {
    /// Calls `each` with the earlier and the later one of those `frames` that both sides have.
    pub fn map_pairs<T: Send>(
        &self,
        later: &Output,
        frames: &FrameSet,
        each: impl Fn(usize, &Frame, &Frame) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        match self {
            Self::Rendered(earlier) => earlier.map_pairs(later, frames, each),
            Self::Kept(kept, hashes) => {
                let results = later.map(frames, |number, frame| {
                    let earlier = hashes.get(number).and_then(|&hash| kept.get(hash));
                    earlier.map(|earlier| each(number, &earlier, frame)).transpose()
                })?;
                Ok(results.into_iter().flatten().collect())
            }
        }
    }
}

/// Fills in how far the changed frames moved, where their earlier values are at hand.
pub fn measure_change(
    change: &mut RenderChange,
    old: &Earlier,
    new: &Output,
    maps: Option<&HeatMaps>,
) -> Result<()> {
    let found = old.map_pairs(new, &change.changed, |number, a, b| {
        // Files that were changed after their render say nothing about it.
        let hashes = [change.before.get(number), change.after.get(number)];
        if hashes != [Some(&a.hash()), Some(&b.hash())] {
            return Ok(None);
        }
        let same_type = a.form.type_name() == b.form.type_name();
        let difference = Difference::of_numbers(a, b).filter(|_| same_type);
        if let (Some(maps), Some(_)) = (maps, difference) {
            maps.write(number, a, b)?;
        }
        Ok(Some((number, difference)))
    })?;
    let compared = || found.iter().flatten();
    change.compared = compared().map(|it| it.0).collect();
    change.measured = compared().filter(|it| it.1.is_some()).map(|it| it.0).collect();

    change.set_worst(Difference::worst(compared().filter_map(|it| it.1)));
    Ok(())
}
