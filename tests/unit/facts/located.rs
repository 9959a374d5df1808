use super::*;

#[test]
fn a_cause_goes_by_whole_words() {
    let causes =
        ["_index_put_impl_", "scatter_add_", "scatter_", "compute", "my::sum"].map(known_cause);
    assert_eq!(causes, [Some(ADDS_OR_WRITES), Some(ATOMIC_ADDS), Some(LAST_WRITE), None, None]);
}
