use super::*;

#[test]
fn the_op_is_found_in_an_error_a_warning_and_a_panic() {
    let mut found = DeterminismErrors::default();
    for lead in [
        "RuntimeError: put_",
        "a.py:3: UserWarning: median CUDA with indices output",
        "called `Result::unwrap()` on an `Err` value: Torch(\"kthvalue CUDA",
    ] {
        found.add(&format!("{lead}{NO_KERNEL}, but you set"));
    }
    let names = ["kthvalue CUDA", "median CUDA with indices output", "put_"];
    assert_eq!(Vec::from_iter(found.no_kernel), names);
}
