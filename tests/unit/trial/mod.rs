//! The tests of what `trial` exports, and a short way for other tests to make a trial.

mod metrics;

use super::*;

#[test]
fn a_seal_is_renewed_after_a_removal_unless_a_file_was_edited_meanwhile() {
    for is_edited in [false, true] {
        let parent = tempfile::tempdir().unwrap();
        let dir = RunDir::create(Some(&parent.path().join("run"))).unwrap();
        [dir.report(), dir.evidence()].iter().for_each(|file| std::fs::write(file, "{}").unwrap());
        retention::seal(dir.path()).unwrap();
        dir.remove_under_seal(|| {
            std::fs::remove_file(dir.evidence()).unwrap();
            is_edited.then(|| std::fs::write(dir.report(), "{} mine").unwrap());
        });
        assert_eq!(retention::is_intact(dir.path()), Some(!is_edited));
    }
}

impl Trial {
    pub fn new(
        number: usize,
        spec: Spec,
        trace: Trace,
        frames: Vec<Fingerprint>,
        seconds: f64,
    ) -> Self {
        Self { number, spec, frames, seconds, ..Self::default() }.with_trace(trace)
    }
}
