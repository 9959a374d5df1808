use proptest::prelude::*;

use crate::experiment::flags::minimal_sets;
use crate::experiment::flags::trials::with_needs;
use crate::protocol::{Flag, Flags};

proptest! {
    #![proptest_config(crate::damage::seeded())]

    #[test]
    fn it_finds_what_trying_every_set_would_in_a_quarter_of_the_trials(
        remedies in prop::collection::vec(prop::collection::vec(0..8_usize, 1..4), 1..3)
    ) {
        let close = |set| with_needs(set, false);
        let remedies: Vec<Flags> =
            remedies.iter().map(|it| close(it.iter().map(|&i| Flag::all().nth(i).unwrap()).collect())).collect();
        let suffices = |set: Flags| remedies.iter().any(|&remedy| set.covers(remedy));
        let all: Flags = Flag::all().collect();
        let tried = all.iter().map(|flag| close(flag.into())).chain([all]);
        let mut trials = 0;
        let found = minimal_sets(all, tried.map(|it| (it, suffices(it))).collect(), close, |set| {
            trials += 1;
            Ok::<_, ()>(suffices(set))
        });

        let is_minimal = |&set: &Flags| {
            set.subsets().all(|part| suffices(part) == (part == set))
        };
        let mut expected: Vec<_> = all.subsets().filter(is_minimal).collect();
        expected.sort_by_key(|&set| (set.len(), set));
        prop_assert_eq!(found, Ok(expected));
        prop_assert!(trials <= 48, "{trials}");
    }
}
