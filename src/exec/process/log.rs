//! Carries what a process prints to its log, and hides the secrets on the way, so that not even
//! the log of a run that is killed holds one.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use memchr::memrchr2;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::base::secrets;

/// The size of the pipe, and so the most that can be on its way.
const PIPE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 1 << 16;
/// The end of a line is waited for, since a secret may come in two pieces. Of a longer line than
/// this, only the last word is held back.
const LONGEST_LINE: usize = 1 << 16;

pub struct Log(Arc<Mutex<Carrier>>);

struct Carrier {
    pipe: PipeReader,
    file: File,
    /// What has been read and not yet written.
    held: Vec<u8>,
}

impl Log {
    /// Creates the log at `path`, and the pipe that leads to it.
    pub fn create(path: &Path) -> io::Result<(Self, PipeWriter)> {
        let (file, (pipe, input)) = (File::create(path)?, io::pipe()?);
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // The usual size only makes a renderer that prints much wait more often.
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        let watched = pipe.try_clone()?;
        let carrier = Arc::new(Mutex::new(Carrier { pipe, file, held: Vec::new() }));
        let own = Self(Arc::clone(&carrier));
        thread::spawn(move || {
            let wait =
                || poll(&mut [PollFd::new(watched.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            while matches!(wait(), Ok(_) | Err(Errno::EINTR)) && own.carrier().carry() {}
        });
        Ok((Self(carrier), input))
    }

    /// Writes all that has been printed so far, with any line that is unfinished.
    pub fn flush(&self) {
        let mut carrier = self.carrier();
        carrier.carry();
        carrier.write_first(usize::MAX);
    }

    /// Sends all further output to a new log.
    pub fn continue_in(&self, path: &Path) -> io::Result<()> {
        self.flush();
        self.carrier().file = File::options().create(true).append(true).open(path)?;
        Ok(())
    }

    fn carrier(&self) -> MutexGuard<'_, Carrier> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Carrier {
    /// Moves the whole lines that are in the pipe to the file. Says whether more may come.
    fn carry(&mut self) -> bool {
        let mut buffer = [0; READ_BYTES];
        for _ in 0..=PIPE_BYTES / READ_BYTES {
            match self.pipe.read(&mut buffer) {
                Ok(0) => return false,
                Ok(count) => self.held.extend(&buffer[..count]),
                Err(_) => break,
            }
            self.write_first(self.ready_bytes());
        }
        true
    }

    fn ready_bytes(&self) -> usize {
        let lines = memrchr2(b'\n', b'\r', &self.held).map_or(0, |end| end + 1);
        if self.held.len() - lines <= LONGEST_LINE {
            return lines;
        }
        let word = self.held.iter().rev().take(LONGEST_LINE).position(|&byte| byte == b' ');
        self.held.len() - word.unwrap_or(0)
    }

    fn write_first(&mut self, count: usize) {
        let count = count.min(self.held.len());
        let clean = secrets::hide_in_bytes(&self.held[..count]);
        // The pipe is emptied even if the disk is full, which the end of the trial then reports.
        let _ = self.file.write_all(&clean);
        self.held.drain(..count);
    }
}
