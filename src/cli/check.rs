//! `seedprobe check`: the verdict, the streams and the findings of a probe, or of a folder.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Instant, SystemTime};

use clap::{Args, value_parser};

use super::documents::DocumentOptions;
use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Publisher};
use super::target::TargetArguments;
use crate::base::{Error, Exit, Result, bail, shown_path};
use crate::exec::ExecOptions;
use crate::experiment::{
    CheckSettings, CheckWithRenders, Probe, Purpose, Question, check_with_renders, drive,
    input_files, save_evidence, take_snapshot, write_snapshot,
};
use crate::judge::{Repeatability, Ruling, Snapshot, TestedDraws, judge};
use crate::report::{Failure, Report, Run, RunInfo, StoredRun};
use crate::trial::RunDir;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    shared: Shared,

    /// Check this many probes of a folder at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    #[arg(help_heading = "Check")]
    jobs: u16,
}

/// What `record` and `verify` take too.
#[derive(Args)]
pub struct Shared {
    #[command(flatten)]
    pub target: TargetArguments,
    #[command(flatten)]
    pub check: CheckSettings,
    #[command(flatten)]
    pub output: OutputSettings,
    #[command(flatten)]
    documents: DocumentOptions<false>,
}

impl Shared {
    pub fn publisher(&self, baseline: Option<&Path>) -> Result<Publisher<'_>> {
        let inputs = Vec::from_iter(self.target.inputs().into_iter().chain(baseline));
        Publisher::new(self.output.json, &self.documents.0, &inputs)
    }

    /// The probe at `path`, unless it is a command that lacks a seed or an output.
    pub fn load(&self, path: Option<&Path>) -> Result<Probe> {
        let probe = self.target.load_from(path, self.check.clone())?;
        if let Some(line) = probe.target.command() {
            if probe.design.is_server && !line.has_seed() {
                bail!("the client never sends the seed; put {{seed}} in it or in a `--template`");
            }
            (!probe.design.locate).then(|| line.require_seed()).transpose()?;
            line.require_output()?;
        }
        Ok(probe)
    }
}

pub fn run(Arguments { shared, jobs }: &Arguments) -> Result<Exit> {
    let publisher = shared.publisher(None)?;
    let (path, run_dir) = (shared.target.path(), shared.output.run_dir.as_deref());
    let check = |path: Option<&Path>, run_dir: Option<&Path>| {
        let mut probe = shared.load(path)?;
        // Probes that run at once have taken the cores and the memory that a head start needs.
        probe.target.head_start &= *jobs == 1;
        examine(&probe, run_dir, Purpose::Check, |_, _| Ok(()))
    };
    let check_file = |file: &Path, own_dir: &Path| check(Some(file), Some(own_dir));
    match path.filter(|path| path.is_dir()) {
        Some(path) => check_folder(path, run_dir, usize::from(*jobs), &publisher, check_file),
        None => publisher.conclude(path, check(path, run_dir).map(StoredRun::from)),
    }
}

/// What `record` and `verify` need of a check, beside its report.
pub struct Checked {
    pub ruling: Ruling,
    pub snapshot: Snapshot,
    pub tested: Vec<TestedDraws>,
    pub repeatability: Repeatability,
}

