//! The finding for frames that differ though their noise does not.

use super::{CompareCode, side_names};
use crate::base::figure;
use crate::facts::{Arithmetic, Cause, Contrast, FirstOp, Pair, Rest};
use crate::judge::{Finding, Level, at_op};
use crate::protocol::Match;

pub fn finding(pair: &Pair, cause: &Cause, level: Level) -> Option<Finding<CompareCode>> {
    let Rest::Arithmetic(rest) = &cause.rest else { return None };
    let Arithmetic { contrast, mixes, op } = &**rest;
    let [reference, other] = side_names(pair);
    let premise = if cause.with_loan.is_some() {
        format!("with the noise of {reference}")
    } else {
        "with equal noise".to_owned()
    };
    let proof = format!("{premise}, {other} {}", size_of(contrast));
    let tolerate = "`--tolerance` accepts a small difference";
    // Beside other noise, rounding is not what there is to mend.
    let level = if cause.culprit.is_some() && contrast.is_rounding() { Level::Note } else { level };
    let finding = match mixes {
        _ if pair.item.is_none() || cause.culprit.is_some() => {
            let finding = Finding::new(CompareCode::OtherArithmetic, level, "the same noise gives other values").proof(&proof);
            if pair.item.is_some() { finding } else { located(finding, op.as_ref(), &proof) }
        }
        Some(true) => Finding::new(CompareCode::BatchDependent, level, "the items of a batch mix")
            .proof(format!("{proof}; in the batch, it changes when only the other items' noise does"))
            .help("look for a mean, a norm, a maximum or attention over the batch's axis, and for a batch norm in training mode"),
        Some(false) => {
            let (message, help) = if contrast.is_of_content() {
                ("the batch's size changes the arithmetic", "look for a setting or an input that depends on the size or the item's place")
            } else {
                ("the batch's size changes the rounding", tolerate)
            };
            Finding::new(CompareCode::BatchDependent, level, message)
                .proof(format!("{proof}; the other items' noise does not reach it"))
                .help(help)
        }
        None => Finding::new(CompareCode::BatchDependent, level, "the batch changes the arithmetic")
            .proof(format!("{proof}; whether the items mix was not tested"))
            .help(tolerate),
    };
    let help = finding.help.clone().filter(|_| level == Level::Error || op.is_some());
    Some(Finding { help, ..finding }.frames(contrast.changed.clone()))
}

fn size_of(contrast: &Contrast) -> String {
    match contrast.worst {
        _ if contrast.changed != contrast.measured => "has another shape or type".to_owned(),
        Some(worst) if worst.not_finite == 0 => {
            format!("differs by up to {}", figure(worst.largest))
        }
        _ => "differs in NaN or infinity".to_owned(),
    }
}

fn located(
    finding: Finding<CompareCode>,
    found: Option<&FirstOp>,
    proof: &str,
) -> Finding<CompareCode> {
    let (trial, divergence, size) = match found {
        Some(FirstOp::Found { trial, divergence, size }) => (trial, divergence, size),
        None => {
            return finding.help(
                "`--locate` finds the first op, and `--tolerance` accepts a small difference",
            );
        }
        Some(FirstOp::NotFound) => {
            return finding.help("`--locate` found no op that gives two results for one input");
        }
        Some(FirstOp::Vanished) => {
            return finding.help("the sides agree under `--locate`, which turns compilation off, so the compiled code is the cause");
        }
    };
    let Some(op) = &trial.trace.op else { return finding };
    let (message, how) = match divergence.suspect.by {
        Match::Inputs(_) => (
            format!("`{}` gives other values for the same inputs", op.name),
            "with equal inputs and other outputs",
        ),
        Match::Index(_) => (
            format!("the sides part at `{}`", op.name),
            "that differs, in its inputs or in being called",
        ),
    };
    let proof =
        format!("op {} of {} is the first {how}; {proof}", divergence.index + 1, divergence.total);
    let mut finding = at_op(Finding { message, ..finding }, &trial.trace, op).proof(proof);
    finding.op.iter_mut().for_each(|it| it.difference = *size);
    finding
}
