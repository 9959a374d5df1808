//! The lines that turn a set of flags on, just as the runs had it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::experiment::FlagTrials;
use crate::protocol::{Flag, Flags};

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
        let fill =
            environment.can_switch_fill().then_some(flags.has(Flag::FillUninitializedMemory));
        let mut paste = Self::default();
        for flag in flags.iter() {
            let variables = flag.variables().iter().map(|(name, value)| format!(" {name}={value}"));
            let variables: String = variables.collect();
            paste.shell.extend((!variables.is_empty()).then(|| format!("export{variables}")));
            if environment.torch.is_some() {
                paste.python.extend(python(flag, runs.warn_only, fill));
            }
            if !environment.libtorch.is_empty() {
                paste.cpp.extend(cpp(flag, runs.warn_only, fill));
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

fn python(flag: Flag, warn_only: bool, fill: Option<bool>) -> Vec<String> {
    let lines: &[&str] = match flag {
        Flag::DeterministicAlgorithms => {
            let mode = if warn_only { ", warn_only=True" } else { "" };
            let fill = fill.map(|fill| {
                let value = if fill { "True" } else { "False" };
                format!("torch.utils.deterministic.fill_uninitialized_memory = {value}")
            });
            let main = format!("torch.use_deterministic_algorithms(True{mode})");
            return [main].into_iter().chain(fill).collect();
        }
        Flag::FillUninitializedMemory | Flag::CublasWorkspace => &[],
        Flag::CudnnDeterministic => &["torch.backends.cudnn.deterministic = True"],
        Flag::CudnnBenchmarkOff => &["torch.backends.cudnn.benchmark = False"],
        Flag::MathAttention => &[
            "torch.backends.cuda.enable_flash_sdp(False)",
            "torch.backends.cuda.enable_mem_efficient_sdp(False)",
            "torch.backends.cuda.enable_cudnn_sdp(False)",
        ],
        Flag::Tf32Off => &[
            "torch.backends.cuda.matmul.allow_tf32 = False",
            "torch.backends.cudnn.allow_tf32 = False",
        ],
        Flag::SingleThread => &["torch.set_num_threads(1)"],
    };
    lines.iter().map(|&line| line.to_owned()).collect()
}

fn cpp(flag: Flag, warn_only: bool, fill: Option<bool>) -> Vec<String> {
    let calls: &[&str] = match flag {
        Flag::DeterministicAlgorithms => &[
            &format!("setDeterministicAlgorithms(true, {warn_only})"),
            &format!("setDeterministicFillUninitializedMemory({})", fill == Some(true)),
        ],
        Flag::FillUninitializedMemory | Flag::CublasWorkspace => &[],
        Flag::CudnnDeterministic => &["setDeterministicCuDNN(true)"],
        Flag::CudnnBenchmarkOff => &["setBenchmarkCuDNN(false)"],
        Flag::MathAttention => {
            &["setSDPUseFlash(false)", "setSDPUseMemEfficient(false)", "setSDPUseCuDNN(false)"]
        }
        Flag::Tf32Off => &["setAllowTF32CuBLAS(false)", "setAllowTF32CuDNN(false)"],
        Flag::SingleThread => return vec!["at::set_num_threads(1);".to_owned()],
    };
    calls.iter().map(|call| format!("at::globalContext().{call};")).collect()
}
