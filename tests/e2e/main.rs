//! End-to-end tests: the real binaries on real libtorch, Python, ffmpeg, Slurm and Chromium.
//!
//! Each real part and each finding has a test here. A test of anything else uses a renderer that does
//! not load torch, or else belongs in `tests/corpus`.

#[path = "../driver/mod.rs"]
mod driver;

mod advice;
mod animations;
mod bad_frames;
mod bad_input;
mod commands;
mod compare;
mod devices;
mod diff;
mod failures;
mod file_names;
mod flags;
mod gate;
mod harm;
mod hash;
mod init;
mod launchers;
mod ledger;
mod locate;
mod long;
mod manual;
mod native;
mod ordinary_files;
mod python;
mod recorder;
mod reports;
mod robust;
mod rust;
mod secrets;
mod servers;
mod side_files;
mod sound;
mod stored;
mod sweep;
mod warm;

use driver::{answers, programs, run, scene, watching};
