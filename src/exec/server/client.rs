//! Runs the user's client command, which is not watched.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::base::{Result, Seed};
use crate::exec::finished_trial::{FinishedTrial, ProcessEnd};
use crate::exec::process::{ProcessTree, Supervision, launch};
use crate::trial::LOG_FILE;

/// A request's seed, and the folder for its log and its output.
pub type Request = (Seed, PathBuf);

/// Runs a client for each request, all at once, and gives the ending of the first that fails.
pub fn run(
    trial: &FinishedTrial,
    requests: &[Request],
    port: u16,
    limit: Option<Duration>,
) -> Result<ProcessEnd> {
    let (target, started, mut clients) = (trial.target, Instant::now(), Vec::new());
    for (seed, folder) in requests {
        let mut command = launch::client(target, *seed, folder, port)?;
        command.stdin(Stdio::null());
        // The children that the server starts meanwhile have the plan as their mark.
        let mark = folder.join("client");
        let tree = ProcessTree::start(
            command,
            &mark,
            launch::logs_in(target, folder)?,
            Supervision::Plain,
        );
        clients.push((tree.map_err(|cause| launch::cannot_start(target, &cause))?, folder));
    }
    let mut ending = ProcessEnd::Interrupted;
    for (mut client, folder) in clients {
        ending = client.finish(limit, started, &trial.folder);
        if !ending.is_success() {
            if *folder != trial.folder {
                let _ = fs::copy(folder.join(LOG_FILE), trial.folder.join(LOG_FILE));
            }
            break;
        }
        client.wait_for_descendants(target.timeout);
    }
    Ok(ending)
}
