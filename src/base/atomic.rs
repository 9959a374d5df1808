//! Replaces a file so that a reader, or a crash, finds either the old one or the whole new one.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::error::{OnFile, Result};

/// Writes a file in one step, and makes its folder if need be.
/// A link stays a link, and a file keeps its permissions.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|it| !it.is_file()) {
            // A pipe or a terminal cannot be replaced.
            return File::options().append(true).open(path)?.write_all(bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = scratch_in(folder)?;
        file.write_all(bytes)?;
        old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().on_file("write", path)
}

/// A temporary file with the permissions of any other new file.
pub fn scratch_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let permissions = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".seedprobe-").permissions(permissions).tempfile_in(folder)
}

/// Fails if `replace` would, so that the user hears of it before the renders and not after.
pub fn check_writable(path: &Path) -> Result<()> {
    let check = || match path.metadata() {
        Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder; name a file")),
        Ok(found) if !found.is_file() => Ok(()),
        _ if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            Err(io::Error::other("it ends with a slash; name a file"))
        }
        _ => {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            scratch_in(path.ancestors().skip(1).find(|it| it.exists()).unwrap_or(&path)).map(drop)
        }
    };
    check().on_file("write", path)
}
