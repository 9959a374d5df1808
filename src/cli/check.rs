//! `seedprobe check`: the verdict, the streams and the findings of a probe, or of a folder.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;

use clap::Args;

use super::documents::DocumentOptions;
use super::effort::Effort;
use super::examine::Examination;
use super::nodes;
use super::output::OutputSettings;
use super::patch::PatchOptions;
use super::publish::Publisher;
use super::target::TargetArguments;
use crate::base::{Error, Exit, Result, bail, shown_path};
use crate::experiment::{CheckSettings, Inputs, Journal, Probe, Purpose, Slots};
use crate::report::{Failure, Run, StoredRun};
use crate::target::CheckedNode;
use crate::trial::RunDir;

/// `record` and `verify` take these too.
#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    pub target: TargetArguments,
    #[command(flatten)]
    pub check: CheckSettings,
    #[command(flatten)]
    pub effort: Effort,
    #[command(flatten)]
    pub output: OutputSettings,
    #[command(flatten)]
    documents: DocumentOptions<false>,
}

#[derive(Args)]
#[group(skip)]
pub struct WithNode {
    #[command(flatten)]
    probe: Arguments,

    /// With --comfyui and no workflow: check one class of node, or each node of the pack in this folder.
    /// --arg sets an input
    #[arg(long, value_name = "CLASS_OR_FOLDER", requires = "comfyui", conflicts_with = "target")]
    #[arg(help_heading = "Server")]
    node: Option<String>,

    #[command(flatten)]
    patch: PatchOptions,
}

impl Arguments {
    /// `other` is a file that no document may take the place of: a baseline or a patch.
    pub fn publisher(&self, other: Option<&Path>) -> Result<Publisher<'_>> {
        let inputs = Vec::from_iter(self.target.inputs().into_iter().chain(other));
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
        self.effort.parallel.validate(&probe.target)?;
        Ok(probe)
    }

    /// The probe of one node, whose workflow has the values of `--arg` in it already.
    pub fn load_node(&self, node: CheckedNode) -> Result<Probe> {
        let mut settings = self.target.settings().clone();
        // Only a class that was chosen by itself must have every input that is named.
        let is_alone = node.pack.is_none() && !node.class.is_empty();
        settings
            .server
            .seed_input
            .retain(|name| is_alone || node.graph.inputs_called(name).is_ok());
        settings.args.clear();
        settings.server.node = Some(node);
        let probe = Probe::load(None, settings, self.check.clone())?;
        self.effort.parallel.validate(&probe.target).map(|()| probe)
    }
}

pub fn run(WithNode { probe: arguments, node, patch }: &WithNode) -> Result<Exit> {
    if let Some(chosen) = node {
        return nodes::run(arguments, chosen);
    }
    let publisher = arguments.publisher(patch.file.as_deref())?;
    let (path, run_dir) = (arguments.target.path(), arguments.output.run_dir.as_deref());
    let folder = path.filter(|path| path.is_dir());
    let begin = || {
        if folder.is_some() && patch.file.is_some() {
            bail!("`--patch` is for one probe; name its file, and not the folder");
        }
        patch.validate().and_then(|()| arguments.effort.begin())
    };
    let all_slots = match begin() {
        Ok(slots) => slots,
        Err(error) => return publisher.conclude(path, Err(error)),
    };
    let check = |path: Option<&Path>, run_dir: Option<&Path>, slots: &Slots| {
        let mut probe = arguments.load(path)?;
        // Probes that run at once have taken the cores and the memory that a head start needs.
        probe.target.head_start &= folder.is_none() || all_slots.len() == 1;
        let (effort, is_in_folder) = (&arguments.effort, folder.is_some());
        let examination = Examination {
            probe: &probe,
            purpose: Purpose::Check,
            effort,
            slots,
            spares: None,
            is_in_folder,
        };
        examination.run(run_dir, |run, _| {
            patch.prove(run, &examination, || arguments.load(path));
            Ok(())
        })
    };
    let check_file =
        |file: &Path, own_dir: &Path, slots: &Slots| check(Some(file), Some(own_dir), slots);
    match folder {
        Some(folder) => check_folder(folder, run_dir, &all_slots, &publisher, check_file),
        None => publisher.conclude(path, check(path, run_dir, &all_slots).map(StoredRun::from)),
    }
}

/// Checks each probe file in `folder`. `check` is given one, a folder for its evidence and a slot.
fn check_folder(
    folder: &Path,
    run_dir: Option<&Path>,
    slots: &Slots,
    publisher: &Publisher,
    check: impl Fn(&Path, &Path, &Slots) -> Result<Run> + Sync,
) -> Result<Exit> {
    let check_all = |files: &[PathBuf], dir: &RunDir| {
        let whole_path = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        Journal::open(dir, &format!("a check of {}", whole_path.display()), Inputs::default())?;
        dir.forget_its_end();
        let width = files.iter().map(|file| shown_path(file).chars().count()).max().unwrap_or(0);
        let each = |file: &Path, slot: &Slots| {
            let own_dir = dir.path().join(file.strip_prefix(folder).unwrap_or(file));
            match check(file, &own_dir, slot) {
                Err(error @ Error::Interrupted(_)) => Err(error),
                // A probe that cannot run does not stop the others.
                result => Ok(result.map(Box::new).map_err(|it| Failure::new(Some(file), &it))),
            }
        };
        let results =
            in_order(files, &slots.split(), each, |it| publisher.print_in_folder(it, width))?;
        StoredRun::save_folder(dir, &results)?;
        Ok(StoredRun::Folder(results, dir.clone()))
    };
    match Probe::files_in(folder)
        .and_then(|it| RunDir::fill_or_resume(run_dir, |dir| check_all(&it, dir)))
    {
        Ok(run) => publisher.finish(&run).inspect(|_| run.free_variations()),
        error => publisher.conclude(Some(folder), error),
    }
}

/// Does `work` in each slot on a thread, shows the results in the files' order, and stops at an error.
fn in_order<T: Send>(
    files: &[PathBuf],
    slots: &[Slots],
    work: impl Fn(&Path, &Slots) -> Result<T> + Sync,
    show: impl Fn(&T) -> Result<()>,
) -> Result<Vec<T>> {
    let shown = |result: Result<T>| result.and_then(|it| show(&it).map(|()| it));
    if let [slot] = slots {
        return files.iter().map(|file| shown(work(file, slot))).collect();
    }
    let (senders, results): (Vec<_>, Vec<_>) = files.iter().map(|_| mpsc::channel()).unzip();
    let queue = Mutex::new(files.iter().zip(senders));
    let worker = |slot| {
        std::iter::from_fn(|| queue.lock().ok()?.next()).all(|(file, sender)| {
            let result = work(file, slot);
            let may_go_on = result.is_ok();
            sender.send(result).is_ok() && may_go_on
        })
    };
    thread::scope(|scope| {
        slots.iter().take(files.len()).for_each(|slot| drop(scope.spawn(move || worker(slot))));
        results.into_iter().map_while(|result| result.recv().ok()).map(shown).collect()
    })
}
