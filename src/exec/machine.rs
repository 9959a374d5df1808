//! This machine's processor and GPUs, as a baseline names them.

use std::process::Command;

use itertools::Itertools;

pub fn cpu_name() -> String {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = text.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |model| model.1.trim()).to_owned()
}

/// Asks `nvidia-smi` about this machine's GPUs, and joins their distinct answers.
pub fn ask_driver(question: &str) -> String {
    let mut command = Command::new("nvidia-smi");
    command.args(["--format=csv,noheader", &format!("--query-gpu={question}")]);
    let Some(output) = command.output().ok().filter(|output| output.status.success()) else {
        return "unknown".to_owned();
    };
    String::from_utf8_lossy(&output.stdout).lines().map(str::trim).sorted().dedup().join(", ")
}