/// Runs a check and stores its evidence and its report, or else its failure. `conclude` may add to
/// the report first.
pub fn examine(
    probe: &Probe,
    run_dir: Option<&Path>,
    purpose: Purpose,
    conclude: impl FnOnce(&mut Run, Checked) -> Result<()>,
) -> Result<Run> {
    let Probe { file, target, design, policy, .. } = probe;
    RunDir::fill(run_dir, |dir| {
        let (started, began) = (Instant::now(), SystemTime::now());
        let options = ExecOptions { accepts_warm: true, ..ExecOptions::default() };
        let mut source = Progress::new(target, dir, options)?;
        let found = drive(&mut source, |evidence| {
            let CheckWithRenders { facts, renders, tested, repeatability, design } =
                check_with_renders(evidence, design, purpose)?;
            let ruling = judge(&facts, policy);
            let run = RunInfo::new(file.as_deref(), target, dir, started);
            let report = Report::new(run, &facts, evidence, &ruling);
            let snapshot = take_snapshot(target, ruling.verdict, &facts.first.trace, renders);
            Ok((report, design, Checked { ruling, snapshot, tested, repeatability }))
        });
        drop(source);
        let result = found.and_then(|((report, design, mut checked), evidence)| {
            if !matches!(purpose, Purpose::Check) {
                let plain = evidence.trials().iter().filter(|it| it.spec.is_plain());
                checked.snapshot.files =
                    Some(input_files(target, plain.map(|it| &it.trace), began));
            }
            let (policy, trust) = (policy.clone(), target.trust.clone());
            let (baseline_verdict, updates_baseline) = match purpose {
                Purpose::Verify { baseline, update } => (Some(baseline.verdict), update),
                _ => (None, false),
            };
            let question = Question { design, policy, trust, baseline_verdict, updates_baseline };
            save_evidence(dir, question, evidence)?;
            write_snapshot(&checked.snapshot, &dir.snapshot())?;
            let mut run = Run { report, dir: dir.clone() };
            conclude(&mut run, checked).map(|()| run)
        });
        publish::store(dir, probe.file.as_deref(), result.as_ref().map(|run| &run.report))?;
        result
    })
}

/// Checks each probe file in `folder`. `check` is given one, and a folder for its evidence.
fn check_folder(
    folder: &Path,
    run_dir: Option<&Path>,
    jobs: usize,
    publisher: &Publisher,
    check: impl Fn(&Path, &Path) -> Result<Run> + Sync,
) -> Result<Exit> {
    let check_all = |files: &[PathBuf], dir: &RunDir| {
        let width = files.iter().map(|file| shown_path(file).chars().count()).max().unwrap_or(0);
        let each = |file: &Path| {
            let own_dir = dir.path().join(file.strip_prefix(folder).unwrap_or(file));
            match check(file, &own_dir) {
                Err(error @ Error::Interrupted(_)) => Err(error),
                // A probe that cannot run does not stop the others.
                result => Ok(result.map(Box::new).map_err(|it| Failure::new(Some(file), &it))),
            }
        };
        let results = in_order(files, jobs, each, |it| publisher.print_in_folder(it, width))?;
        StoredRun::save_folder(dir, &results)?;
        Ok(StoredRun::Folder(results, dir.clone()))
    };
    match Probe::files_in(folder).and_then(|it| RunDir::fill(run_dir, |dir| check_all(&it, dir))) {
        Ok(run) => publisher.finish(&run),
        error => publisher.conclude(Some(folder), error),
    }
}

/// Does `work` on `jobs` threads, shows the results in the files' order, and stops at an error.
fn in_order<T: Send>(
    files: &[PathBuf],
    jobs: usize,
    work: impl Fn(&Path) -> Result<T> + Sync,
    show: impl Fn(&T) -> Result<()>,
) -> Result<Vec<T>> {
    let shown = |result: Result<T>| result.and_then(|it| show(&it).map(|()| it));
    if jobs == 1 {
        return files.iter().map(|file| shown(work(file))).collect();
    }
    let (senders, results): (Vec<_>, Vec<_>) = files.iter().map(|_| mpsc::channel()).unzip();
    let queue = Mutex::new(files.iter().zip(senders));
    let worker = || {
        std::iter::from_fn(|| queue.lock().ok()?.next()).all(|(file, sender)| {
            let result = work(file);
            let may_go_on = result.is_ok();
            sender.send(result).is_ok() && may_go_on
        })
    };
    thread::scope(|scope| {
        (0..jobs.min(files.len())).for_each(|_| drop(scope.spawn(worker)));
        results.into_iter().map_while(|result| result.recv().ok()).map(shown).collect()
    })
}
