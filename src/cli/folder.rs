//! `seedprobe check FOLDER`: every probe file in it, reported in order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use super::check::outcome;
use super::publish::Publisher;
use crate::error::{Exit, Result};
use crate::probe::Probe;
use crate::report::{Outcome, Run, Stored, shown_path};
use crate::trial::RunDir;

/// `check` is given a probe file and a folder for its evidence.
pub fn run(
    folder: &Path,
    run_dir: Option<&Path>,
    jobs: usize,
    publisher: &Publisher,
    check: impl Fn(&Path, &Path) -> Result<Run> + Sync,
) -> Result<Exit> {
    let checked = Probe::files_in(folder).and_then(|files| {
        RunDir::fill(run_dir, |dir| {
            let outcomes = check_all(folder, &files, dir, jobs, publisher, check)?;
            Stored::save_folder(dir, &outcomes).map(|()| (outcomes, dir.clone()))
        })
    });
    match checked {
        Ok((outcomes, dir)) => publisher.close_folder(&outcomes, dir.path()),
        Err(error) => publisher.failed(Some(folder), error),
    }
}

fn check_all(
    folder: &Path,
    files: &[PathBuf],
    dir: &RunDir,
    jobs: usize,
    publisher: &Publisher,
    check: impl Fn(&Path, &Path) -> Result<Run> + Sync,
) -> Result<Vec<Outcome>> {
    let width = files.iter().map(|file| shown_path(file).chars().count()).max();
    let mut outcomes = Vec::new();
    // A probe that cannot run does not stop the others.
    let each = |file: &Path| {
        let own_dir = dir.path().join(file.strip_prefix(folder).unwrap_or(file));
        outcome(Some(file), check(file, &own_dir))
    };
    let ran = in_order(
        files.len(),
        jobs,
        |place| each(&files[place]),
        |outcome| {
            publisher.print(&outcome, width)?;
            outcomes.push(outcome);
            Ok(())
        },
    );
    ran.map(|()| outcomes)
}

/// Does `count` pieces of work on `jobs` threads, and stops at the first error.
fn in_order<T: Send>(
    count: usize,
    jobs: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if jobs == 1 {
        return (0..count).try_for_each(|place| take(work(place)?));
    }
    let next = AtomicUsize::new(0);
    let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&place| place < count);
    thread::scope(|scope| {
        let (send, results) = mpsc::channel();
        for send in vec![send; jobs.min(count)] {
            let (claim, work) = (&claim, &work);
            scope.spawn(move || {
                std::iter::from_fn(claim).all(|place| {
                    let result = work(place);
                    let may_go_on = result.is_ok();
                    send.send((place, result)).is_ok() && may_go_on
                })
            });
        }
        let (mut ahead, mut taken) = (BTreeMap::new(), 0);
        for (place, result) in results {
            ahead.insert(place, result?);
            while let Some(result) = ahead.remove(&taken) {
                take(result)?;
                taken += 1;
            }
        }
        Ok(())
    })
}
