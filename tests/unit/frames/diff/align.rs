use proptest::prelude::*;

use self::Step::*;

/// A `Pair` in a form that is short to write.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Pair(usize, usize),
    Moved(usize, usize),
    Dropped(usize),
    Inserted(usize),
}

fn simplest(a: &[u32], b: &[u32]) -> Vec<Step> {
    let step = |pair: super::Pair| match (pair.a, pair.b) {
        (Some(i), Some(j)) if pair.has_moved => Moved(i, j),
        (Some(i), Some(j)) => Pair(i, j),
        (Some(i), None) => Dropped(i),
        (None, j) => Inserted(j.unwrap()),
    };
    super::simplest(a, b).into_iter().map(step).collect()
}

/// Each letter is a frame. The pairs of equal frames are left out.
fn changes(a: &str, b: &str) -> Vec<Step> {
    let [a, b] = [a, b].map(|side| side.bytes().map(u32::from).collect::<Vec<_>>());
    let mut steps = simplest(&a, &b);
    steps.retain(|step| !matches!(*step, Pair(i, j) if a[i] == b[j]));
    steps
}

#[test]
fn one_fault_is_one_change() {
    assert_eq!(changes("abcdef", "abdef"), [Dropped(2)]);
    assert_eq!(changes("abcdef", "xabcdef"), [Inserted(0)]);
    assert_eq!(changes("abcdef", "abccdef"), [Inserted(3)]);
    assert_eq!(changes("abcdef", "acdebf"), [Moved(1, 4)]);
    assert_eq!(changes("abcdef", "abbdef"), [Pair(2, 2)]);
    assert_eq!(changes("abcdefg", "acdxfg"), [Dropped(1), Pair(4, 3)]);
    assert_eq!(changes("abcde", "adcbe"), [Moved(1, 3), Moved(3, 1)]);
}

#[test]
fn frames_stay_in_place_where_shifting_them_explains_nothing() {
    assert_eq!(changes("aaaaaa", "axaaya"), [Pair(1, 1), Pair(4, 4)]);
    assert_eq!(changes("abc", "xya"), [Pair(0, 0), Pair(1, 1), Pair(2, 2)]);
    assert_eq!(changes("abc", "xy"), [Pair(0, 0), Pair(1, 1), Dropped(2)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, ..crate::damage::seeded() })]

    #[test]
    fn every_frame_is_accounted_for_and_only_equal_sides_have_no_change(
        a in "[a-d]{0,7}", b in "[a-d]{0,7}"
    ) {
        prop_assert_eq!(changes(&a, &b).is_empty(), a == b);
        let [a, b] = [a, b].map(|side| side.bytes().map(u32::from).collect::<Vec<_>>());
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for step in simplest(&a, &b) {
            if let Pair(i, _) | Moved(i, _) | Dropped(i) = step { ours.push(i) }
            if let Pair(_, j) | Moved(_, j) | Inserted(j) = step { theirs.push(j) }
        }
        ours.sort();
        theirs.sort();
        prop_assert!(ours.into_iter().eq(0..a.len()) && theirs.into_iter().eq(0..b.len()));
    }
}
