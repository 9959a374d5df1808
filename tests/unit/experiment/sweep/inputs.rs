use std::fs;

use super::*;

#[test]
fn edited_code_is_an_error_for_every_trial_that_ends_after_the_edit() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("train.py");
    fs::write(&script, "a").unwrap();
    let (settings, variants, files) = Default::default();
    let mut inputs = Inputs { settings, variants, files };
    inputs.add(&script, true);
    fs::write(&script, "a").unwrap();
    assert_eq!(inputs.forget_outputs(), Ok(false));
    fs::write(&script, "ab").unwrap();
    for _trial in 0..2 {
        assert!(inputs.forget_outputs().unwrap_err().ends_with("train.py"));
    }
}
