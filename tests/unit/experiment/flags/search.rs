use proptest::prelude::*;

use crate::experiment::flags::minimal_sets;
use crate::experiment::flags::trials::with_needs;
use crate::protocol::{Flag, Flags};

proptest! {
    #![proptest_config(crate::damage::seeded())]

    #[test]
    fn it_finds_what_trying_all_16384_sets_would_in_a_few_dozen_trials(
        remedies in prop::collection::vec(prop::collection::vec(0..14_usize, 1..4), 1..3)
    ) {
        let flags = Vec::from_iter(Flag::all());
        let close = |set| with_needs(set, false);
        let remedies: Vec<Flags> =
            remedies.iter().map(|it| close(it.iter().map(|&i| flags[i]).collect())).collect();
        let mut trials = 0;
        let last_first = Vec::from_iter(flags.iter().rev().copied());
        let found = minimal_sets(&last_first, Vec::new(), close, |set| {
            trials += 1;
            Ok::<_, ()>(remedies.iter().any(|&remedy| set.covers(remedy)))
        });

        let is_minimal = |&set: &Flags| remedies.iter().all(|&it| it == set || !set.covers(it));
        let mut expected: Vec<_> = remedies.iter().copied().filter(is_minimal).collect();
        expected.sort_by_key(|&set| (set.len(), set));
        expected.dedup();
        prop_assert_eq!(found, Ok(expected));
        prop_assert!(trials <= 48, "{trials}");
    }
}
