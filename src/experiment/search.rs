//! The one search, with which `check`, `compare`, `verify` and `flags` narrow down a cause.

/// The place of the first of `count` suspects that matters, where all of them together do.
/// `matters(n)` tests the first `n`. The very first is tried first, as it is most often the one.
pub fn first_that_matters<E>(
    count: usize,
    mut matters: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let mut cleared = 0;
    let mut guilty = count;
    while guilty - cleared > 1 {
        let tested = if cleared == 0 { 1 } else { cleared.midpoint(guilty) };
        if matters(tested)? {
            guilty = tested;
        } else {
            cleared = tested;
        }
    }
    Ok(cleared)
}

/// A part of `suspects` that suffices and has nothing to spare, where all of them suffice. The
/// earlier ones are preferred.
///
/// The answer has been given to `suffices` as it is, unless it is all of the suspects. So one that
/// matters only beside another is never named alone.
pub fn smallest_part<T: Clone, E>(
    suspects: &[T],
    mut suffices: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    let mut needed = Vec::new();
    let mut rest = suspects;
    while !rest.is_empty() && (needed.is_empty() || !suffices(&needed)?) {
        let with_first = |count| suffices(&[&rest[..count], &needed].concat());
        let place = first_that_matters(rest.len(), with_first)?;
        needed.insert(0, rest[place].clone());
        rest = &rest[..place];
    }
    Ok(needed)
}
