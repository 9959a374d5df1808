//! The findings, one to a file, each with its explanation beside the rule that raises it.

mod blame;
mod cached_output;
mod call_order;
mod device_rng;
mod diverging_ranks;
mod duplicate_streams;
mod fixed_noise;
mod frames_unmoved;
mod kernel_nondeterminism;
mod never_applied;
mod noise_discarded;
mod overwritten;
mod random_weights;
mod repeated_noise;
mod train_mode;
mod truncated_seed;
mod twins;
mod unseeded_draw;
mod weak_seed;
mod wrong_generator;
mod zero_seed;

pub use self::blame::HELPERS_DRAW;
pub use self::train_mode::is_regulariser;
use super::{Facts, Finding, name};

pub struct Rule {
    name: &'static str,
    pub summary: &'static str,
    pub explanation: &'static str,
    find: fn(&Facts) -> Vec<Finding>,
}

macro_rules! codes {
    ($($code:ident in $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($code,)*
        }

        impl Code {
            pub const ALL: [Self; [$(Code::$code),*].len()] = [$(Self::$code),*];

            pub fn rule(self) -> &'static Rule {
                match self {
                    $(Self::$code => &$module::RULE,)*
                }
            }
        }
    };
}

codes! {
    NeverApplied in never_applied,
    Overwritten in overwritten,
    WrongGenerator in wrong_generator,
    CachedOutput in cached_output,
    UnseededDraw in unseeded_draw,
    TrainMode in train_mode,
    KernelNondeterminism in kernel_nondeterminism,
    FixedNoise in fixed_noise,
    WeakSeed in weak_seed,
    RepeatedNoise in repeated_noise,
    DuplicateStreams in duplicate_streams,
    DivergingRanks in diverging_ranks,
    NoiseDiscarded in noise_discarded,
    FramesUnmoved in frames_unmoved,
    DeviceRng in device_rng,
    ZeroSeed in zero_seed,
    TruncatedSeed in truncated_seed,
    CallOrder in call_order,
    RandomWeights in random_weights,
}

name::named!(Code, "finding");

impl Code {
    pub fn name(self) -> &'static str {
        self.rule().name
    }
}

pub fn findings(facts: &Facts) -> Vec<Finding> {
    if !facts.has_seed() {
        return [unseeded_draw::without_any_seed(facts), (kernel_nondeterminism::RULE.find)(facts)]
            .concat();
    }
    Code::ALL.into_iter().flat_map(|code| (code.rule().find)(facts)).collect()
}
