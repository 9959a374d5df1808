//! The findings of a comparison.

use crate::base::named;
use crate::judge::Code;

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum CompareCode {
    OtherNoise,
    OtherArithmetic,
    BatchDependent,
    MislabelledSeed,
    /// A check has this one too.
    CallOrder,
}
named!(CompareCode, "finding");

impl CompareCode {
    /// In a line, and at length.
    pub fn meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::CallOrder => (Code::CallOrder.rule().summary, Code::CallOrder.rule().explanation),
            Self::OtherNoise => (
                "two ways of rendering draw other noise",
                "`compare` found a draw that has other values on the two sides, and showed that it \
                 reaches the frames. The finding says why it differs: another seed, position in the \
                 stream, shape, device, type or algorithm, or only one side makes it.\n\n\
                 The second side was then given the first side's noise. If the frames agreed, \
                 making that noise equal is the whole fix.",
            ),
            Self::OtherArithmetic => (
                "two ways of rendering give other frames for the same noise",
                "Every draw that reaches the frames was equal on the two sides, or was made equal, \
                 and the frames still differ. Another type, kernel, compiler or release rounds \
                 differently; other weights or inputs show in the same way.\n\n\
                 `--locate` finds the first op, and `--tolerance` accepts a small difference.",
            ),
            Self::BatchDependent => (
                "an item of a batch cannot be made again alone",
                "Most often one draw serves the whole batch, so that an item's noise depends on its \
                 place and on the batch's size. Draw each item's noise from a generator of its own.\n\n\
                 If the noise is equal, the other items were given other noise. An item that moves \
                 with them mixes with them, as in a normalisation over the batch. One that does not \
                 differs by rounding, since kernels split their work by the batch's size, and \
                 `--tolerance` accepts that.",
            ),
            Self::MislabelledSeed => (
                "a file claims a seed that does not make it",
                "A file of a batch has a seed in its name or its PNG text, and a batch of one at that \
                 seed gives another picture. A number counts as such a claim only if, for each item \
                 that is made alone, it is the seed of that render.\n\n\
                 It is a warning if all the names have one seed, which may be meant as the batch's.",
            ),
        }
    }
}
