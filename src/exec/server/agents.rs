//! The socket on which the agent in each of a server's processes is told when a trial begins and ends.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::exec::channel::Channel;
use crate::exec::interrupted;

const SOCKET: &str = "agents";
/// A link beside it, by which a process that starts during a trial joins that.
const CURRENT_PLAN: &str = "plan";
/// How long an agent may take to answer. Native code can keep its thread from running.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Agents {
    /// Only this user can enter it. It is not in the run directory, as a socket's path must be short.
    folder: TempDir,
    listener: UnixListener,
    channels: Vec<Channel>,
    /// Whether one has failed, or has not answered, since the last `end`.
    has_lapse: bool,
}

impl Agents {
    pub fn listen() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("seedprobe").permissions(private).tempdir()?;
        let listener = UnixListener::bind(folder.path().join(SOCKET))?;
        listener.set_nonblocking(true)?;
        Ok(Self { folder, listener, channels: Vec::new(), has_lapse: false })
    }

    pub fn address(&self) -> PathBuf {
        self.folder.path().join(SOCKET)
    }

    /// Begins a session in each process, and returns how many there are.
    pub fn begin(&mut self, plan: &Path) -> usize {
        self.has_lapse |= symlink(plan, self.folder.path().join(CURRENT_PLAN)).is_err();
        self.tell(plan);
        self.channels.len()
    }

    /// Has each process put its generators back to what they were after its start-up.
    pub fn go_back_to_start(&mut self) {
        self.tell(Path::new("anew"));
    }

    pub fn expect_last_request(&mut self) {
        self.tell(Path::new("last"));
    }

    /// Ends each process's session. Returns whether all did as they were told, throughout.
    pub fn end(&mut self) -> bool {
        let _ = fs::remove_file(self.folder.path().join(CURRENT_PLAN));
        self.tell(Path::new("end"));
        !std::mem::take(&mut self.has_lapse)
    }

    fn tell(&mut self, message: &Path) {
        let arrived = self.listener.incoming().map_while(Result::ok);
        self.channels.extend(arrived.flat_map(Channel::over));
        // A channel that has closed is that of a process that has exited.
        self.channels.retain(|channel| channel.request(message).is_ok());
        let started = Instant::now();
        self.channels.retain(|channel| {
            loop {
                match channel.reply() {
                    Ok(None) if started.elapsed() < PATIENCE && !interrupted() => {}
                    Ok(status) => {
                        self.has_lapse |= !status.is_some_and(|it| it.success());
                        return status.is_some();
                    }
                    Err(_) => return false,
                }
            }
        });
    }
}
