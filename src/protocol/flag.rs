//! The determinism settings that a trial can be given from outside.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::Plan;
use crate::base::named;

/// A determinism setting. They are turned on, and shown, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Flag {
    /// Without the filling of new memory, which torch turns on with it.
    DeterministicAlgorithms,
    FillUninitializedMemory,
    CudnnDeterministic,
    CudnnBenchmarkOff,
    CublasWorkspace,
    MathAttention,
    Tf32Off,
    SingleThread,
    // Stored sets are bits in this order, so new flags go at the end.
    FlashAttentionDeterministic,
    CudnnAttentionOff,
    ReducedPrecisionOff,
    MkldnnDeterministic,
    MkldnnOff,
    NcclFixed,
}

named!(Flag, "setting");

impl Flag {
    /// The environment variables that turn it on. Libraries read them once, as the process starts.
    pub fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::CublasWorkspace => &[("CUBLAS_WORKSPACE_CONFIG", ":4096:8")],
            // What Python sets for inductor holds only in the thread that sets it.
            Self::DeterministicAlgorithms => &[("TORCHINDUCTOR_DETERMINISTIC", "1")],
            Self::FlashAttentionDeterministic => &[("FLASH_ATTENTION_DETERMINISTIC", "1")],
            Self::NcclFixed => &[("NCCL_ALGO", "Ring"), ("NCCL_PROTO", "Simple")],
            Self::SingleThread => {
                &[("OMP_NUM_THREADS", "1"), ("MKL_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]
            }
            _ => &[],
        }
    }

    /// The ops of which one must run for it to matter, if that is known.
    pub fn ops(self) -> &'static [&'static str] {
        match self {
            Self::CudnnDeterministic | Self::CudnnBenchmarkOff => {
                &["convolution", "_convolution", "_cudnn_rnn", "_cudnn_ctc_loss"]
            }
            Self::CudnnAttentionOff => &["_scaled_dot_product_cudnn_attention"],
            Self::MathAttention => &[
                "_scaled_dot_product_cudnn_attention",
                "_scaled_dot_product_efficient_attention",
                "_scaled_dot_product_flash_attention",
            ],
            Self::MkldnnDeterministic | Self::MkldnnOff => {
                &["mkldnn_convolution", "mkldnn_rnn_layer", "mkldnn_linear"]
            }
            _ => &[],
        }
    }
}

impl Plan {
    /// What must be in the environment before the process starts.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let uncompiled = self.locate.as_ref().map(|_| ("TORCHDYNAMO_DISABLE", "1"));
        self.flags.iter().flat_map(|flag| flag.variables()).copied().chain(uncompiled)
    }
}

/// A set of flags.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Flags(u16);

impl Flags {
    pub const NONE: Self = Self(0);

    pub fn has(self, flag: Flag) -> bool {
        self.covers(flag.into())
    }

    pub fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn with(self, flag: Flag) -> Self {
        Self(self.0 | Self::from(flag).0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = Flag> {
        Flag::all().filter(move |&flag| self.has(flag))
    }

    pub fn subsets(self) -> impl Iterator<Item = Self> {
        (0..=self.0).map(Self).filter(move |&set| self.covers(set))
    }
}

impl From<Flag> for Flags {
    fn from(flag: Flag) -> Self {
        Self(1 << flag as u8)
    }
}

impl FromIterator<Flag> for Flags {
    fn from_iter<I: IntoIterator<Item = Flag>>(flags: I) -> Self {
        flags.into_iter().fold(Self::NONE, Self::with)
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(Flag::name)).join(" + "))
    }
}
