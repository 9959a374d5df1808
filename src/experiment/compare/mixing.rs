//! Tells rounding that depends on a batch's size from items that mix, as they do in a normalisation
//! over the whole batch.

use itertools::Itertools;

use super::alignment::Part;
use super::cause::{perturbed_alone, process_for, require_sound_process};
use super::counterparts::Counterparts;
use super::renders::{Renders, Run};
use crate::facts::Pair;
use crate::trial::Subject;

/// Whether the item changes when only the other items' noise does. None if no other item changed.
pub fn test(renders: &mut Renders, pair: &Pair, draws: &Counterparts) -> Run<Option<bool>> {
    let (batch, Some(item)) = (&draws.reference, pair.item) else { return Ok(None) };
    // In a draw for the whole batch, every item gets this one's row.
    let row = |(&own, part): (&usize, &Part)| {
        let &Part::Row(draw) = part else { return None };
        let (all, alone) =
            (renders.noise.values(batch, draw)?, renders.noise.values(&draws.other, own)?);
        Some((draw, all.with_row_repeated(item.number, item.among, &alone.shape)))
    };
    let rows = draws.alignment.parts.iter().filter_map(row).collect_vec();
    let is_noise = |&draw: &usize| batch.trace.sources[batch.trace.draws[draw].source].is_noise();
    let others = draws.alignment.removed.iter().copied().filter(is_noise).collect_vec();
    if rows.is_empty() && others.is_empty() {
        return Ok(None);
    }

    let mut spec = perturbed_alone(renders, batch, &others, &rows)?.swap_remove(0);
    spec.perturbation.iter_mut().for_each(|it| it.subject = Subject::Siblings);
    let changed = renders.get_in(process_for(batch, &others), &spec)?;
    if changed.frames.len() != batch.frames.len() || changed.matches(batch) {
        return Ok(None);
    }
    let mixes = changed.differs_from(batch).iter().any(|it| pair.reference.places.contains(&it));
    if mixes {
        require_sound_process(renders, batch, &changed)?;
    }
    Ok(Some(mixes))
}
