//! The order in which flags are tried, so that a usual answer takes few runs.

use itertools::Itertools;

use crate::facts::Scope;
use crate::protocol::{Flag, Flags};

/// A group of up to this many flags is tried one by one, and a larger one all at once.
const MOST_TRIED_SINGLY: usize = 2;

/// How early a flag is tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It changes one library's choice of kernels, and usually costs little.
    Narrow,
    /// It mends most races.
    Broad,
    /// It is slow, or seldom the only cure.
    Last,
}

impl Turn {
    pub fn of(flag: Flag, is_on_gpu: bool) -> Self {
        match flag {
            Flag::CudnnDeterministic
            | Flag::CudnnBenchmarkOff
            | Flag::CublasWorkspace
            | Flag::FlashAttentionDeterministic
            | Flag::CudnnAttentionOff
            | Flag::NcclFixed => Self::Narrow,
            Flag::DeterministicAlgorithms => Self::Broad,
            Flag::SingleThread if !is_on_gpu => Self::Broad,
            _ => Self::Last,
        }
    }
}

/// A set to run. If the output repeats with it, the answer is sought in it and its rivals.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Round {
    pub flags: Flags,
    pub rivals: Flags,
}

/// The rounds of a search, up to one that has every flag that can be turned on.
pub fn rounds(scopes: &[(Flag, Scope)], is_on_gpu: bool, thorough: bool) -> Vec<Round> {
    let those = |wanted: &dyn Fn(Flag, Scope) -> bool| -> Flags {
        scopes.iter().filter(|it| wanted(it.0, it.1)).map(|it| it.0).collect()
    };
    let together = |flags| Round { flags, rivals: Flags::NONE };
    let mut rounds = Vec::new();
    for turn in if thorough { &[][..] } else { &[Turn::Narrow, Turn::Broad] } {
        let group =
            those(&|flag, scope| scope == Scope::Applies && Turn::of(flag, is_on_gpu) == *turn);
        if group.len() > MOST_TRIED_SINGLY {
            rounds.push(together(group));
        } else {
            rounds.extend(group.iter().map(|flag| Round { flags: flag.into(), rivals: group }));
        }
    }
    rounds.push(together(those(&|_, scope| scope == Scope::Applies)));
    rounds.push(together(those(&|_, scope| !matches!(scope, Scope::NotApplicable(_)))));
    rounds.into_iter().filter(|it| !it.flags.is_empty()).unique_by(|it| it.flags).collect()
}
