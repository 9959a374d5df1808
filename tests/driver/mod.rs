//! Runs seedprobe on fixtures and reads its answers, for the suites in `e2e` and `corpus`.

#![allow(dead_code, reason = "each suite uses a part")]

pub mod answers;
pub mod compare;
pub mod flags;
pub mod gate;
pub mod manual;
pub mod programs;
pub mod run;
pub mod scene;
pub mod watching;
