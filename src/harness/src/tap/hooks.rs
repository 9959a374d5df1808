//! Connects the shim's callbacks to the process's one recorder.

use std::sync::OnceLock;

use parking_lot::Mutex;
use tch::Device;

use super::{ffi, gpu_index};
use crate::protocol::{Pick, digest};
use crate::recorder::{Recorder, Snapshot};

static RECORDER: OnceLock<Mutex<Recorder>> = OnceLock::new();

/// Starts watching. It replaces the default generator, so it must precede every other use of torch
/// that could hold one.
pub fn install(recorder: Recorder, device: Device) -> Result<(), String> {
    let (may_redraw, wants_noise) = (recorder.intervenes(), recorder.describes);
    let hooks = ffi::Hooks { seen, seeded, drew, swapped, may_redraw, wants_noise };
    RECORDER.set(Mutex::new(recorder)).map_err(|_| "the tap is already installed")?;
    // SAFETY: this is the first installation, and the hooks are functions that live forever.
    unsafe { ffi::seedprobe_install(hooks) }.check()?;
    for device in [Device::Cpu, device] {
        ffi::seedprobe_show_default(gpu_index(device)?).check()?;
    }
    Ok(())
}

/// Looks at every generator once more, to catch one that moved unobserved after its last draw.
pub fn finish() -> Result<(), String> {
    match RECORDER.get() {
        Some(_) => ffi::seedprobe_show_all().check(),
        None => Ok(()),
    }
}

/// If `action` cannot be registered, it is not run.
pub fn at_exit(action: extern "C" fn()) {
    // SAFETY: the function lives as long as the process. It is registered after the tap's and
    // libtorch's generators are made, so it runs before they are destroyed.
    unsafe { nix::libc::atexit(action) };
}

/// Does nothing in an unwatched trial.
pub fn with_recorder<T>(action: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    RECORDER.get().map(|recorder| action(&mut recorder.lock()))
}

fn snapshot(state: &ffi::State) -> Snapshot {
    // SAFETY: the shim holds the bytes until the hook that received `state` returns.
    let engine = unsafe { state.engine.slice() };
    Snapshot {
        slot: state.slot,
        kind: state.kind,
        device: usize::try_from(state.gpu).map_or(Device::Cpu, Device::Cuda),
        seed: state.seed,
        state: digest(&[engine]),
        fresh: state.fresh,
    }
}

extern "C" fn seen(state: &ffi::State) {
    with_recorder(|recorder| recorder.seen(&snapshot(state)));
}

extern "C" fn seeded(before: &ffi::State, after: &ffi::State) {
    with_recorder(|recorder| recorder.seeded(&snapshot(before), &snapshot(after)));
}

extern "C" fn drew(
    before: &ffi::State,
    after: &ffi::State,
    op: ffi::Bytes,
    values: u64,
    noise: ffi::Bytes,
) -> ffi::Redraw {
    // SAFETY: the name belongs to the op's schema, and the shim holds the values during this call.
    let (op, noise) = unsafe { (op.text(), noise.slice()) };
    let op = op.trim_start_matches("aten::");
    let wanted =
        with_recorder(|it| it.drew(&snapshot(before), &snapshot(after), op, values, noise));
    let (seed, pick, percentile) = match wanted.flatten() {
        None => (0, ffi::Pick::Real, 0),
        Some((seed, Pick::Any)) => (seed, ffi::Pick::Any, 0),
        Some((seed, Pick::EachValue(percentile))) => (seed, ffi::Pick::EachValue, percentile),
        Some((seed, Pick::WholeDraw(percentile))) => (seed, ffi::Pick::WholeDraw, percentile),
    };
    ffi::Redraw { seed, pick, percentile }
}

extern "C" fn swapped(slot: u64, other_slot: u64) {
    with_recorder(|recorder| recorder.swapped(slot, other_slot));
}
