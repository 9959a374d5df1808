//! The findings, one to a file, each with its explanation beside the rule that raises it.

mod blame;
mod constants;
mod equal_draws;
mod remedies;

pub use self::call_order::of_later_failure;
pub use self::train_mode::is_regulariser;
use super::{Finding, Level, Verdict};
use crate::base::named;
use crate::facts::Facts;

/// What one kind of finding means, and the function that finds it.
pub struct Rule {
    pub summary: &'static str,
    pub explanation: &'static str,
    find: fn(&Facts) -> Vec<Finding>,
}

/// Declares each finding's module, and its variant of [`Code`].
macro_rules! codes {
    ($($code:ident in $module:ident,)*) => {
        $(mod $module;)*

        /// The kind of a finding. Its name is the variant's, in kebab case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        pub enum Code {
            $($code,)*
        }

        impl Code {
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
    IgnoredGenerator in ignored_generator,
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
    RequestRace in request_race,
    RandomWeights in random_weights,
    ClockSeed in clock_seed,
    UninitialisedMemory in uninitialised_memory,
    UnsteadyEncoder in unsteady_encoder,
    Unfinished in unfinished,
}

named!(Code, "finding");

/// Every finding that the facts give, before any is waived or merged.
pub fn diagnose(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = if facts.has_seed() {
        Code::all().flat_map(|code| (code.rule().find)(facts)).collect()
    } else {
        let rules = [&kernel_nondeterminism::RULE, &uninitialised_memory::RULE, &unfinished::RULE];
        let others = rules.into_iter().flat_map(|rule| (rule.find)(facts));
        unseeded_draw::without_any_seed(facts).into_iter().chain(others).collect()
    };
    if facts.stop().is_some() {
        // A warning rests on what the trials did not show, and the missing ones might have.
        findings.retain(|found| found.level == Level::Error || found.code == Code::Unfinished);
    }
    findings
}
