//! Very many draws. `make bench-scale` has their time.

use crate::run::{Run, fixture};

#[test]
fn a_million_draws_are_all_counted() {
    let run = Run::on_cpu(&["trace", "--json", &fixture("many-draws"), "--arg", "steps=1000000"]);
    assert_eq!(run.json()["complete"], true);
    assert_eq!(run.json()["streams"][0]["draws"], 1_000_000);
}
