//! The functions that the shim calls, as `cpp/shim.h` declares them. Each reports to the active
//! session, and does nothing if there is none.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tch::{Device, Tensor};

use super::Value;
use super::ffi::{self, Bytes, GeneratorKind, State};
use crate::locator::{Locator, NODE, Operand};
use crate::protocol::{Pick, digest};
use crate::recorder::GeneratorState;
use crate::replacements::{Choice, Redraw};
use crate::session::{active, with_recorder};

/// The generators whose state a session has read, by whether each is a GPU's default one and by its
/// slot. They are kept alive, because a slot is an address, and a freed one is reused at once.
#[derive(Default)]
pub struct SeenGenerators(Mutex<BTreeMap<(bool, u64), Arc<Value>>>);

impl Clone for SeenGenerators {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

impl SeenGenerators {
    pub fn get(&self, slot: u64) -> Option<Arc<Value>> {
        let all = self.0.lock();
        [false, true].iter().find_map(|&is_gpu_default| all.get(&(is_gpu_default, slot))).cloned()
    }

    /// Shows the recorder the present state of each generator.
    pub fn show_all(&self) -> Result<(), String> {
        self.show(false)
    }

    fn show(&self, only_gpu_defaults: bool) -> Result<(), String> {
        // Showing a generator waits for its mutex, whose holder may be waiting for this lock.
        let chosen: Vec<_> =
            self.0.lock().range((only_gpu_defaults, 0)..).map(|it| it.1.clone()).collect();
        chosen.iter().try_for_each(|it| ffi::seedprobe_generator_show(it).check())
    }
}

fn with_locator<T>(action: impl FnOnce(&Locator) -> T) -> Option<T> {
    active()?.locator.as_ref().map(action)
}

fn snapshot(state: &State) -> GeneratorState {
    GeneratorState {
        slot: state.slot,
        kind: state.kind,
        device: usize::try_from(state.gpu).map_or(Device::Cpu, Device::Cuda),
        seed: state.seed,
        state: digest(&[&state.engine]),
        fresh: state.fresh,
    }
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_watching() -> ffi::Watching {
    let watching = with_recorder(|recorder| ffi::Watching {
        draws: true,
        wants_noise: recorder.hashes_noise,
        exchanges_noise: recorder.noise_files.are_used(),
    });
    watching.unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_read(state: &State, generator: Value) {
    if let Some(session) = active() {
        let is_gpu_default = state.kind == GeneratorKind::Default && state.gpu >= 0;
        session.generators.0.lock().insert((is_gpu_default, state.slot), generator.into());
    }
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_show(state: &State) {
    with_recorder(|recorder| recorder.seen(&snapshot(state)));
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_before_global_seeding() -> bool {
    active().is_none_or(|session| session.generators.show(true).is_ok())
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_seeding(before: &State, after: &State) {
    with_recorder(|recorder| recorder.seeded(&snapshot(before), &snapshot(after)));
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_may_redraw(before: &State) -> bool {
    with_recorder(|recorder| recorder.may_redraw(before.slot, before.kind)) == Some(true)
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_draw(
    before: &State,
    after: &State,
    op: Bytes,
    values: u64,
    noise: Bytes,
) -> ffi::Redraw {
    let (before, after, op) = (snapshot(before), snapshot(after), op.text());
    let op = op.trim_start_matches("aten::");
    let redraw = with_recorder(|it| it.record_draw(&before, &after, op, values, &noise)).flatten();
    with_locator(|locator| {
        locator.drew(&redraw.map_or(before.state.to_string(), |it| it.seed.to_string()));
    });
    let Some(Redraw { seed, choice }) = redraw else {
        return ffi::Redraw { seed: 0, redraws: 0, pick: ffi::PickCode::Real, percentile: 0 };
    };
    let (pick, percentile, redraws) = match choice {
        Choice::Pick(Pick::Any) => (ffi::PickCode::Any, 0, 0),
        Choice::Pick(Pick::EachValue(percentile)) => (ffi::PickCode::EachValue, percentile, 0),
        Choice::Pick(Pick::WholeDraw(percentile)) => (ffi::PickCode::WholeDraw, percentile, 0),
        Choice::Rarest { redraws, is_for_highest } => {
            (ffi::PickCode::Rarest, if is_for_highest { 100 } else { 0 }, redraws)
        }
    };
    ffi::Redraw { seed, redraws, pick, percentile }
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_result(result: *mut torch_sys::C_tensor) {
    // SAFETY: the shim hands over a new tensor, or null.
    let mut result = (!result.is_null()).then(|| unsafe { Tensor::from_ptr(result) });
    with_recorder(|recorder| recorder.exchange(result.as_mut()));
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_swap(slot: u64, other_slot: u64) {
    with_recorder(|recorder| recorder.swapped(slot, other_slot));
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_holds_flag(flag: Bytes) -> bool {
    let flag = flag.text();
    let is_held = active().is_some_and(|session| session.flags.contains(&flag));
    if is_held {
        with_recorder(|recorder| recorder.reset(&flag));
    }
    is_held
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_op(name: Bytes, sequence: i64) -> bool {
    with_locator(|it| it.began(name.text().trim_start_matches("aten::"), sequence)) == Some(true)
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_operand(
    is_output: bool,
    argument: Bytes,
    tensor: *mut torch_sys::C_tensor,
    values: Bytes,
) {
    // SAFETY: the shim hands over a new tensor, or null.
    let tensor = (!tensor.is_null()).then(|| unsafe { Tensor::from_ptr(tensor) });
    let operand = Operand { bytes: &values, tensor };
    with_locator(
        |it| if is_output { it.output(operand) } else { it.input(&argument.text(), &operand) },
    );
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_op_end() {
    with_locator(Locator::ended);
}

#[unsafe(no_mangle)]
extern "C" fn seedprobe_on_node(name: Bytes, sequence: i64) {
    NODE.set((!name.is_empty()).then(|| (name.text(), sequence)));
}
