//! The worker that `seedprobe` starts to run a TorchScript model.

fn main() -> std::process::ExitCode {
    seedprobe_tch::run_torchscript()
}
