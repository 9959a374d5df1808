//! `seedprobe record`: writes a baseline of a renderer that repeats.

pub use super::gate::Arguments;
use crate::atomic;
use crate::baseline::Snapshot;
use crate::error::{Exit, Result};
use crate::experiment::Purpose;

pub fn run(arguments: &Arguments) -> Result<Exit> {
    arguments.publish(|| {
        let file = &arguments.baseline;
        atomic::check_writable(file)?;
        // Only a baseline that this release can read is replaced: anything else would be lost.
        let is_taken = file.metadata().is_ok_and(|it| it.len() > 0 || !it.is_file());
        let replaced = is_taken.then(|| Snapshot::read(file)).transpose()?;
        arguments.examine(&arguments.load()?, (Purpose::Record, replaced.as_ref()), |_, _| Ok(None))
    })
}
