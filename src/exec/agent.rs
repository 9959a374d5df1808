//! The Python recorder, which is embedded here and written out for each probe.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use include_dir::{Dir, include_dir};
use tempfile::TempDir;

use crate::base::{OnFile, Result};

/// What Python runs for a renderer that has no command line of its own.
pub const RENDER_MODULE: &str = "seedprobe_agent.render";

static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/python/seedprobe_agent");
static START_UP: &str = include_str!("../python/sitecustomize.py");

pub struct Agent {
    /// The `PYTHONPATH` that makes each Python load the agent.
    pub python_path: OsString,
    _elsewhere: Option<TempDir>,
}

impl Agent {
    /// Writes the agent to `folder`, or to a temporary one if its path has a `:`, which `PYTHONPATH`
    /// cannot hold.
    pub fn install(folder: &Path) -> Result<Self> {
        let elsewhere = env::join_paths([folder]).is_err().then(tempfile::tempdir).transpose();
        let elsewhere = elsewhere.on_file("write to", &env::temp_dir())?;
        let folder = elsewhere.as_ref().map_or(folder, TempDir::path);
        extract(&PACKAGE, &folder.join("seedprobe_agent"))
            .and_then(|()| fs::write(folder.join("sitecustomize.py"), START_UP))
            .on_file("write to", folder)?;
        let mut python_path = env::join_paths([folder]).on_file("put on PYTHONPATH", folder)?;
        if let Some(users) = env::var_os("PYTHONPATH").filter(|it| !it.is_empty()) {
            python_path.extend([":".into(), users]);
        }
        Ok(Self { python_path, _elsewhere: elsewhere })
    }
}

/// Writes out the Python files alone, since a checkout may have bytecode among them.
fn extract(source: &Dir, folder: &Path) -> std::io::Result<()> {
    for file in source.files().filter(|it| it.path().extension().is_some_and(|it| it == "py")) {
        fs::create_dir_all(folder.join(source.path()))?;
        fs::write(folder.join(file.path()), file.contents())?;
    }
    source.dirs().try_for_each(|below| extract(below, folder))
}
