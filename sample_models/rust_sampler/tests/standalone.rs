//! This file also makes a plain `cargo test` build the binary, which the end-to-end tests probe.

use std::process::Command;

#[test]
fn started_by_hand_it_finds_libtorch_and_says_how_to_probe_it() {
    let mut sampler = Command::new(env!("CARGO_BIN_EXE_rust-sampler"));
    let output = sampler.env_remove("LD_LIBRARY_PATH").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("seedprobe check --harness"));
}
