//! Watching an existing program, which seedprobe runs as a command.

use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::Instant;

use crate::chain::Language;
use crate::device::Choice;
use crate::error::Result;
use crate::protocol::{self, Event, Events, PLAN_VARIABLE};
use crate::{tap, trial};

static RUNNING: OnceLock<(Events, Choice, Instant)> = OnceLock::new();

/// Lets `seedprobe check -- PROGRAM --seed {seed} --out {out}` watch this program's draws.
///
/// Call it first thing in `main`. It does nothing unless seedprobe started the program.
pub fn watch() {
    static ONCE: Once = Once::new();
    let Some(plan_file) = std::env::var_os(PLAN_VARIABLE).map(PathBuf::from) else { return };
    ONCE.call_once(|| {
        if let Err(error) = start(&plan_file) {
            eprintln!("{}: {error}", trial::RECORDER);
            std::process::exit(1);
        }
    });
}

fn start(plan_file: &Path) -> Result<()> {
    let events = Events::open(plan_file.parent().unwrap_or(Path::new(".")))?;
    events.emit(&Event::Hello { protocol: protocol::VERSION, recorder: trial::RECORDER });
    let (plan, choice) = trial::start(plan_file, &events, Language::Rust)
        .inspect_err(|error| events.emit(&Event::Refused { message: &error.to_string() }))?;
    let launcher = std::env::var("SEEDPROBE_PARENT").ok().and_then(|pid| pid.parse().ok());
    if std::os::unix::process::parent_id() != launcher.unwrap_or(plan.probe_pid) {
        events.emit(&Event::Unseen { what: "whatever started the tch program" });
    }
    if let Some(&seed) = plan.seeds.last().filter(|_| plan.inject_seed) {
        trial::as_harness(|| tap::seed_defaults(seed))?;
    }
    RUNNING.get_or_init(|| (events, choice, Instant::now()));
    tap::at_exit(finish);
    Ok(())
}

/// Without its last event, the record can never prove the program deterministic.
extern "C" fn finish() {
    if let Some((events, choice, started)) = RUNNING.get()
        && trial::finish(events, choice).is_ok()
    {
        events.end(started.elapsed().as_secs_f64());
    }
}
