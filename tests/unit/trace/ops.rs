use super::*;
use crate::protocol::Match;

fn compare(ours: &[[u64; 3]], theirs: &[[u64; 3]]) -> Option<(u64, u64, Match)> {
    let file = |records: &[[u64; 3]]| {
        let whole = records.as_flattened().iter().flat_map(|word| word.to_le_bytes());
        io::Cursor::new(Vec::from_iter(whole.chain([7; 5])))
    };
    let answers = [1, 2, 100].map(|chunk| first(file(ours), file(theirs), chunk).unwrap());
    assert!(answers.iter().all(|it| *it == answers[0]), "{answers:?}");
    answers[0]
}

#[test]
fn the_first_op_with_equal_inputs_and_unequal_outputs_is_blamed() {
    let ours = [[1, 1, 1], [2, 2, 2], [3, 3, 3]];
    assert_eq!(compare(&ours, &[[1, 1, 1], [2, 2, 9], [3, 3, 8]]), Some((1, 2, Match::Inputs(2))));
    assert_eq!(compare(&ours, &ours[..2]), None);
}

#[test]
fn ops_that_only_one_run_has_hide_nothing() {
    let short = [[1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4]];
    let long = [[1, 1, 1], [7, 7, 7], [8, 8, 8], [2, 2, 2], [3, 3, 9], [4, 4, 5]];
    assert_eq!(compare(&short, &long), Some((2, 3, Match::Inputs(3))));
    assert_eq!(compare(&long, &short), Some((4, 3, Match::Inputs(3))));
}

#[test]
fn values_from_outside_are_met_where_they_enter() {
    let found = compare(&[[1, 1, 1], [2, 2, 2], [3, 3, 3]], &[[1, 1, 1], [2, 5, 6], [3, 7, 8]]);
    assert_eq!(found, Some((1, 2, Match::Index(1))));
}
