//! The lines of Python that turn flags on. The agent runs them, and the report offers the same.

use serde::{Deserialize, Serialize};

use super::{Environment, Flag, Flags};

/// A release of torch, such as 2.11.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Release(u32, u32);

impl Release {
    /// The first in which deterministic algorithms can be had without filling new memory.
    pub const FILL_SWITCH: Self = Self(2, 2);
    pub const CUDNN_ATTENTION: Self = Self(2, 3);
    pub const MKLDNN_DETERMINISTIC: Self = Self(2, 5);
    const FP32_PRECISION: Self = Self(2, 9);

    pub fn of(environment: &Environment) -> Option<Self> {
        let mut numbers = environment.torch.as_ref()?.split('.').map(|it| it.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??))
    }
}

impl Flags {
    pub fn python(self, torch: Release, warn_only: bool) -> Vec<String> {
        let since = |first, line| if torch >= first { line } else { "" };
        let no_cudnn_attention =
            since(Release::CUDNN_ATTENTION, "torch.backends.cuda.enable_cudnn_sdp(False)");
        let lines = |flag| match flag {
            Flag::DeterministicAlgorithms => vec![
                match warn_only {
                    true => "torch.use_deterministic_algorithms(True, warn_only=True)",
                    false => "torch.use_deterministic_algorithms(True)",
                },
                since(
                    Release::FILL_SWITCH,
                    match self.has(Flag::FillUninitializedMemory) {
                        true => "torch.utils.deterministic.fill_uninitialized_memory = True",
                        false => "torch.utils.deterministic.fill_uninitialized_memory = False",
                    },
                ),
            ],
            Flag::CudnnDeterministic => vec!["torch.backends.cudnn.deterministic = True"],
            Flag::CudnnBenchmarkOff => vec!["torch.backends.cudnn.benchmark = False"],
            Flag::MathAttention => vec![
                "torch.backends.cuda.enable_flash_sdp(False)",
                "torch.backends.cuda.enable_mem_efficient_sdp(False)",
                no_cudnn_attention,
                "torch.backends.cuda.enable_math_sdp(True)",
            ],
            // torch has old and new switches for TF32, and raises if it reads two that disagree.
            // These leave all in agreement, whichever were set before.
            Flag::Tf32Off => vec![
                "torch.set_float32_matmul_precision(\"highest\")",
                "torch.backends.cudnn.allow_tf32 = False",
                since(Release::FP32_PRECISION, "torch.backends.cudnn.fp32_precision = \"ieee\""),
            ],
            Flag::SingleThread => vec!["torch.set_num_threads(1)"],
            Flag::CudnnAttentionOff if !self.has(Flag::MathAttention) => vec![no_cudnn_attention],
            Flag::ReducedPrecisionOff => vec![
                "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
                "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
            ],
            Flag::MkldnnDeterministic => vec!["torch.backends.mkldnn.deterministic = True"],
            Flag::MkldnnOff => vec!["torch.backends.mkldnn.enabled = False"],
            Flag::FillUninitializedMemory
            | Flag::CublasWorkspace
            | Flag::FlashAttentionDeterministic
            | Flag::CudnnAttentionOff
            | Flag::NcclFixed => Vec::new(),
        };
        self.iter().flat_map(lines).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }
}

#[cfg(test)]
#[path = "../../tests/unit/protocol/flag_lines.rs"]
mod tests;
