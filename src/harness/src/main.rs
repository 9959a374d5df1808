//! The worker that `seedprobe` starts for each trial of a TorchScript model.

fn main() -> std::process::ExitCode {
    seedprobe_tch::run_torchscript()
}
