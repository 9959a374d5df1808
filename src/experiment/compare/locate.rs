//! `compare --locate`: the first op at which two sides with equal noise differ.

use std::collections::HashSet;
use std::rc::Rc;

use super::renders::{Process, Renders};
use crate::base::Result;
use crate::facts::FirstOp;
use crate::protocol::{Id, Match};
use crate::trial::{Ops, Spec, Trial};

pub fn first_op(
    renders: &mut Renders,
    reference: &Trial,
    other: &Trial,
    unseeded: &HashSet<Id>,
) -> Result<FirstOp> {
    // An unseeded draw that reaches no frame would still be the first op to differ.
    let render = |renders: &mut Renders, trial: &Trial, ops: Ops| -> Result<Rc<Trial>> {
        let mut spec =
            Spec { ops: Some(ops), may_fail: true, keeps_noise: false, ..trial.spec.clone() };
        spec.pins
            .draws
            .extend(unseeded.iter().filter(|&&it| it != Id::HASH_SEED).map(|&it| (it, None)));
        // The ops of a loading count too, so each record needs one.
        renders.get_in(Process::New, &spec)
    };
    let (theirs, ours) =
        (render(renders, reference, Ops::Record)?, render(renders, other, Ops::Record)?);
    if theirs.frames.is_empty() || ours.frames.is_empty() {
        return Ok(FirstOp::NotFound);
    } else if theirs.matches(&ours) {
        return Ok(FirstOp::Vanished);
    }
    let Some(divergence) = renders.source.divergence(ours.number, theirs.number)? else {
        return Ok(FirstOp::NotFound);
    };

    let capture = Ops::Capture(divergence.suspect.clone());
    let trial = render(renders, other, capture.clone())?;
    let Some(op) = &trial.trace.op else { return Ok(FirstOp::NotFound) };
    let size = match divergence.suspect.by {
        // A draw that is lent its values has other inputs, and is not where the arithmetic parts.
        Match::Index(_)
            if trial
                .trace
                .sources
                .iter()
                .any(|it| [&*it.op, trial.trace.api_of(it)].contains(&&*op.name)) =>
        {
            return Ok(FirstOp::NotFound);
        }
        Match::Index(_) => None,
        Match::Inputs(_) => {
            let twin = render(renders, reference, capture)?;
            renders.source.op_difference(twin.number, trial.number)
        }
    };
    Ok(FirstOp::Found { trial, divergence, size })
}
