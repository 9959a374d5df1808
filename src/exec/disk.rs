//! Keeps what a renderer prints or draws from filling the disk, and notices a disk that is full.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::sys::statvfs::statvfs;

use super::written_files::STDOUT_FILE;
use crate::base::{Result, bail, shown_path};
use crate::trial::{EVENTS_FILE, LOG_FILE};

/// The most that a trial may write to any one of its own files.
const MOST_GIB: u64 = 8;

/// How much is kept from each end of a long log.
const END_BYTES: u64 = 4 << 20;

/// The free space below which a write has probably failed already.
const LEAST_FREE_BYTES: u64 = 64 << 10;

/// What a running trial has too much of, if anything.
pub fn excess(folder: &Path) -> Option<String> {
    let files = [
        (LOG_FILE, "of log; make it print less"),
        (STDOUT_FILE, "to its standard output; have it write files"),
        (EVENTS_FILE, "of events, which is some 40 million draws; probe a shorter run"),
    ];
    let is_over =
        |name: &str| folder.join(name).metadata().is_ok_and(|it| it.len() > MOST_GIB << 30);
    let (_, what) = files.into_iter().find(|(name, _)| is_over(name))?;
    Some(format!("wrote more than {MOST_GIB} GiB {what}"))
}

/// Cuts the middle out of a long log, in place, since the disk may have no space for a copy.
pub fn shorten(log: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(log)?;
    let length = file.metadata()?.len();
    if length <= 3 * END_BYTES {
        return Ok(());
    }
    let note = format!("\n[seedprobe left out {} bytes here]\n", length - 2 * END_BYTES);
    let mut rest = note.clone().into_bytes();
    rest.resize(note.len() + END_BYTES as usize, 0);
    file.read_exact_at(&mut rest[note.len()..], length - END_BYTES)?;
    file.write_all_at(&rest, END_BYTES)?;
    file.set_len(END_BYTES + rest.len() as u64)
}

/// Fails if the disk is full. A program may not notice that, and two cut-off outputs can be equal.
pub fn check_free(folder: &Path) -> Result<()> {
    // Some file systems give no sizes at all. Root may use the blocks that others may not.
    let Some(disk) = statvfs(folder).ok().filter(|disk| disk.blocks() > 0) else { return Ok(()) };
    let is_root = Path::new("/proc/self").metadata().is_ok_and(|it| it.uid() == 0);
    let blocks = if is_root { disk.blocks_free() } else { disk.blocks_available() };
    if blocks.saturating_mul(disk.fragment_size()) < LEAST_FREE_BYTES {
        let advice = "free some space, or name another place with `--run-dir`";
        bail!("the disk that holds {} is full; {advice}", shown_path(folder));
    }
    Ok(())
}
