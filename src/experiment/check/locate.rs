//! `--locate`: the first op that gives unequal outputs for equal inputs.
//!
//! Two renders record every op as digests. Those that follow look only for the op at which the two
//! parted, and keep its lines and its values.

use super::lab::Lab;
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{Located, Note, Untested};
use crate::protocol::Match;
use crate::trace::{Divergence, Trace};
use crate::trial::{Ops, Spec, Trial};

/// How often each step is tried, since a race can miss a few renders.
const MOST_RENDERS: u32 = 6;

/// Looks for the op to blame, if the frames do not repeat though the draws do.
pub fn test(lab: &mut Lab) -> Step<()> {
    let has_torch =
        lab.survey.trace.environment.as_ref().is_some_and(|found| found.torch.is_some());
    match lab.facts().repeats.racing {
        Some(racing) if has_torch => lab.note(Note::Located(first_op(lab.evidence, racing)?)),
        Some(_) => lab.note(Note::Untested(Untested::OpWithoutTorch)),
        None => {}
    }
    Ok(())
}

fn first_op<'e>(evidence: &'e Evidence, reference: &Trial) -> Step<Located<'e>> {
    let render = |ops, repeat| {
        let spec = reference.spec.repeated(repeat);
        evidence.trial(Spec { ops: Some(ops), may_fail: true, ..spec })
    };
    let first = render(Ops::Record, 0)?;
    for repeat in 0..MOST_RENDERS {
        let other = render(Ops::Record, repeat)?;
        if other.frames.is_empty() {
            return Ok(Located::Failed { render: other.number });
        }
        // Ops may differ to no effect, as when they time a step or compute a metric.
        if first.matches(other) {
            continue;
        }
        let Some(divergence) = evidence.divergence(first, other)? else {
            return Ok(Located::AfterTheOps);
        };
        let capture = |repeat| render(Ops::Capture(divergence.suspect.clone()), repeat);
        return measure_op(evidence, divergence, capture);
    }
    Ok(Located::Vanished { renders: MOST_RENDERS })
}

/// Captures the op that diverged in further renders, until two of them differ in its output.
fn measure_op<'e>(
    evidence: &'e Evidence,
    divergence: &'e Divergence,
    capture: impl Fn(u32) -> Step<&'e Trial>,
) -> Step<Located<'e>> {
    let mut earlier: Option<&Trial> = None;
    let mut size = None;
    for repeat in 0..MOST_RENDERS {
        let trial = capture(repeat)?;
        if trial.trace.op.is_none() {
            continue;
        }
        if let Some(earlier) = earlier {
            size = evidence.op_difference(earlier, trial)?;
        }
        earlier.get_or_insert(trial);
        if size.is_some() || matches!(divergence.suspect.by, Match::Index(_)) {
            break;
        }
    }
    match earlier.map(|trial| &trial.trace) {
        Some(trace @ Trace { op: Some(op), .. }) => Ok(Located::Op { trace, op, divergence, size }),
        _ => Ok(Located::NotMetAgain),
    }
}
