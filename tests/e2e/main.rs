//! End-to-end tests: the real binaries on real libtorch.

mod bad_frames;
mod bad_input;
mod commands;
mod devices;
mod diff;
mod failures;
mod flags;
mod gate;
mod hash;
mod locate;
mod manual;
mod odd_renderers;
mod python;
mod real_model;
mod recorder;
mod reports;
mod robust;
mod run;
mod samples;
mod scene;
mod sweep;
