//! `seedprobe doctor`: finds the harness, and has it watch and change a real draw.

use std::collections::BTreeSet;

use super::output;
use crate::error::{Error, Exit, OnFile, Result};
use crate::probe::{Seeds, Target};
use crate::report::{printable, shown_path, terminal};
use crate::trace::Origin;
use crate::trial::{Perturbation, Pick, RunDir, Runner, Spec};

pub fn run() -> Result<Exit> {
    say(Exit::Passed, "seedprobe", env!("CARGO_PKG_VERSION"))?;
    match examine_harness() {
        Err(Error::Input(cause) | Error::Renderer(cause)) => {
            say(Exit::Failed, "harness", &cause)?;
            Ok(Exit::Failed)
        }
        other => other.map(|()| Exit::Passed),
    }
}

fn examine_harness() -> Result<()> {
    let temporary = std::env::temp_dir();
    let scratch = tempfile::tempdir().on_file("write to", &temporary)?;
    let dir = RunDir::create(Some(scratch.path()))?;
    let target = Target::self_test(dir.path().to_owned())?;
    let mut runner = Runner::new(&target, &dir)?;
    let spec = Spec::plain(Seeds::default().0);
    let plain = runner.render(spec.clone(), &[])?;

    let recorder = plain.trace.recorder.clone().unwrap_or_default().1;
    say(Exit::Passed, "harness", &format!("{recorder} at {}", shown_path(&target.program)))?;
    let found = plain.trace.environment.clone().unwrap_or_default();
    let threads = found.threads;
    let libtorch = format!(
        "{} in {}, on {threads} CPU threads",
        found.torch.unwrap_or_default(),
        found.libtorch
    );
    say(Exit::Passed, "libtorch", &libtorch)?;
    match found.fallback {
        None => say(Exit::Passed, "cuda", &format!("renders run on {}", found.device))?,
        Some(reason) => {
            let loaded = if found.cuda_loaded { "libtorch_cuda is loaded, but " } else { "" };
            say(Exit::Inconclusive, "cuda", &format!("{loaded}{reason}; renders run on the CPU"))?;
        }
    }

    let sources: BTreeSet<_> = plain.trace.noise().map(|source| source.key).collect();
    let seen = sources.len() == 1 && plain.trace.gaps.is_empty();
    let change = Perturbation { sources, origin: Origin::Seeded, pick: Pick::Any, salt: 0 };
    let changed = runner.render(Spec { perturbation: Some(change), ..spec }, &[])?;
    if !seen || !changed.trace.gaps.is_empty() || plain.differs_from(&changed).is_empty() {
        return Err(Error::Renderer(format!(
            "a test draw on {} could not be watched and changed; do not trust verdicts on that \
             device, and report this with the lines above",
            found.device
        )));
    }
    say(Exit::Passed, "tap", &format!("a test draw on {} was watched and changed", found.device))
}

fn say(outcome: Exit, subject: &str, text: &str) -> Result<()> {
    let style = terminal::style_of(outcome);
    let mark = match outcome {
        Exit::Passed => "ok",
        Exit::Inconclusive => "absent",
        _ => "broken",
    };
    output::print(&format!("{style}{mark:6}{style:#}  {subject:9}  {}\n", printable(text)))
}
