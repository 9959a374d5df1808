//! What `flags` established: which settings are worth a run, and which suffice.

use super::{Doubt, Facts};
use crate::protocol::{Environment, Flag, Flags, Release};
use crate::trace::Trace;

/// The packages through which FlashAttention's own kernels are called.
const FLASH_PACKAGES: [&str; 2] = ["flash", "kernels"];

/// Whether a setting can make a difference to this renderer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Applies,
    /// It was on as the render ended, so it is tried only if nothing else suffices.
    AlreadyOn,
    /// What it acts on was not seen, with the reason. Compiled code can hide an op, so this too is
    /// tried if nothing else suffices.
    Unused(&'static str),
    /// With the reason.
    NotApplicable(&'static str),
}

impl Scope {
    /// `has_gpu` is all that is known of the device of a program that cannot be watched.
    pub fn of(flag: Flag, first: &Trace, has_gpu: bool) -> Self {
        let Some(found) = first.environment.as_ref().filter(|it| it.torch.is_some()) else {
            return match flag {
                Flag::SingleThread => Self::Applies,
                Flag::CublasWorkspace | Flag::FlashAttentionDeterministic | Flag::NcclFixed => {
                    if has_gpu {
                        Self::Applies
                    } else {
                        Self::NotApplicable("CUDA only")
                    }
                }
                _ => Self::NotApplicable("no torch was seen"),
            };
        };
        let since = match flag {
            Flag::FillUninitializedMemory => Some(Release::FILL_SWITCH),
            Flag::CudnnAttentionOff => Some(Release::CUDNN_ATTENTION),
            Flag::MkldnnDeterministic => Some(Release::MKLDNN_DETERMINISTIC),
            _ => None,
        };
        if is_for_cuda(flag) && !found.device.starts_with("cuda") {
            Self::NotApplicable("CUDA only")
        } else if Release::of(found) < since {
            Self::NotApplicable("not in this torch")
        } else if is_on(flag, found) {
            Self::AlreadyOn
        } else {
            why_unused(flag, first, found).map_or(Self::Applies, Self::Unused)
        }
    }
}

fn is_for_cuda(flag: Flag) -> bool {
    !matches!(
        flag,
        Flag::DeterministicAlgorithms
            | Flag::FillUninitializedMemory
            | Flag::SingleThread
            | Flag::MkldnnDeterministic
            | Flag::MkldnnOff
    )
}

fn is_on(flag: Flag, found: &Environment) -> bool {
    let is = |name: &str, value: &str| found.settings.get(name).is_some_and(|it| it == value);
    let are_off = |names: [&str; 2]| names.iter().all(|name| is(name, "false"));
    match flag {
        // A program's own deterministic algorithms may be set only to warn.
        Flag::DeterministicAlgorithms | Flag::FillUninitializedMemory => false,
        Flag::SingleThread => found.threads == 1,
        Flag::CudnnDeterministic => is("cudnn_deterministic", "true"),
        Flag::CudnnBenchmarkOff => is("cudnn_benchmark", "false"),
        Flag::CublasWorkspace => {
            is("cublas_workspace", ":4096:8") || is("cublas_workspace", ":16:8")
        }
        Flag::MathAttention => {
            are_off(["flash_attention", "efficient_attention"]) && !is("cudnn_attention", "true")
        }
        Flag::Tf32Off => are_off(["tf32_matmul", "tf32_convolution"]),
        Flag::FlashAttentionDeterministic => is("flash_attention_deterministic", "1"),
        Flag::CudnnAttentionOff => is("cudnn_attention", "false"),
        Flag::ReducedPrecisionOff => are_off(["reduced_fp16_sums", "reduced_bf16_sums"]),
        Flag::MkldnnDeterministic => is("mkldnn_deterministic", "true"),
        Flag::MkldnnOff => is("mkldnn", "false"),
        Flag::NcclFixed => is("nccl_algorithm", "Ring") && is("nccl_protocol", "Simple"),
    }
}

fn why_unused(flag: Flag, first: &Trace, found: &Environment) -> Option<&'static str> {
    let is_flash = |name: &String| FLASH_PACKAGES.iter().any(|it| name.starts_with(it));
    let none_ran = found.notes_ops && flag.ops().iter().all(|&op| !first.noted_ops.contains(op));
    let (is_unused, reason) = match flag {
        Flag::NcclFixed => (first.ranks.len() < 2, "one process"),
        Flag::FlashAttentionDeterministic => (!found.packages.keys().any(is_flash), "not imported"),
        Flag::CudnnDeterministic | Flag::CudnnBenchmarkOff => (none_ran, "no convolution ran"),
        Flag::CudnnAttentionOff | Flag::MathAttention => (none_ran, "no such attention ran"),
        Flag::MkldnnDeterministic | Flag::MkldnnOff => (none_ran, "no op of oneDNN's ran"),
        _ => return None,
    };
    is_unused.then_some(reason)
}

/// What the search among the settings came to.
pub enum FlagsAnswer<'e> {
    Repeats,
    Leak(Box<Facts<'e>>),
    Found { needed: Flags, alternatives: Vec<Flags> },
    NothingSuffices,
    Inconclusive(Doubt),
}
