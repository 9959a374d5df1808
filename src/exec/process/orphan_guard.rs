//! Ends a renderer that is not traced, should seedprobe be killed outright. Linux ends a traced one.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::unistd::Pid;

/// Waits for its input to close, asks the group `$1` to stop, and kills it after `$2` seconds.
const SCRIPT: &str = r#"read -r _; kill -TERM "-$1"; left=$2
while [ $((left -= 1)) -ge 0 ] && kill -0 "-$1"; do sleep 1; done; kill -KILL "-$1""#;

/// A shell whose input only this process holds open. Dropping it ends the shell first.
pub struct OrphanGuard(Child);

impl OrphanGuard {
    pub fn start(group: Pid, grace: Duration) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "seedprobe-guard"]);
        shell.arg(group.to_string()).arg(grace.as_secs().to_string()).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for OrphanGuard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
