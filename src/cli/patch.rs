//! `seedprobe check --patch`: edits the source in memory, checks the renderer again with those edits, and
//! writes the diff if that passes.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use super::examine::Examination;
use super::output;
use crate::base::{OnFile, Result, atomic, shown_path};
use crate::experiment::Probe;
use crate::judge::{Finding, PatchRuling, Policy, judge_patch, worth_mending};
use crate::patch::Patch;
use crate::report::{PatchReport, Report, Run};
use crate::trial::RunDir;

/// One fault may hide another, so the edits for what the patched renderer shows are added to a patch.
const MOST_CHECKS: usize = 3;

/// How the file begins. `patch` and git skip such a line.
const FIRST_WORDS: &str = "Proved by seedprobe";

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct PatchOptions {
    /// For a fault in Python: check again with a fix loaded, and write its diff here if that passes.
    /// Your files are not changed
    #[arg(long = "patch", value_name = "FILE", conflicts_with = "node")]
    pub file: Option<PathBuf>,

    /// For the Python package, which reads the file and removes it.
    #[arg(long, hide = true)]
    patch_is_temporary: bool,
}

impl PatchOptions {
    /// Fails unless the file can be written, and takes the place of nothing but an earlier patch.
    pub fn validate(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        atomic::check_writable(file)?;
        let earlier =
            if file.is_file() { fs::read(file).on_file("read", file)? } else { Vec::new() };
        if !earlier.is_empty() && !earlier.starts_with(FIRST_WORDS.as_bytes()) {
            let cause =
                "it exists, and is no patch of seedprobe's; choose another name, or remove it";
            return Err(cause).on_file("write", file);
        }
        Ok(())
    }

    /// Adds to `run` what became of its patch. `load` gives its probe anew.
    pub fn prove(
        &self,
        run: &mut Run,
        examination: &Examination,
        load: impl Fn() -> Result<Probe>,
    ) {
        let Some(file) = &self.file else { return };
        let mut prover = Prover { examination, load: &load, dir: &run.dir, renders: 0 };
        let proved = prover.prove(&run.report).and_then(|(patch, report)| {
            let first_line =
                format!("{FIRST_WORDS}: with this patch, the verdict is {}.\n\n", report.verdict);
            let bytes = [first_line.into_bytes(), patch.unified_diff()].concat();
            let written = self.validate().and_then(|()| atomic::replace(file, &bytes));
            written.map(|()| (patch, report)).map_err(|error| error.to_string())
        });
        let (file, renders) = ((!self.patch_is_temporary).then_some(&**file), prover.renders);
        run.report.patch = Some(match proved {
            Ok((patch, report)) => PatchReport::proved(file, &patch, &report, renders),
            Err(reason) => PatchReport::withheld(file, reason, renders),
        });
    }
}

struct Prover<'a> {
    examination: &'a Examination<'a>,
    load: &'a dyn Fn() -> Result<Probe>,
    /// That of the unpatched check.
    dir: &'a RunDir,
    renders: usize,
}

impl Prover<'_> {
    /// A patch with the report of its passing check, or else why there is none.
    fn prove(&mut self, unpatched: &Report) -> Result<(Patch, Report), String> {
        if unpatched.stopped.is_some() {
            return Err("the check stopped early".to_owned());
        }
        let targets = worth_mending(&unpatched.findings);
        if targets.is_empty() {
            return Err("there is no error or warning to mend".to_owned());
        }
        let mut patch = Patch::new(Path::new(&unpatched.working_dir));
        let mut to_mend: Vec<Finding> = targets.iter().copied().cloned().collect();
        let mut shortfall: Option<String> = None;
        for _ in 0..MOST_CHECKS {
            if let Err(reason) = patch.mend(&Vec::from_iter(&to_mend)) {
                return Err(shortfall.unwrap_or(reason));
            }
            let report = self.check(&patch).map_err(|error| PatchReport::failure(&error))?;
            match judge_patch(&unpatched.findings, &report.ruling()) {
                PatchRuling::Proved => return Ok((patch, report)),
                PatchRuling::Leaves(findings) => {
                    shortfall = Some(PatchReport::shortfall(&report, &findings));
                    to_mend = findings;
                }
            }
        }
        Err(shortfall.unwrap_or_default())
    }

    /// Checks the renderer with `patch` loaded, in a folder within the run's own.
    fn check(&mut self, patch: &Patch) -> Result<Report> {
        let folders = (1..).map(|number| self.dir.path().join(format!("patches/{number}")));
        let folder = folders.into_iter().find(|folder| !folder.exists()).unwrap_or_default();
        let dir = RunDir::create(Some(&folder))?;
        // The copies may hold secrets, which the evidence must not keep.
        let copies = tempfile::tempdir_in(dir.path()).on_file("write to", dir.path())?;
        let mut probe = (self.load)()?;
        probe.policy = Policy { expect: None, findings: None, ..probe.policy };
        for (number, (path, text)) in patch.sources().enumerate() {
            let copy = copies.path().join(format!("{number}.py"));
            fs::write(&copy, text).on_file("write", &copy)?;
            probe.target.patched_sources.insert(path.to_owned(), copy);
        }
        let files = patch.sources().map(|(path, _)| shown_path(path));
        output::say(&format!(
            "checking again, with a patched copy of {}",
            Vec::from_iter(files).join(" and ")
        ));
        let report = Examination { probe: &probe, ..*self.examination }.run_aside(&dir)?;
        self.renders += report.trials.len();
        Ok(report)
    }
}
