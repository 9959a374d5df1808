//! Takes the place of `native` on other processors than x86-64, where no native
//! program is tapped.

use nix::libc::{self, pid_t};
use serde_json::Value;

use super::tracer::{Drawer, Resume};
use crate::protocol::Plan;

pub struct NativeTaps;

impl NativeTaps {
    pub fn new(_: Plan) -> Self {
        Self
    }

    pub fn began_program(&mut self, _: pid_t, _: bool) {}

    pub fn began_task(&mut self, _: pid_t) {}

    pub fn ended_task(&mut self, _: pid_t) {}

    pub fn stopped(&mut self, _: pid_t, signal: libc::c_int) -> Resume {
        Resume::Run(signal)
    }

    pub fn take_events(&mut self, _: pid_t) -> Option<(Drawer, Vec<Value>)> {
        None
    }
}
