//! The seeds of a sweep, as `1..20` or `3,5,10..12`.

use std::collections::HashSet;
use std::str::FromStr;

use crate::probe::Seed;

const MOST: usize = 100_000;

/// Two or more, none of them twice.
#[derive(Clone, Debug)]
pub struct SeedList(pub Vec<Seed>);

impl FromStr for SeedList {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut seeds = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once("..").unwrap_or((part, part));
            let (Seed(first), Seed(last)) = (first.parse()?, last.trim_start_matches('=').parse()?);
            if first > last {
                return Err(format!("`{part}` runs backwards; write {last}..{first}"));
            }
            seeds.extend((first..=last).take(MOST + 1).map(Seed));
            if seeds.len() > MOST {
                return Err(format!("a sweep takes at most {MOST} seeds"));
            }
        }
        let mut seen = HashSet::new();
        match seeds.iter().find(|&&seed| !seen.insert(seed)) {
            Some(twice) => Err(format!("seed {twice} is given twice; `--repeats` runs one again")),
            None if seeds.len() < 2 => Err("give two seeds or more, such as 1..20".to_owned()),
            None => Ok(Self(seeds)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::probe::Seeds;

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
}
