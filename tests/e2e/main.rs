//! End-to-end tests: the real binaries on real libtorch.

mod bad_input;
mod commands;
mod devices;
mod failures;
mod odd_renderers;
mod real_model;
mod recorder;
mod run;
mod samples;
