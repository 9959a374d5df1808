//! The commands in the README and the manual that import torch in every render.

use crate::driver::manual::{assert_answers, is_slow};

#[test]
fn readme() {
    assert_answers("README.md", is_slow);
}

#[test]
fn check() {
    assert_answers("docs/check.md", is_slow);
}

#[test]
fn gate() {
    assert_answers("docs/gate.md", is_slow);
}
