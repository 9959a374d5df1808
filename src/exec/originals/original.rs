//! One file, folder or link as it was before the renders.

use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use crate::exec::FileStamp;
use crate::trial::hash_file;

pub struct Original {
    found: Metadata,
    /// Whether an output's glob matches it, so that any change is taken for a render's.
    is_output: bool,
    contents: Contents,
}

enum Contents {
    Folder,
    Link(PathBuf),
    Copy(PathBuf),
    HardLink(PathBuf),
}

impl Original {
    /// Keeps what is at `path`. A file goes to `copy`, as a hard link if it `may_link`.
    pub fn keep(path: &Path, copy: &Path, is_output: bool, may_link: bool) -> io::Result<Self> {
        let kind = path.symlink_metadata()?.file_type();
        let contents = if kind.is_dir() {
            Contents::Folder
        } else {
            fs::create_dir_all(copy.with_file_name(""))?;
            if kind.is_symlink() {
                let target = path.read_link()?;
                symlink(&target, copy)?;
                Contents::Link(target)
            } else if may_link {
                fs::hard_link(path, copy)?;
                Contents::HardLink(copy.to_owned())
            } else {
                copy_with_times(path, copy, &path.metadata()?)?;
                Contents::Copy(copy.to_owned())
            }
        };
        Ok(Self { found: path.symlink_metadata()?, is_output, contents })
    }

    /// Puts it back at `path`, unless another program may have made the change. `was_written` says
    /// that the renderer did. Returns false if something else is there, and its copy is still needed.
    pub fn put_back(&self, path: &Path, was_written: bool) -> io::Result<bool> {
        let now = match path.symlink_metadata() {
            Ok(now) => now,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return self.make(path),
            Err(cause) => return Err(cause),
        };
        let is_same_file = (now.dev(), now.ino()) == (self.found.dev(), self.found.ino());
        let is_renderers = self.is_output || was_written;
        match &self.contents {
            Contents::Folder => Ok(true),
            Contents::Link(target) if path.read_link().is_ok_and(|now| now == *target) => Ok(true),
            Contents::HardLink(_) if is_same_file => Ok(true),
            Contents::Copy(_) if FileStamp::from(&now) == FileStamp::from(&self.found) => Ok(true),
            // In place, it is put back under its other names too.
            Contents::Copy(_) if is_renderers && is_same_file && now.is_file() => self.make(path),
            _ if is_renderers => fs::remove_file(path).and_then(|()| self.make(path)),
            Contents::Copy(copy) if now.is_file() => begins_with(path, copy, self.found.len()),
            _ => Ok(false),
        }
    }

    fn make(&self, path: &Path) -> io::Result<bool> {
        fs::create_dir_all(path.with_file_name(""))?;
        match &self.contents {
            Contents::Folder => {
                fs::create_dir(path)?;
                fs::set_permissions(path, self.found.permissions())?;
            }
            Contents::Link(target) => symlink(target, path)?,
            Contents::Copy(copy) => copy_with_times(copy, path, &self.found)?,
            Contents::HardLink(link) => fs::hard_link(link, path)?,
        }
        // Only root can have changed the owner, and only root can change it back.
        let _ = lchown(path, Some(self.found.uid()), Some(self.found.gid()));
        Ok(true)
    }

    pub fn remove_copy(&self) {
        if let Contents::Copy(copy) | Contents::HardLink(copy) = &self.contents {
            let _ = fs::remove_file(copy);
        }
    }
}

fn copy_with_times(from: &Path, to: &Path, times: &Metadata) -> io::Result<()> {
    fs::copy(from, to)?;
    let times = FileTimes::new().set_accessed(times.accessed()?).set_modified(times.modified()?);
    File::open(to)?.set_times(times)
}

/// Whether a file has at most been added to, as a log is, so that nothing of `copy` is lost.
fn begins_with(path: &Path, copy: &Path, length: u64) -> io::Result<bool> {
    let start = blake3::Hasher::new().update_reader(File::open(path)?.take(length))?.finalize();
    Ok(start == hash_file(copy)?)
}
