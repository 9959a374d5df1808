use super::*;

/// `tests/agent/test_flags.py` runs the lines of that file in torch.
#[test]
fn the_lines_for_every_flag_are_those_that_are_run_in_torch() {
    let lines = Flags::from_iter(Flag::all()).python(Release(2, 15), false);
    assert_eq!(lines, Vec::from_iter(include_str!("../../agent/flag_lines.txt").lines()));
}

#[test]
fn an_old_torch_is_given_no_switch_that_it_lacks() {
    let old = Environment { torch: Some("2.1.2+cu121".to_owned()), ..Environment::default() };
    let flags = [Flag::DeterministicAlgorithms, Flag::MathAttention, Flag::Tf32Off];
    let lines = Flags::from_iter(flags).python(Release::of(&old).unwrap(), true).join("\n");
    assert!(lines.starts_with("torch.use_deterministic_algorithms(True, warn_only=True)"));
    for switch in ["fill_uninitialized", "cudnn_sdp", "fp32_precision"] {
        assert!(!lines.contains(switch), "{lines}");
    }
}
