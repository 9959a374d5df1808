//! The lines that turn a set of flags on, just as the runs had it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::experiment::FlagTrials;
use crate::protocol::{Flag, Flags, Release};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Paste {
    /// To run before the program starts.
    shell: Vec<String>,
    /// To go after `import torch`.
    python: Vec<String>,
    /// The same for a program that links libtorch. Empty for a Python program.
    cpp: Vec<String>,
}

impl Paste {
    pub fn new(flags: Flags, runs: &FlagTrials) -> Self {
        let environment = runs.first.trace.environment.clone().unwrap_or_default();
        let python = Release::of(&environment).map(|torch| flags.python(torch, runs.warn_only));
        let mut paste = Self { python: python.unwrap_or_default(), ..Self::default() };
        for flag in flags.iter() {
            let variables = flag.variables().iter().map(|(name, value)| format!(" {name}={value}"));
            let variables: String = variables.collect();
            paste.shell.extend((!variables.is_empty()).then(|| format!("export{variables}")));
            if !environment.libtorch.is_empty() {
                paste.cpp.extend(cpp(
                    flag,
                    runs.warn_only,
                    flags.has(Flag::FillUninitializedMemory),
                ));
            }
        }
        paste
    }

    /// The lines, each kind under a comment that says where it goes.
    pub fn text(&self) -> String {
        let parts = [
            ("# in the shell", &self.shell),
            ("# in Python, after `import torch`", &self.python),
            ("// or in C++, before the first op", &self.cpp),
        ];
        let given = parts.into_iter().filter(|(_, lines)| !lines.is_empty());
        given.map(|(place, lines)| format!("{place}\n{}\n", lines.join("\n"))).collect()
    }
}

fn cpp(flag: Flag, warn_only: bool, fill: bool) -> Vec<String> {
    let calls: &[&str] = match flag {
        Flag::DeterministicAlgorithms => &[
            &format!("setDeterministicAlgorithms(true, {warn_only})"),
            &format!("setDeterministicFillUninitializedMemory({fill})"),
        ],
        Flag::FillUninitializedMemory
        | Flag::CublasWorkspace
        | Flag::FlashAttentionDeterministic
        | Flag::NcclFixed => &[],
        Flag::CudnnAttentionOff => &["setSDPUseCuDNN(false)"],
        Flag::ReducedPrecisionOff => {
            &["setAllowFP16ReductionCuBLAS(false)", "setAllowBF16ReductionCuBLAS(false)"]
        }
        Flag::MkldnnDeterministic => &["setDeterministicMkldnn(true)"],
        Flag::MkldnnOff => &["setUserEnabledMkldnn(false)"],
        Flag::CudnnDeterministic => &["setDeterministicCuDNN(true)"],
        Flag::CudnnBenchmarkOff => &["setBenchmarkCuDNN(false)"],
        Flag::MathAttention => &[
            "setSDPUseFlash(false)",
            "setSDPUseMemEfficient(false)",
            "setSDPUseCuDNN(false)",
            "setSDPUseMath(true)",
        ],
        Flag::Tf32Off => &["setAllowTF32CuBLAS(false)", "setAllowTF32CuDNN(false)"],
        Flag::SingleThread => return vec!["at::set_num_threads(1);".to_owned()],
    };
    calls.iter().map(|call| format!("at::globalContext().{call};")).collect()
}
