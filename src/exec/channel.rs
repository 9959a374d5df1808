//! The socket on which a process that holds a loaded renderer is asked for trials.
//!
//! A request is the path of a plan and a zero byte. The reply is one byte: the status that a process
//! would have exited with after that trial alone.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

/// How long one look for a reply waits.
const POLL: Duration = Duration::from_millis(20);

pub struct Channel(UnixStream);

impl Channel {
    /// A new channel, and its other end as the input for a child.
    pub fn to_child() -> io::Result<(Self, Stdio)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self::over(ours)?, OwnedFd::from(theirs).into()))
    }

    /// The channel that this process was given as its own input.
    pub fn to_parent() -> io::Result<Self> {
        Self::over(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    pub fn over(socket: UnixStream) -> io::Result<Self> {
        socket.set_read_timeout(Some(POLL)).map(|()| Self(socket))
    }

    pub fn request(&self, plan: &Path) -> io::Result<()> {
        (&self.0).write_all(&[plan.as_os_str().as_bytes(), b"\0"].concat())
    }

    /// The reply, if it comes within a moment. An error if the other side has gone.
    pub fn reply(&self) -> io::Result<Option<ExitStatus>> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let mut code = [0];
        match (&self.0).read(&mut code) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => Ok(Some(ExitStatus::from_raw(i32::from(code[0]) << 8))),
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Tells the other side that no request will follow.
    pub fn close(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}
