//! Finds the sets of flags that suffice and have nothing to spare, without trying every set.
//!
//! It takes it that a flag never does harm: whatever holds a set that suffices does too, and nothing
//! within a set that falls short can.

use itertools::Itertools;

use crate::experiment::search::smallest_part;
use crate::protocol::{Flag, Flags};

/// The smallest sets of `flags` that suffice, as `try_out` says. The flags come with those first
/// that are best done without. `known` are sets whose outcome is in hand, and `with_needs` adds what
/// a set's flags depend on.
pub fn minimal_sets<E>(
    flags: &[Flag],
    known: Vec<(Flags, bool)>,
    with_needs: impl Fn(Flags) -> Flags,
    try_out: impl FnMut(Flags) -> Result<bool, E>,
) -> Result<Vec<Flags>, E> {
    let all = Flags::from_iter(flags.iter().copied());
    let mut search = Search { known, with_needs: &with_needs, try_out };
    search.known.push((Flags::NONE, false));
    let mut sets = Vec::from_iter(all.subsets().filter(|&set| with_needs(set) == set));
    let mut found: Vec<Flags> = Vec::new();
    // Any other answer lies in one of the largest sets that hold none of those found.
    while let Some(set) = sets.iter().copied().max_by_key(|set| set.len()) {
        if search.suffices(set)? {
            let least = search.shrink(set, flags)?;
            found.push(least);
            sets.retain(|it| !it.covers(least));
        } else {
            sets.retain(|&it| !set.covers(it));
        }
    }
    Ok(found.into_iter().sorted_by_key(|&set| (set.len(), set)).collect())
}

struct Search<'a, T> {
    known: Vec<(Flags, bool)>,
    with_needs: &'a dyn Fn(Flags) -> Flags,
    try_out: T,
}

impl<E, T: FnMut(Flags) -> Result<bool, E>> Search<'_, T> {
    /// Whether `set` suffices. It is tried only if that does not follow from the known sets.
    fn suffices(&mut self, set: Flags) -> Result<bool, E> {
        let settles = |&&(other, suffices): &&(Flags, bool)| {
            if suffices { set.covers(other) } else { other.covers(set) }
        };
        if let Some(&(_, suffices)) = self.known.iter().find(settles) {
            return Ok(suffices);
        }
        let suffices = (self.try_out)(set)?;
        self.known.push((set, suffices));
        Ok(suffices)
    }

    /// `set`, which suffices, without as many of `spare` as it can do without.
    fn shrink(&mut self, set: Flags, spare: &[Flag]) -> Result<Flags, E> {
        let with_needs = self.with_needs;
        let as_set = |flags: &[Flag]| with_needs(flags.iter().copied().collect());
        let preferred = spare.iter().rev().copied().filter(|&flag| set.has(flag)).collect_vec();
        let needed = smallest_part(&preferred, |flags| self.suffices(as_set(flags)))?;
        Ok(as_set(&needed))
    }
}
