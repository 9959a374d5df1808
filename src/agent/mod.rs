//! The Python recorder, which is embedded here and written out for each probe.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use tempfile::TempDir;

use crate::error::{OnFile, Result};

/// What Python runs for a renderer that has no command line of its own.
pub const RENDER_MODULE: &str = "seedprobe_agent.render";

macro_rules! files {
    ($($name:literal)*) => {
        [
            ("sitecustomize.py", include_str!("sitecustomize.py")),
            $((concat!("seedprobe_agent/", $name), include_str!(concat!("seedprobe_agent/", $name))),)*
        ]
    };
}

const FILES: &[(&str, &str)] = &files! {
    "__init__.py" "chains.py" "environment.py" "flags.py" "forwarding.py" "garbage.py"
    "head_start.py" "hooks.py" "injection.py" "installed.py" "outside.py" "picks.py" "process.py"
    "protocol.py" "recorder.py"
    "steering/__init__.py" "steering/bands.py" "steering/clock.py" "steering/set_order.py"
    "unwatched/__init__.py" "unwatched/libraries.py" "unwatched/native.py" "unwatched/onnx_graph.py"
    "unwatched/pages.py" "unwatched/programs.py"
    "locate/__init__.py" "locate/operands.py" "locate/places.py"
    "taps/__init__.py" "taps/entropy.py" "taps/numpy_random.py" "taps/python_random.py"
    "taps/torch_generators.py" "taps/torch_ops.py" "taps/followed_tensors.py" "taps/weights.py"
    "render/__init__.py" "render/__main__.py" "render/arguments.py" "render/exported.py"
    "render/function.py" "render/output.py" "render/pipeline.py"
};

pub struct Agent {
    /// Makes each Python load it.
    pub python_path: OsString,
    _elsewhere: Option<TempDir>,
}

impl Agent {
    /// Into `folder`, unless that has a `:` in its path, which `PYTHONPATH` cannot hold.
    pub fn install(folder: &Path) -> Result<Self> {
        let elsewhere = env::join_paths([folder]).is_err().then(tempfile::tempdir).transpose();
        let elsewhere = elsewhere.on_file("write to", &env::temp_dir())?;
        let python_path = write(elsewhere.as_ref().map_or(folder, TempDir::path))?;
        Ok(Self { python_path, _elsewhere: elsewhere })
    }
}

fn write(folder: &Path) -> Result<OsString> {
    for (name, text) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).on_file("create", folder)?;
        fs::write(&path, text).on_file("write", &path)?;
    }
    let mut path = env::join_paths([folder]).on_file("put on PYTHONPATH", folder)?;
    if let Some(users) = env::var_os("PYTHONPATH").filter(|it| !it.is_empty()) {
        path.extend([":".into(), users]);
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_agent_is_embedded() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/agent");
        let paths = walkdir::WalkDir::new(source).into_iter().map(|it| it.unwrap().into_path());
        let count = paths.filter(|path| path.extension().is_some_and(|it| it == "py")).count();
        assert_eq!(FILES.len(), count);
    }
}
