//! The arguments that name a renderer, which every command that renders takes.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::base::Result;
use crate::experiment::{CheckSettings, CompareSettings, Comparison, Probe};
use crate::target::{KindOptions, TargetSettings};

#[derive(Args)]
pub struct TargetArguments {
    /// A TorchScript or .pt2 model, a ComfyUI workflow, a probe file, or (for `check`) a folder of probe files
    #[arg(required_unless_present_any = [KindOptions::KEYS, &["command", "attached", "serve", "comfyui"]].concat())]
    #[arg(help_heading = None)]
    target: Option<PathBuf>,
    #[command(flatten)]
    renderer: TargetSettings,
}

impl TargetArguments {
    pub fn path(&self) -> Option<&Path> {
        self.target.as_deref()
    }

    pub fn settings(&self) -> &TargetSettings {
        &self.renderer
    }

    /// The files that a report must not take the place of.
    pub fn inputs(&self) -> Vec<&Path> {
        self.path().into_iter().chain(self.renderer.command.template.as_deref()).collect()
    }

    /// For a command that does not check.
    pub fn load(&self) -> Result<Probe> {
        self.load_from(self.path(), CheckSettings::default())
    }

    pub fn load_comparison(&self, settings: CompareSettings) -> Result<Comparison> {
        Comparison::load(self.path(), self.renderer.clone(), settings)
    }

    pub fn load_from(&self, path: Option<&Path>, check: CheckSettings) -> Result<Probe> {
        Probe::load(path, self.renderer.clone(), check)
    }
}
