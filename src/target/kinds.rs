//! The kinds of target that have an option, and a key of the same name in a probe file.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Renderer;
use crate::base::{OnFile, Result, bail, base_name, shown_path};

/// Calls a macro with the table of kinds. A line has the key, the resolver, what messages call the
/// kind, and the option's value and help.
macro_rules! with_kinds {
    ($then:ident) => {
        $then! {
            harness: rust_program, "a harness", "PROGRAM", "Probe a Rust renderer built on seedprobe-tch, in place of a model";
            call: python_function, "`--call`", "FILE.py:FUNCTION", "Probe a Python function";
            diffusers: python_loader, "`--diffusers`", "ID_OR_FOLDER", "Probe a diffusers pipeline, or a single-file checkpoint";
        }
    };
}
pub(crate) use with_kinds;

/// One line of the table.
pub struct TargetKind {
    pub key: &'static str,
    pub noun: &'static str,
    /// Makes the renderer from the key, its value, and the folder that paths start from.
    pub resolve: fn(&'static str, &Path, &Path) -> Result<Renderer>,
}

macro_rules! declare_options {
    ($($key:ident: $resolve:ident, $noun:literal, $value:literal, $help:literal;)*) => {
        #[derive(Args, Clone, Debug, Default)]
        pub struct KindOptions {
            $(#[arg(long, value_name = $value, help = $help)] pub $key: Option<PathBuf>,)*
        }

        impl KindOptions {
            pub const KEYS: &[&str] = &[$(stringify!($key)),*];

            pub fn values_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
                [$(self.$key.as_mut()),*].into_iter().flatten()
            }

            /// Each kind that is given, with its value.
            pub fn given(&self) -> impl Iterator<Item = (TargetKind, &Path)> {
                let kinds = [$(TargetKind { key: stringify!($key), noun: $noun, resolve: $resolve }),*];
                let pairs = kinds.into_iter().zip([$(self.$key.as_deref()),*]);
                pairs.filter_map(|(kind, value)| Some((kind, value?)))
            }
        }
    };
}
with_kinds!(declare_options);

/// What the Python agent loads and calls.
#[derive(Debug)]
pub struct Entry {
    /// The module in the agent's `render` package that loads it.
    pub loader: &'static str,
    pub value: PathBuf,
    /// The file that holds its code or its weights, if one does.
    pub file: Option<PathBuf>,
    /// Whether `value` is a name, such as a model's on a hub, and not a path of this machine.
    pub is_portable: bool,
}

fn rust_program(_: &str, program: &Path, _: &Path) -> Result<Renderer> {
    Ok(Renderer::Rust(program.into()))
}

/// Resolves any kind whose value the agent's loader of the same name can take as it is.
fn python_loader(loader: &'static str, value: &Path, folder: &Path) -> Result<Renderer> {
    let is_portable = !folder.join(value).exists();
    Ok(Renderer::Python(Entry { loader, value: value.into(), file: None, is_portable }))
}

fn python_function(loader: &'static str, value: &Path, folder: &Path) -> Result<Renderer> {
    let call = value.to_string_lossy();
    let Some((file, _)) = call.rsplit_once(':') else {
        bail!("`--call {call}` names no function; write FILE.py:FUNCTION");
    };
    let file = Some(folder.join(file));
    Ok(Renderer::Python(Entry { loader, value: value.into(), file, is_portable: false }))
}

/// Resolves a model's file, which is given without an option.
pub fn model_file(path: &Path) -> Result<Renderer> {
    if let Some(cause) = why_no_model(path) {
        bail!("{} {cause}", shown_path(path));
    }
    let model =
        std::fs::File::open(path).and_then(|_| path.canonicalize()).on_file("read", path)?;
    if model.extension().is_none_or(|it| it != "pt2") {
        return Ok(Renderer::TorchScript(model));
    }
    let file = Some(model.clone());
    Ok(Renderer::Python(Entry { loader: "export", value: model, file, is_portable: false }))
}

fn why_no_model(path: &Path) -> Option<&'static str> {
    Some(if path.extension().is_some_and(|extension| extension == "py") {
        "is a Python program; probe it with `-- python FILE.py --seed {seed} --out {out}`, or with \
         `--call FILE.py:FUNCTION`"
    } else if path.extension().is_some_and(|it| it == "json" || it == "png") {
        "is no model; if it is a ComfyUI workflow, pass `--comfyui DIR`"
    } else if base_name(path).to_lowercase().ends_with(".toml.txt") {
        "has `.txt` after `.toml`; rename it if it is a probe file"
    } else if path.try_exists().is_ok_and(|exists| !exists) {
        "does not exist; give a TorchScript model, a probe file or a folder of them"
    } else if path.is_dir() {
        "is a folder; give one model or one probe file"
    } else if !path.is_file() {
        "is not a file that can be read for each render; save the model to one"
    } else {
        return None;
    })
}
