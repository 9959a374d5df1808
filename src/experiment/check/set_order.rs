//! Makes sure that the repeats did not share the order of a set by luck.

use super::renders::Renders;
use crate::experiment::{Evidence, Step};
use crate::trace::{Id, Origin, SetOrder, SourceKey};
use crate::trial::{Perturbation, Pick, Spec, Subject, Trial};

/// Each hash seed leaves a set of two in the same order half of the time.
pub const TRIES: u32 = 12;

/// Renders with other hash seeds until each set that the renderer goes through has had another
/// order. A trial whose frames then differ is one more repeat, as any run could have been that one.
pub fn vary<'e>(evidence: &'e Evidence, plain: &mut Renders<'e>) -> Step<()> {
    if !plain.unsteady.is_empty() || !plain.origins.is(Id::HASH_SEED, Origin::Unseeded) {
        return Ok(());
    }
    let first = plain.first();
    let has_another_order = |trial: &Trial, set: &SetOrder| {
        let mut orders = trial.trace.set_orders.iter();
        !orders.any(|it| it == set)
    };
    let mut unvaried = first.trace.set_orders.clone();
    unvaried.retain(|set| !plain.repeats.iter().any(|trial| has_another_order(trial, set)));
    for salt in (0..TRIES).take_while(|_| !first.is_blank()) {
        if unvaried.is_empty() {
            break;
        }
        let sources = [SourceKey { stream: Id::HASH_SEED, chain: Id::HASH_SEED }].into();
        let change = Perturbation { sources, subject: Subject::Loose, pick: Pick::Any, salt };
        let trial = evidence.trial(Spec { perturbation: Some(change), ..first.spec.clone() })?;
        plain.unsteady = first.differs_from(trial);
        if !plain.unsteady.is_empty() {
            plain.repeats.push(trial);
            break;
        }
        unvaried.retain(|set| !has_another_order(trial, set));
    }
    Ok(())
}
