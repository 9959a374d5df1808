//! The corpus: renderers with known answers that are too slow for every change, most of them because
//! each render loads torch. `make test-corpus` runs it.

mod compare;
mod conda;
#[path = "../driver/mod.rs"]
mod driver;

mod flags;
mod gate;
mod loading;
mod locate;
mod manual;
#[path = "../e2e/python/numpy.rs"]
mod numpy;
mod odd_renderers;
mod pipelines;
mod real_model;
mod samples;
mod size;
mod sweep;
mod torch;
mod variants;
mod warm;
mod weights;

use driver::{answers, programs, run, scene, watching};
