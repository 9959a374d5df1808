//! `kernel-nondeterminism`: equal draws, unequal frames.

use super::{Code, Facts, Finding, Level, Rule};
use crate::base::figure;
use crate::facts::{Located, known_cause};
use crate::frames::Difference;
use crate::judge::at_op;
use crate::protocol::{Match, Op};

pub const RULE: Rule = Rule {
    summary: "equal draws give unequal frames",
    explanation: "Every draw that can be watched was the same in two renders, and the frames \
        differ. A faint difference is usually a kernel that adds floats in whatever order its \
        threads arrive, or an algorithm chosen by timing. A large one may be that, grown over many \
        steps, or randomness from outside torch, such as the clock or another library.\n\n\
        `check --locate` finds the op and its line, and `seedprobe flags` finds the cheapest \
        setting that mends it.",
    find,
};

const FLAGS: &str = "`seedprobe flags` finds the cheapest setting that mends it";

fn find(facts: &Facts) -> Vec<Finding> {
    // Unwatched code may have drawn, so the kernels are blamed only if the difference is faint.
    let may_be_draws =
        !facts.sees_all() && (facts.repeats.noise.is_visible() || !facts.first.trace.is_watched());
    let has_place = matches!(facts.repeats.located, Some(Located::Op { .. }));
    if facts.frames.unsteady.is_empty() || (may_be_draws && !has_place) {
        return Vec::new();
    }
    let frames = facts.name_of(&facts.frames.unsteady);
    let mut proof =
        format!("with the same draws, values in {frames} differ by {}", facts.repeats.noise);
    if facts.has_seed() {
        proof += &format!("; another seed changes them by {}", facts.frames.seed_effect);
    }
    let finding = Finding::new(Code::KernelNondeterminism, Level::Error, RULE.summary)
        .frames(facts.frames.unsteady.clone())
        .proof(proof);
    let help = match facts.repeats.located {
        Some(Located::Op { trace, op, divergence, size }) => {
            let among = format!("op {} of {}", divergence.index + 1, divergence.total);
            let finding = at_op(finding, trace, op);
            return vec![match divergence.suspect.by {
                Match::Inputs(_) => at_kernel(finding, op, &among, size),
                Match::Index(_) => at_entry(finding, op, &among),
            }];
        }
        None if let Some(&chain) = facts.first.trace.shared_draws.first() => {
            let label =
                "several threads draw here from one generator, in whatever order they arrive";
            let help = "give each thread a generator of its own, seeded from the seed and its task";
            return vec![finding.at(facts.first.trace.chain(chain), label).help(help)];
        }
        None if facts.first.trace.environment.as_ref().is_some_and(|it| it.torch.is_none()) => {
            "look for the clock, or for work whose order among threads or processes varies".into()
        }
        None if facts.repeats.noise.is_visible() => {
            format!("look for randomness from outside torch; `--locate` finds the op, and {FLAGS}")
        }
        None => format!("`--locate` finds the op, and {FLAGS}"),
        Some(Located::AfterTheOps) => {
            "`--locate` found no torch op that differs, so look outside torch".to_owned()
        }
        Some(Located::NotMetAgain) => {
            "`--locate` saw an op differ, and no later render reached it alike; run it again".into()
        }
        Some(Located::Vanished { renders }) => format!(
            "the {renders} renders of `--locate` were all equal, so suspect compiled code, memory \
             from `empty` that is read before it is written, or a race that slower renders miss"
        ),
        Some(Located::Failed { render }) => {
            format!("the renderer fails under `--locate`; see the log of render {render}")
        }
    };
    vec![finding.help(help)]
}

/// The finding for an op that gave two outputs for one input.
fn at_kernel(finding: Finding, op: &Op, among: &str, size: Option<Difference>) -> Finding {
    let by = size.map(|size| match size.not_finite {
        0 => format!(" by up to {}", figure(size.largest)),
        _ => " in NaN or infinity".to_owned(),
    });
    let earlier = finding.proof.clone().unwrap_or_default();
    let proof = format!(
        "{among} is the first with equal inputs in two renders and outputs that differ{}; {earlier}",
        by.unwrap_or_default()
    );
    let message = format!("`{}` gives different outputs for the same inputs", op.name);
    let mut finding = Finding { message, ..finding }.proof(proof).help(FLAGS);
    if let Some(operation) = &mut finding.op {
        (operation.difference, operation.cause) = (size, known_cause(&op.name).map(str::to_owned));
    }
    finding
}

/// The finding for the first op that differs, where the cause lies before it and outside torch.
fn at_entry(finding: Finding, op: &Op, among: &str) -> Finding {
    let message = format!("the renders part at `{}`, and no torch op is the cause", op.name);
    let proof = format!(
        "{among} is the first that differs between two renders, in its inputs or in being called, \
         and no op gave two results for one input"
    );
    let help = "follow its inputs back to numpy, the clock, a file, a thread or another process";
    Finding { message, ..finding }.proof(proof).help(help)
}
