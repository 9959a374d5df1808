use proptest::prelude::*;

use super::*;
use crate::base::Seeds;

#[test]
fn both_ends_of_a_range_are_included_and_each_mistake_is_named() {
    assert_eq!("7, 1..3".parse::<SeedList>().unwrap().0, [7, 1, 2, 3].map(Seed));
    for (text, cause) in [
        ("5..1", "backwards"),
        ("1..3,2", "twice"),
        ("20", "two seeds or more"),
        ("0..18446744073709551615", "at most"),
        ("-1..3", "not `-1`"),
        ("1..", "whole number"),
    ] {
        assert!(text.parse::<SeedList>().unwrap_err().contains(cause), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::damage::seeded())]

    #[test]
    fn a_range_has_just_its_seeds(first in prop_oneof![0..9_u64, u64::MAX - 60..u64::MAX - 50], more in 1..50_u64) {
        let list: SeedList = format!("{first}..{}", first + more).parse().unwrap();
        prop_assert_eq!(list.0, Vec::from_iter((0..=more).map(|step| Seed(first + step))));
    }

    #[test]
    fn no_text_panics_or_gives_fewer_than_two_seeds(text in "[0-9.,= -]{0,12}|[0-9]{18,21}[.,]{1,2}[0-9]{18,21}|.{0,6}") {
        prop_assert!(text.parse::<SeedList>().map_or(true, |list| list.0.len() >= 2));
        prop_assert!(text.parse::<Seeds>().map_or(true, |Seeds(a, b)| a != b));
    }
}
