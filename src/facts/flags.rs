//! What `flags` established: which settings are worth a run, and which suffice.

use super::{Doubt, Facts};
use crate::protocol::{Environment, Flag, Flags};

/// Whether a setting can make a difference to this renderer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Applies,
    /// It was on as the render ended, so it is tried only if nothing else suffices.
    AlreadyOn,
    /// With the reason.
    NotApplicable(&'static str),
}

impl Scope {
    /// `has_gpu` is all that is known of the device of a program that cannot be watched.
    pub fn of(flag: Flag, environment: Option<&Environment>, has_gpu: bool) -> Self {
        let Some(found) = environment.filter(|it| it.torch.is_some()) else {
            return match flag {
                Flag::SingleThread => Self::Applies,
                Flag::CublasWorkspace if has_gpu => Self::Applies,
                Flag::CublasWorkspace => Self::NotApplicable("CUDA only"),
                _ => Self::NotApplicable("no torch was seen"),
            };
        };
        let is = |name: &str, value: &str| found.settings.get(name).is_some_and(|it| it == value);
        let is_on = match flag {
            Flag::FillUninitializedMemory if !found.can_switch_fill() => {
                return Self::NotApplicable("torch 2.1 has no such switch");
            }
            // A program's own deterministic algorithms may be set only to warn.
            Flag::DeterministicAlgorithms | Flag::FillUninitializedMemory => false,
            Flag::SingleThread => found.threads == 1,
            _ if !found.device.starts_with("cuda") => return Self::NotApplicable("CUDA only"),
            Flag::CudnnDeterministic => is("cudnn_deterministic", "true"),
            Flag::CudnnBenchmarkOff => is("cudnn_benchmark", "false"),
            Flag::CublasWorkspace => {
                is("cublas_workspace", ":4096:8") || is("cublas_workspace", ":16:8")
            }
            Flag::MathAttention => {
                is("flash_attention", "false") && is("efficient_attention", "false")
            }
            Flag::Tf32Off => is("tf32_matmul", "false") && is("tf32_convolution", "false"),
        };
        if is_on { Self::AlreadyOn } else { Self::Applies }
    }
}

/// What the search among the settings came to.
pub enum FlagsAnswer<'e> {
    Repeats,
    Leak(Box<Facts<'e>>),
    Found { needed: Flags, alternatives: Vec<Flags> },
    NothingSuffices,
    Inconclusive(Doubt),
}
