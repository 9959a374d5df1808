//! CUDA's default generator is followed by its states alone, so these need no GPU.

use serde_json::Value;

use super::*;
use crate::protocol::EVENTS_FILE;

fn default_on(device: Device, seed: u64, offset: u64) -> GeneratorState {
    GeneratorState {
        slot: u64::from(device.is_cuda()),
        kind: GeneratorKind::Default,
        device,
        seed,
        state: Id(seed << 32 | offset),
        fresh: offset == 0,
    }
}

fn gpu(seed: u64, offset: u64) -> GeneratorState {
    default_on(Device::Cuda(0), seed, offset)
}

fn manual_seed(recorder: &mut Recorder, from: u64, to: u64) {
    recorder.seeded(&default_on(Device::Cpu, from, 0), &default_on(Device::Cpu, to, 0));
}

/// The GPU's events after it was first seen with seed 99.
fn gpu_events(act: impl FnOnce(&mut Recorder)) -> Vec<Value> {
    let dir = tempfile::tempdir().unwrap();
    let events = Events::beside(&dir.path().join("plan.json")).unwrap();
    let mut recorder = Recorder::new(events, Language::TorchScript, &Plan::default());
    recorder.seen(&gpu(99, 0));
    act(&mut recorder);
    let text = std::fs::read_to_string(dir.path().join(EVENTS_FILE)).unwrap();
    let lines = text.lines().filter(|line| line.contains("cuda:0") || line.contains("gap"));
    lines.skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn gpu_default_is_credited_to_each_global_seeding_even_with_an_equal_seed() {
    let events = gpu_events(|recorder| {
        recorder.seeder = Seeder::Harness;
        manual_seed(recorder, 98, 42);
        recorder.seeder = Seeder::Renderer;
        recorder.seen(&gpu(42, 0));
        manual_seed(recorder, 42, 42);
        recorder.record_draw(&gpu(42, 0), &gpu(42, 4), "normal_", 64, &[]);
        recorder.record_draw(&gpu(42, 4), &gpu(42, 8), "normal_", 64, &[]);
    });
    assert_eq!(events.len(), 4);
    assert_eq!(events[0]["by"], "harness");
    assert_eq!(events[1]["by"], "renderer");
    assert!(events[1]["chain"].is_string());
    assert_eq!(events[2]["stream"], events[1]["id"]);
    assert_eq!(events[3]["stream"], events[1]["id"]);
}

#[test]
fn gpu_default_seeded_alone_begins_a_stream_with_no_line() {
    let events = gpu_events(|recorder| {
        manual_seed(recorder, 98, 1234);
        recorder.record_draw(&gpu(7, 0), &gpu(7, 4), "normal_", 64, &[]);
    });
    assert_eq!(events[0]["seed"], 7);
    assert!(events[0]["chain"].is_null());
    assert_eq!(events[1]["stream"], events[0]["id"]);
}

#[test]
fn a_generator_lent_to_the_gpu_default_keeps_its_own_stream_after_an_equal_global_seeding() {
    let own = GeneratorState { slot: 2, kind: GeneratorKind::Explicit, ..gpu(42, 0) };
    let events = gpu_events(|recorder| {
        recorder.seeded(&own, &own);
        manual_seed(recorder, 98, 42);
        recorder.seen(&own);
        recorder.seen(&gpu(42, 0));
        recorder.swapped(2, 1);
        recorder.record_draw(&gpu(42, 0), &gpu(42, 4), "normal_", 64, &[]);
    });
    assert_eq!(events.len(), 3);
    assert_eq!(events[2]["stream"], events[0]["id"]);
}

#[test]
fn generator_that_advanced_without_a_draw_is_a_gap() {
    let events = gpu_events(|recorder| recorder.seen(&gpu(99, 8)));
    assert_eq!(events.len(), 1);
    assert_eq!(events[0]["event"], "gap");
}
