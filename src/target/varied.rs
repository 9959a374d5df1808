//! Makes one side of a comparison: the target, with one value for the thing that is varied.

use std::path::{Path, PathBuf};

use super::{Device, Renderer, Target, TargetSettings, words};
use crate::base::{Error, Result, bail, secrets};

/// The arguments that a diffusers pipeline is loaded with, and not called with.
const LOADING_ARGUMENTS: &str =
    "torch_dtype dtype variant revision device_map config pipeline scheduler lora offload";

/// What is varied, and the value that one side has for it.
#[derive(Clone, Debug)]
pub struct Varied {
    pub name: String,
    pub value: String,
}

impl Varied {
    /// `text` with the value for each `{NAME}`, if it has one. `{{NAME}}` and `${NAME}` are none.
    pub fn fill(&self, text: &str) -> Option<String> {
        let (placeholder, mut filled) = (format!("{{{}}}", self.name), text.to_owned());
        let mut is_used = false;
        for (start, _) in text.rmatch_indices(&placeholder) {
            let end = start + placeholder.len();
            let (before, after) = (&text[..start], &text[end..]);
            if !(before.ends_with('$') || before.ends_with('{') && after.starts_with('}')) {
                filled.replace_range(start..end, &self.value);
                is_used = true;
            }
        }
        is_used.then_some(filled)
    }

    /// Fills each text, and says whether any had the placeholder.
    fn fill_all<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) -> bool {
        texts.into_iter().filter_map(|text| self.fill(text).map(|it| *text = it)).count() > 0
    }

    /// Fills a command. A word that an empty value leaves empty is dropped, so that a side can do
    /// without an option.
    fn fill_words(&self, words: &mut Vec<String>) -> bool {
        let count = words.len();
        words.retain(|word| self.fill(word).is_none_or(|filled| !filled.is_empty()));
        self.fill_all(&mut *words) || words.len() < count
    }

    /// Fills whatever decides what is loaded. A command that follows `--serve` is only a client.
    fn fill_loading(&self, model: &mut Option<PathBuf>, how: &mut TargetSettings) -> bool {
        let paths = model.iter_mut().chain(how.kinds.values_mut()).chain(&mut how.server.comfyui);
        let paths = paths.filter_map(|path| self.fill(path.to_str()?).map(|it| *path = it.into()));
        let mut is_used = paths.count() > 0;
        is_used |= self.fill_all(how.args.iter_mut().map(|it| &mut it.1));
        if let Some(serve) = &mut how.server.serve {
            let mut words = words(serve).unwrap_or_default();
            if self.fill_words(&mut words) {
                *serve = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
                is_used = true;
            }
        } else {
            is_used |= self.fill_words(&mut how.command.command);
        }
        is_used
    }

    /// The side's target, and whether it can take its value in a process that another side loaded.
    pub fn target(
        &self,
        folder: PathBuf,
        model: Option<&Path>,
        mut how: TargetSettings,
    ) -> Result<(Target, bool)> {
        let (Self { name, value }, mut model) = (self, model.map(Path::to_owned));
        let is_command = how.given_kinds(model.as_deref()) == ["a command"];
        match &**name {
            "out" | "template" | "port" => {
                bail!("seedprobe fills {{{name}}} itself; vary another name")
            }
            "device" => how.device = Some(Device::try_from(value.clone()).map_err(Error::Input)?),
            "python" if !is_command => how.python = Some(value.into()),
            _ => {
                let needs_load = self.fill_loading(&mut model, &mut how);
                let in_client =
                    how.server.serve.is_some() && self.fill_words(&mut how.command.command);
                return self.filled_target(folder, model, how, needs_load, in_client);
            }
        }
        let target = Target::resolve(folder, model.as_deref(), how)?;
        // A function that chooses its own device would fall back to the CPU on both sides.
        if target.device.as_ref().is_some_and(|it| !it.is_cpu()) && !target.may_have_gpu() {
            bail!("cannot compare on CUDA: no CUDA device found");
        }
        Ok((target, false))
    }

    fn filled_target(
        &self,
        folder: PathBuf,
        model: Option<PathBuf>,
        mut how: TargetSettings,
        needs_load: bool,
        in_client: bool,
    ) -> Result<(Target, bool)> {
        let Self { name, value } = self;
        self.fill_all(how.command.output.iter_mut().chain(&mut how.server.ready));
        let template =
            how.command.template.as_ref().map(|it| std::fs::read_to_string(folder.join(it)));
        let in_template = template.and_then(|text| self.fill(&text.ok()?)).is_some();
        how.command.varied = Some(self.clone());
        let is_placed = needs_load || in_client || in_template;
        let takes_arguments = how.command.command.is_empty() && how.server.comfyui.is_none();
        if takes_arguments && !is_placed {
            how.args.push((name.clone(), value.clone()));
        }

        let mut target = Target::resolve(folder, model.as_deref(), how)?;
        let is_read_at_each_call = match &mut target.renderer {
            _ if is_placed => !needs_load && target.server.is_some(),
            Renderer::Command(_) => bail!("the command never uses `{name}`; put {{{name}}} in it"),
            Renderer::Workflow(workflow) => workflow.graph.set(name, value).map(|()| true)?,
            // A pipeline reads the files that its arguments name as it loads, and a secret has no place in a plan.
            Renderer::Python(entry) => {
                let is_loaded = LOADING_ARGUMENTS.split(' ').any(|it| it == name)
                    || value.split(['"', '\'']).any(|it| target.folder.join(it).is_file());
                !(entry.loader == "diffusers" && is_loaded) && secrets::hide(value) == *value
            }
            Renderer::TorchScript(_) | Renderer::Attached(_) => true,
            Renderer::Rust(_) | Renderer::SelfTest => false,
        };
        target.call_argument = Some(name.clone()).filter(|_| is_read_at_each_call);
        Ok((target, is_read_at_each_call))
    }
}

#[cfg(test)]
#[path = "../../tests/unit/target/varied.rs"]
mod tests;
