//! Executors, which make renders. Only this layer knows about processes.

mod agent;
mod attached;
mod channel;
mod disk;
mod finished_trial;
mod fresh;
mod gpus;
mod interrupt;
mod machine;
mod originals;
mod output_lock;
mod process;
pub mod scrub;
mod server;
mod setup;
mod warm;
mod worker;
mod written_files;

use std::time::Duration;

pub use self::finished_trial::FinishedTrial;

pub use self::fresh::has_plain_seeds;
pub use self::gpus::{Gpus, JOB_FILE, models_of_job};
pub use self::interrupt::{catch_interrupts, interrupt_after, interrupted, was_signalled};
pub use self::machine::{ask_driver, cpu_name};
pub use self::originals::{Originals, holds_originals, tell_of_stranded_originals};
pub use self::output_lock::OutputLock;
pub use self::process::launch::run_scorer;
pub use self::process::{SCRATCH_FOLDER, stop_leftovers};
pub use self::server::{SpareServers, log_of_first_start, node_classes};
use self::warm::WarmExecutor;
pub use self::written_files::FileStamp;
use crate::base::Result;
use crate::target::{Renderer, Target};
use crate::trial::{Reuse, RunDir, Spec};

/// How long after a trial its repeat starts. Any sooner, a seed that is taken from the clock in
/// whole seconds could repeat too.
pub const CLOCK_TICK: Duration = Duration::from_secs(1);

/// Makes one target's renders, one at a time.
pub trait Executor: Send {
    /// Renders `spec` as trial `number` of the run directory. `later` are likely to be asked for
    /// next, in that order. A renderer that fails still gives a [`FinishedTrial`].
    fn render(&mut self, number: usize, spec: &Spec, later: &[Spec]) -> Result<FinishedTrial<'_>>;

    fn reuse(&self) -> Reuse {
        Reuse::Fresh
    }

    /// Has the next trial made by a new process, as far as that is up to the executor.
    fn restart(&mut self) {}
}

/// How an experiment wants its renders made.
#[derive(Clone, Copy, Default)]
pub struct ExecOptions<'a> {
    /// Whether a render may take any time unless the user has set a limit, as training does.
    pub is_long_job: bool,
    /// Whether the first render reports the ops that decide which flags can matter.
    pub notes_ops: bool,
    /// Whether the experiment can tell when a warm trial is not what a fresh one would be.
    pub accepts_warm: bool,
    /// The only GPU that the renderer is to see.
    pub gpu: Option<&'a str>,
    /// The target of each side of a comparison. A process is shared by sides until it is restarted.
    pub sides: &'a [Target],
    /// The servers that are shared with other probes.
    pub spares: Option<&'a SpareServers>,
    /// Says a line about the target to the user.
    pub tell: Option<fn(&str)>,
}

/// The executor that suits `target`.
pub fn executor_for<'a>(
    target: &'a Target,
    dir: &'a RunDir,
    options: ExecOptions<'a>,
) -> Result<Box<dyn Executor + 'a>> {
    let setup = setup::TrialSetup::new(target, dir, options)?;
    let is_shared = options.accepts_warm && target.is_warm;
    Ok(match target.renderer {
        Renderer::Attached(_) => Box::new(attached::AttachedExecutor::new(setup)?),
        _ if target.server.is_some() => {
            let spares = options.spares.filter(|_| is_shared);
            let host = server::ServerHost::new(ExecOptions { spares, ..options });
            Box::new(WarmExecutor::new(setup, host, is_shared))
        }
        _ if is_shared => {
            Box::new(WarmExecutor::new(setup, worker::WorkerHost::default(), is_shared))
        }
        _ => Box::new(fresh::FreshExecutor::new(setup)),
    })
}
