//! What `--locate` found, and why torch's kernels are known to vary.

use crate::frames::Difference;
use crate::protocol::Op;
use crate::trace::{Divergence, Trace};

#[derive(Clone, Copy)]
pub enum Located<'e> {
    /// The first op at which two renders disagree.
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
    Vanished { renders: u32 },
    /// The renderer fails while every op is recorded.
    Failed { render: usize },
}

const ATOMIC_ADDS: &str = "threads add into one place with atomic adds, in whatever order they \
    arrive, and the sum of floats depends on their order";
const ADDS_OR_WRITES: &str = "where an index occurs twice, threads make atomic adds or plain writes \
    to one place, in whatever order they arrive";
const LAST_WRITE: &str = "where an index occurs twice, threads write to one place, and whichever \
    is last wins";
const ALGORITHM_CHOICE: &str = "the library chooses among algorithms, by timing if \
    `cudnn.benchmark` is on, and some of them use atomic adds";
const REDUCTION_ORDER: &str = "the order of its reduction depends on how the work is split, or on \
    how memory is aligned, and the sum of floats depends on that order";

/// Words of ops' names, the more particular first.
const CAUSES: [(&str, &str); 5] = [
    ("put", ADDS_OR_WRITES),
    (
        "index_add index_reduce scatter_add scatter_reduce embedding bincount histc attention \
         grid_sampler upsample pool2d pool3d pad1d pad2d pad3d nll_loss2d ctc_loss unfold_backward",
        ATOMIC_ADDS,
    ),
    ("scatter index_copy", LAST_WRITE),
    ("convolution conv1d conv2d conv3d conv rnn lstm gru", ALGORITHM_CHOICE),
    ("mm addmm bmm baddbmm matmul linear dot mv sum cumsum mean norm prod", REDUCTION_ORDER),
];

pub fn known_cause(op: &str) -> Option<&'static str> {
    let name = format!("_{op}_");
    let is_among = |words: &str| words.split(' ').any(|word| name.contains(&format!("_{word}_")));
    let known = CAUSES.iter().find(|(words, _)| is_among(words));
    // An op with a namespace is not torch's own.
    known.map(|(_, cause)| *cause).filter(|_| !op.contains("::"))
}

#[cfg(test)]
#[path = "../../tests/unit/facts/located.rs"]
mod tests;
