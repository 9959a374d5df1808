//! What a process knows once its renderer has loaded, and from which each later trial goes on.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crate::error::Result;
use crate::recorder::Streams;
use crate::session::{Session, SessionState};
use crate::tap::{SeenGenerators, Value, ffi};

/// The state of a session between the loading and the first call.
pub struct Loaded {
    pub streams: Streams,
    pub generators: SeenGenerators,
    /// Each generator that is not left to the system's entropy, and its state.
    states: Vec<(Arc<Value>, Value)>,
    /// The generators that nothing seeds and that the first trial met, each with its seed. They are
    /// always set back, since an unwatched trial sees none.
    first_met: Option<Vec<(Arc<Value>, u64)>>,
}

impl Loaded {
    pub fn of(session: &Session) -> Result<Self> {
        let SessionState { recorder, generators, .. } = &*session.state;
        generators.show_all()?;
        let streams = recorder.as_ref().map(|it| it.lock().streams.clone()).unwrap_or_default();
        let mut states = Vec::new();
        for generator in streams.steady_slots().filter_map(|slot| generators.get(slot)) {
            let state = Value::made_by(|it| ffi::seedprobe_generator_state(&generator, it))?;
            states.push((generator, state));
        }
        Ok(Self { streams, generators: generators.clone(), states, first_met: None })
    }

    /// Makes every generator what it would be after loading in a new process: the seeded ones go back
    /// to that state, and the unseeded ones get new entropy. `latest` is a session that has ended.
    pub fn reset_generators(&mut self, latest: &SessionState) -> Result<()> {
        let met = latest.recorder.iter().flat_map(|it| it.lock().never_seeded.clone());
        let met: Vec<_> =
            met.filter_map(|(slot, seed)| Some((latest.generators.get(slot)?, seed))).collect();
        let first_met = self.first_met.get_or_insert_with(|| met.clone());
        for (generator, seed) in met.iter().chain(&*first_met) {
            ffi::seedprobe_generator_seed(generator, *seed).check()?;
        }
        let entropy = || RandomState::new().hash_one(());
        ffi::seedprobe_seed_defaults(self.streams.global_seed().unwrap_or_else(entropy)).check()?;
        for (generator, state) in &self.states {
            ffi::seedprobe_generator_restore(generator, state).check()?;
        }
        Ok(())
    }
}
