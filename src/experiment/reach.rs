//! Tests whether some draws reach the frames, and finds the first that does.

use std::collections::BTreeSet;

use crate::protocol::Pick;
use crate::trace::{SourceKey, Trace};
use crate::trial::{Perturbation, Spec, Subject};

/// The renders in which the sources get other values, each after as many draws as is given for it.
/// A choice could come out the same by luck, so it is sent to each end of its range.
pub fn perturbations(base: &Spec, trace: &Trace, spared: Vec<(SourceKey, u64)>) -> Vec<Spec> {
    let sources: BTreeSet<_> = spared.iter().map(|it| it.0).collect();
    let has_choice =
        sources.iter().filter_map(|&it| trace.source(it)).any(|it| it.may_be_a_choice());
    let picks =
        if has_choice { &[Pick::EachValue(0), Pick::EachValue(100)][..] } else { &[Pick::Any] };
    let spec = |&pick| {
        let change =
            Perturbation { sources: sources.clone(), subject: Subject::Differing, pick, salt: 0 };
        Spec {
            perturbation: Some(change),
            spared: spared.clone(),
            may_fail: true,
            keeps_noise: false,
            ..base.clone()
        }
    };
    picks.iter().map(spec).collect()
}

/// The place of the first of `count` suspects that matters, where all of them together do.
/// `matters(n)` tests the first `n`. The very first is tried first, as it is most often the one.
pub fn first_that_matters<E>(
    count: usize,
    mut matters: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let (mut cleared, mut guilty) = (0, count);
    while guilty - cleared > 1 {
        let tested = if cleared == 0 { 1 } else { cleared.midpoint(guilty) };
        *(if matters(tested)? { &mut guilty } else { &mut cleared }) = tested;
    }
    Ok(cleared)
}
