//! Chooses the device, and checks that the loaded libtorch is the one that this was built with.

use std::fs;

use tch::{Cuda, Device};

use crate::error::{Result, refuse};
use crate::protocol::Environment;
use crate::tap;

pub const BUILT_WITH_TORCH: &str = env!("BUILT_WITH_TORCH");

pub fn name(device: Device) -> String {
    match device {
        Device::Cuda(index) => format!("cuda:{index}"),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Chooses the `requested` device (`cpu`, `cuda` or `cuda:N`), or else the first GPU if there is
/// one. Notes in `environment` whether CUDA loaded, and why it is not used.
pub fn choose(requested: Option<&str>, environment: &mut Environment) -> Result<Device> {
    if requested == Some("cpu") {
        return Ok(Device::Cpu);
    }
    let loaded = tap::load_cuda();
    environment.cuda_loaded = loaded.is_ok();
    let gpus = loaded.map_err(str::to_owned).and_then(|()| count_gpus());
    let Some(requested) = requested else {
        environment.fallback = gpus.err();
        return Ok(if environment.fallback.is_some() { Device::Cpu } else { Device::Cuda(0) });
    };
    let cannot = |cause: String| refuse(format!("cannot run on {requested}: {cause}"));
    match (gpus, requested.strip_prefix("cuda:").map_or(Ok(0), str::parse)) {
        (Ok(count), Ok(index)) if index < count => Ok(Device::Cuda(index)),
        (Ok(count), _) => cannot(format!("choose from cuda:0 to cuda:{}", count - 1)),
        (Err(reason), _) => cannot(format!("{reason}; pass `--device cpu`, or leave it out")),
    }
}

fn count_gpus() -> std::result::Result<usize, String> {
    match (Cuda::device_count(), std::env::var("CUDA_VISIBLE_DEVICES")) {
        (count @ 1.., _) => Ok(count as usize),
        (_, Ok(visible)) => Err(format!("no CUDA device found; CUDA_VISIBLE_DEVICES={visible:?}")),
        _ => Err("no CUDA device found".to_owned()),
    }
}

/// Refuses a libtorch other than the one that this was built with. It has no stable C++ ABI, so
/// another release may link and then misread the shim's objects.
pub fn check_libtorch() -> Result<()> {
    let Some(dir) = tap::libtorch_dir() else { return Ok(()) };
    let read = |name| fs::read_to_string(dir.with_file_name(name)).ok();
    let in_wheel = || {
        let text = read("version.py")?;
        let line = text.lines().find(|line| line.starts_with("__version__"))?;
        Some(line.split(['\'', '"']).nth(1)?.to_owned())
    };
    let Some(loaded) = in_wheel().or_else(|| read("build-version")) else { return Ok(()) };
    let loaded = loaded.trim();
    if loaded.split(|c: char| !c.is_ascii_digit()).take(3).eq(BUILT_WITH_TORCH.split('.')) {
        return Ok(());
    }
    refuse(format!(
        "the harness was built with libtorch {BUILT_WITH_TORCH} but loaded {loaded} from {}; take \
         that folder off LD_LIBRARY_PATH, or build the harness again against it",
        dir.display()
    ))
}
