//! What `--locate` found, and why torch's kernels are known to vary.

use crate::frames::Difference;
use crate::trace::{Divergence, Op, Trace};

pub enum Located<'e> {
    Op {
        trace: &'e Trace,
        op: &'e Op,
        divergence: &'e Divergence,
        /// None if the renders that were to measure it agreed.
        size: Option<Difference>,
    },
    /// The frames differ, and every op that both renders ran agrees.
    AfterTheOps,
    /// An op diverged, and no later render gave it the same inputs.
    NotMetAgain,
    /// The frames repeat while every op is recorded.
    Vanished {
        renders: u32,
    },
    Failed {
        render: usize,
    },
}

const ATOMIC_ADDS: &str = "threads add into one place with atomic adds, in whatever order they \
    arrive, and the sum of floats depends on their order";
const LAST_WRITE: &str = "where an index occurs twice, threads write to one place, and whichever \
    is last wins";
const ALGORITHM_CHOICE: &str = "the library chooses among algorithms, by timing if \
    `cudnn.benchmark` is on, and some of them use atomic adds";
const REDUCTION_ORDER: &str = "the order of its reduction depends on how the work is split, or on \
    how memory is aligned, and the sum of floats depends on that order";

/// Parts of ops' names, the more particular first.
const CAUSES: [(&[&str], &str); 4] = [
    (
        &[
            "index_put",
            "index_add",
            "index_reduce",
            "scatter_add",
            "scatter_reduce",
            "put",
            "embedding",
            "bincount",
            "histc",
            "attention",
            "grid_sampler",
            "upsample",
            "pool",
            "pad",
            "nll_loss",
            "ctc_loss",
            "index_select_backward",
            "gather_backward",
            "unfold_backward",
        ],
        ATOMIC_ADDS,
    ),
    (&["scatter", "index_copy"], LAST_WRITE),
    (&["conv", "rnn", "lstm", "gru"], ALGORITHM_CHOICE),
    (&["mm", "matmul", "linear", "dot", "mv", "sum", "mean", "norm", "prod"], REDUCTION_ORDER),
];

pub fn known_cause(op: &Op) -> Option<&'static str> {
    let is_among = |parts: &[&str]| parts.iter().any(|part| op.name.contains(part));
    CAUSES.iter().find(|(parts, _)| is_among(parts)).map(|(_, cause)| *cause)
}
