//! The socket on which seedprobe asks a process that holds a renderer for further trials.
//!
//! A request is the path of a plan and a zero byte. The reply is one byte, which is 0 if the trial
//! ended well.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::unistd::dup2_stdin;

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    /// Takes the socket that is this process's input, and leaves the renderer an empty one.
    pub fn from_input() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        dup2_stdin(File::open("/dev/null")?)?;
        Ok(Self(BufReader::new(socket.into())))
    }

    /// Replies for the trial that has ended, and waits for the next plan. None once there is none.
    pub fn reply_and_wait(&mut self, has_failed: bool) -> Option<PathBuf> {
        let _ = io::stdout().flush();
        self.0.get_ref().write_all(&[has_failed.into()]).ok()?;
        let mut request = Vec::new();
        self.0.read_until(0, &mut request).ok()?;
        request.pop_if(|last| *last == 0).map(|_| OsString::from_vec(request).into())
    }
}
