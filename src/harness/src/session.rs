//! A session: the stretch of a process that is recorded under one plan.
//!
//! A process may run any number of sessions, one after another. Each has its own recorder, locator
//! and flags, and nothing is recorded between two of them.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tch::Device;

use crate::chain::Language;
use crate::device;
use crate::error::Result;
use crate::loaded::Loaded;
use crate::locator::Locator;
use crate::protocol::{Clock, Environment, Event, Events, Plan, Seeder, now};
use crate::recorder::Recorder;
use crate::tap::ffi::{self, Bytes};
use crate::tap::{self, SeenGenerators};

/// The session that libtorch's hooks report to. They take no argument that could carry it.
static ACTIVE: RwLock<Option<Arc<SessionState>>> = RwLock::new(None);

/// The part of a session that the hooks use, from any thread.
pub struct SessionState {
    /// None if the plan does not watch draws.
    pub recorder: Option<Mutex<Recorder>>,
    /// None unless the plan locates an op.
    pub locator: Option<Locator>,
    /// The flags that the renderer may not turn off.
    pub flags: Vec<String>,
    pub generators: SeenGenerators,
}

/// The state of the session that has begun and not ended, if there is one.
pub fn active() -> Option<Arc<SessionState>> {
    ACTIVE.read().clone()
}

/// Runs `action` on the active session's recorder. None if no draws are being watched.
pub fn with_recorder<T>(action: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    Some(action(&mut active()?.recorder.as_ref()?.lock()))
}

/// Runs a seeding that the harness makes on the renderer's behalf.
pub fn as_harness<T>(seeding: impl FnOnce() -> T) -> T {
    with_recorder(|recorder| recorder.seeder = Seeder::Harness);
    let result = seeding();
    with_recorder(|recorder| recorder.seeder = Seeder::Renderer);
    result
}

/// Seeds the default generator of the CPU and of every GPU, on the renderer's behalf.
pub fn seed_defaults(seed: u64) -> Result<()> {
    Ok(as_harness(|| ffi::seedprobe_seed_defaults(seed).check())?)
}

/// A running session. Dropping it, as a failed render does, stops it without its closing events.
pub struct Session {
    pub device: Device,
    environment: Environment,
    pub state: Arc<SessionState>,
    events: Arc<Events>,
}

impl Session {
    /// Chooses the device, turns on the plan's flags, and starts to record into `events`.
    /// No other thread may be using torch meanwhile.
    pub fn begin(plan: &Plan, events: &Arc<Events>, language: Language) -> Result<Self> {
        Self::go_on_from(None, plan, events, language)
    }

    /// The same, for a record that goes on from that of an earlier session's loading.
    pub fn go_on_from(
        loaded: Option<&Loaded>,
        plan: &Plan,
        events: &Arc<Events>,
        language: Language,
    ) -> Result<Self> {
        device::check_libtorch()?;
        let mut environment = Environment::default();
        let device = device::choose(plan.device.as_deref(), &mut environment)?;
        let recorder = || {
            let mut recorder = Recorder::new(events.clone(), language, plan);
            recorder.streams = loaded.map(|it| it.streams.renewed()).unwrap_or_default();
            recorder.into()
        };
        let state = Arc::new(SessionState {
            recorder: plan.watch.then(recorder),
            locator: plan.locate.clone().map(|it| Locator::new(it, events.clone())).transpose()?,
            flags: plan.flags.clone(),
            generators: loaded.map(|it| it.generators.clone()).unwrap_or_default(),
        });
        match &mut *ACTIVE.write() {
            Some(_) => return Err("another session has begun and not ended".into()),
            none => *none = Some(state.clone()),
        }
        let session = Self { device, environment, state, events: events.clone() };
        if plan.watch {
            tap::watch_draws(device)?;
        }
        for flag in &plan.flags {
            ffi::seedprobe_turn_on(Bytes::of(flag), plan.warn_only).check()?;
        }
        if plan.locate.is_some() {
            ffi::seedprobe_watch_ops().check()?;
        }
        Ok(session)
    }

    /// Writes the closing events, stops recording, and puts back the settings of the plan's flags.
    pub fn end(self) -> Result<()> {
        self.write_closing_events()
    }

    /// Ends the session when the process exits, and then calls `after` unless that failed. No
    /// setting is put back, since libtorch is already being torn down.
    pub fn end_at_exit(self, after: impl Fn() + Send + Sync + 'static) {
        tap::at_exit(move || {
            if self.write_closing_events().is_ok() {
                after();
            }
        });
    }

    /// Reports the clock, the settings as the renderer left them, and any generator that moved
    /// unobserved after its last draw.
    fn write_closing_events(&self) -> Result<()> {
        if let Some(clock) = with_recorder(|recorder| recorder.clock) {
            self.events.emit(Event::Clock(Clock { ended: now(), ..clock }));
        }
        self.state.locator.as_ref().map_or(Ok(()), Locator::flush)?;
        self.events.emit(Event::Environment(Environment {
            torch: Some(device::BUILT_WITH_TORCH.to_owned()),
            libtorch: tap::libtorch_dir().map(Path::to_string_lossy).unwrap_or_default().into(),
            device: device::name(self.device),
            threads: tch::get_num_threads() as u32,
            settings: tap::settings(self.device.is_cuda())?,
            ..self.environment.clone()
        }));
        Ok(self.state.generators.show_all()?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The hooks must stop holding the flags before those can be put back.
        *ACTIVE.write() = None;
        if let Err(error) = ffi::seedprobe_undo_settings().check() {
            // A later session would run under settings that its plan does not name.
            eprintln!("seedprobe-tch: cannot put libtorch's settings back: {error}");
            std::process::exit(1);
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/harness/unit/session.rs"]
mod tests;
