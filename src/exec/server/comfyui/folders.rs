//! The folders that ComfyUI gets in the place of its user's, and what it finds in them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::base::{OnFile, Result, write_json};
use crate::target::Workflow;

const KINDS: [&str; 4] = ["input", "output", "temp", "user"];
/// The kinds of model that ComfyUI also looks for below its output folder.
const SAVED_MODELS: [&str; 5] = ["checkpoints", "clip", "diffusion_models", "loras", "vae"];
/// The variables that name folders in which libraries must be able to write.
const FOLDER_VARIABLES: [&str; 4] =
    ["TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR"];

pub struct Folders(TempDir);

impl Folders {
    /// Makes them within `parent`, and names them in `command`.
    pub fn create(workflow: &Workflow, parent: &Path, command: &mut Command) -> Result<Self> {
        let folders = Self(tempfile::tempdir_in(parent).on_file("write to", parent)?);
        for kind in KINDS {
            let own = folders.0.path().join(kind);
            fs::create_dir(&own).on_file("create", &own)?;
            command.arg(format!("--{kind}-directory")).arg(own);
        }
        // ComfyUI reads this as YAML, of which JSON is a part.
        let config = folders.0.path().join("models.yaml");
        write_json(&config, &json!({"seedprobe": folders.link_saved_models(workflow)?}))?;
        command.arg("--extra-model-paths-config").arg(config);
        folders.copy_named_files(workflow).map(|()| folders)
    }

    /// Has libraries keep their temporary files and their compiled code here too.
    pub fn take_temporary_files(&self, command: &mut Command) {
        command.envs(FOLDER_VARIABLES.map(|name| (name, self.0.path().join("temp"))));
    }

    /// Deletes what ComfyUI has saved so far.
    pub fn empty_output(&self) -> std::io::Result<()> {
        let output = self.0.path().join("output");
        fs::remove_dir_all(&output).and_then(|()| fs::create_dir(&output))
    }

    /// Links each model below the user's output folder, and gives the folder of links for each kind. A
    /// node that saves a model to such a folder then does not write among the user's.
    fn link_saved_models(&self, workflow: &Workflow) -> Result<Value> {
        let (from, to) = (workflow.users_folder("output"), self.0.path().join("models"));
        for kind in SAVED_MODELS {
            for_each_file(&from, kind, &to, |file, link| symlink(file, link))?;
        }
        Ok(Value::from_iter(
            SAVED_MODELS.map(|kind| (kind, to.join(kind).to_string_lossy().into_owned())),
        ))
    }

    /// Copies the user's files and folders that the workflow names, unless they are here already. A name
    /// is in `input`, unless it ends in a mark such as ` [output]`.
    pub fn copy_named_files(&self, workflow: &Workflow) -> Result<()> {
        let is_within = |name: &&str| {
            !name.is_empty()
                && Path::new(name).components().all(|it| matches!(it, Component::Normal(_)))
        };
        let texts = workflow.graph.texts();
        for kind in KINDS {
            let (from, to) = (workflow.users_folder(kind), self.0.path().join(kind));
            let mark = format!(" [{kind}]");
            let names = texts.iter().filter_map(|(_, text)| {
                text.strip_suffix(&mark).or((kind == "input").then_some(text))
            });
            for name in names.filter(is_within) {
                for_each_file(&from, name, &to, |file, copy| fs::copy(file, copy).map(drop))?;
            }
        }
        Ok(())
    }
}

/// Has `make` give each file at or below `name` in `from` a counterpart in `to`, if it has none.
fn for_each_file(
    from: &Path,
    name: &str,
    to: &Path,
    make: impl Fn(&Path, &Path) -> std::io::Result<()>,
) -> Result<()> {
    let entries = WalkDir::new(from.join(name)).follow_links(true).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let file = entry.path();
        let counterpart = to.join(file.strip_prefix(from).on_file("copy", file)?);
        if counterpart.symlink_metadata().is_err() {
            let made = fs::create_dir_all(counterpart.with_file_name(""));
            made.and_then(|()| make(file, &counterpart)).on_file("copy", file)?;
        }
    }
    Ok(())
}
