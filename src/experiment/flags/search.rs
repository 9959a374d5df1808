//! Finds every set of flags that suffices and has none to spare, without trying every set.
//!
//! It takes it that a flag never does harm: whatever holds a set that suffices does too, and
//! nothing within a set that falls short can.

use crate::trial::{Flag, Flags};

/// `known` are sets whose outcome is in hand. `with_needs` adds what a set's flags depend on.
pub fn minimal_sets<E>(
    all: Flags,
    mut known: Vec<(Flags, bool)>,
    with_needs: impl Fn(Flags) -> Flags,
    mut try_out: impl FnMut(Flags) -> Result<bool, E>,
) -> Result<Vec<Flags>, E> {
    let sets: Vec<_> = all.subsets().filter(|&set| with_needs(set) == set).collect();
    known.push((Flags::NONE, false));
    loop {
        let open: Vec<_> =
            sets.iter().copied().filter(|&set| follows(&known, set).is_none()).collect();
        // Either outcome settles many sets. The best trial is the one whose worse case settles most.
        let settles = |&&set: &&Flags| {
            let count = |within: &dyn Fn(&&Flags) -> bool| open.iter().filter(within).count();
            count(&|other| other.covers(set)).min(count(&|other| set.covers(**other)))
        };
        let Some(&set) = open.iter().max_by_key(settles) else { break };
        known.push((set, try_out(set)?));
    }
    let enough = || known.iter().filter(|it| it.1).map(|it| it.0);
    let has_spare = |set: Flags| enough().any(|other| other != set && set.covers(other));
    let mut minimal: Vec<_> = enough().filter(|&set| !has_spare(set)).collect();
    minimal.sort_by_key(|&set| (set.len(), set));
    minimal.dedup();
    Ok(minimal)
}

fn follows(known: &[(Flags, bool)], set: Flags) -> Option<bool> {
    let settles = |&&(other, suffices): &&(Flags, bool)| {
        if suffices { set.covers(other) } else { other.covers(set) }
    };
    known.iter().find(settles).map(|it| it.1)
}

/// Filling new memory is a part of deterministic algorithms, and does nothing without them.
pub fn with_needs(mut set: Flags, wants_workspace: bool) -> Flags {
    if set.has(Flag::FillUninitializedMemory) {
        set = set.with(Flag::DeterministicAlgorithms);
    }
    if set.has(Flag::DeterministicAlgorithms) && wants_workspace {
        set = set.with(Flag::CublasWorkspace);
    }
    set
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::damage::seeded())]

        #[test]
        fn it_finds_what_trying_every_set_would_in_a_quarter_of_the_trials(
            remedies in prop::collection::vec(prop::collection::vec(0..8_usize, 1..4), 1..3)
        ) {
            let close = |set| with_needs(set, false);
            let remedies: Vec<Flags> =
                remedies.iter().map(|it| close(it.iter().map(|&i| Flag::ALL[i]).collect())).collect();
            let suffices = |set: Flags| remedies.iter().any(|&remedy| set.covers(remedy));
            let all: Flags = Flag::ALL.into_iter().collect();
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
}
