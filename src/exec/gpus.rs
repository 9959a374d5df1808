//! The GPUs that renders run on. Two models give other last bits, so their frames cannot be compared.

use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use crate::base::{Result, bail};

/// The file in which a launcher's job says, as it starts, which GPUs it has.
pub const JOB_FILE: &str = "job.txt";

/// Writes that file, whose path is `$0`: the GPUs that the job may use, and then those of its machine.
pub const JOB_PRELUDE: &str = r#"{ { echo "${CUDA_VISIBLE_DEVICES-all}"; nvidia-smi --format=csv,noheader --query-gpu=index,uuid,name; } > "$0"; } 2>/dev/null"#;

const ALL: &str = "all";

/// One machine's GPUs, as `nvidia-smi` lists them.
#[derive(Default)]
pub struct Gpus(Vec<Gpu>);

struct Gpu {
    index: String,
    uuid: String,
    model: String,
}

impl Gpus {
    /// This machine's. It has none if there is no driver to ask.
    pub fn here() -> Self {
        let mut command = Command::new("nvidia-smi");
        command.args(["--format=csv,noheader", "--query-gpu=index,uuid,name"]);
        let listing = command.output().map(|output| output.stdout).unwrap_or_default();
        Self::parse(&String::from_utf8_lossy(&listing))
    }

    fn parse(listing: &str) -> Self {
        let gpu = |line: &str| {
            let fields = line.splitn(3, ',').map(|field| field.trim().to_owned());
            let (index, uuid, model) = fields.collect_tuple()?;
            Some(Gpu { index, uuid, model })
        };
        Self(listing.lines().filter_map(gpu).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one that CUDA takes `name` for. A part of one that is split with MIG is not listed.
    fn find(&self, name: &str) -> Option<&Gpu> {
        self.0.iter().find(|gpu| gpu.index == name || gpu.uuid.starts_with(name))
    }

    /// The models that a render sees which is given `gpu`, or else whatever this process may use.
    pub fn models_for(&self, gpu: Option<&str>) -> Option<String> {
        let inherited = env::var("CUDA_VISIBLE_DEVICES").unwrap_or(ALL.to_owned());
        self.models_of(gpu.unwrap_or(&inherited))
    }

    fn models_of(&self, visible: &str) -> Option<String> {
        let names = visible.split(',').map(str::trim).filter(|name| !name.is_empty());
        let gpus = match visible {
            ALL => self.0.iter().collect_vec(),
            _ => names.filter_map(|name| self.find(name)).collect(),
        };
        let models = gpus.into_iter().map(|gpu| &gpu.model).sorted().dedup().join(" and ");
        Some(models).filter(|models| !models.is_empty())
    }

    /// Fails unless it has each of the `wanted`.
    pub fn require(&self, wanted: &[String]) -> Result<()> {
        let is_missing = |name: &&String| {
            if name.starts_with("MIG-") { self.is_empty() } else { self.find(name).is_none() }
        };
        match wanted.iter().find(is_missing) {
            Some(name) if self.is_empty() => {
                bail!("there is no GPU {name}: `nvidia-smi` finds none here; drop `--gpus`")
            }
            Some(name) => bail!("there is no GPU {name}; this machine has {}", self.listed()),
            None => Ok(()),
        }
    }

    /// Fails unless the `wanted` are known to be of one model.
    pub fn require_one_model(&self, wanted: &[String]) -> Result<()> {
        let models = wanted.iter().filter_map(|name| self.find(name)).map(|gpu| &gpu.model);
        // CUDA numbers the fastest GPU first, and `nvidia-smi` numbers them by their slots.
        let has_two_orders = !self.0.iter().map(|gpu| &gpu.model).all_equal()
            && env::var("CUDA_DEVICE_ORDER").as_deref() != Ok("PCI_BUS_ID");
        let has_numbers = wanted.iter().any(|name| name.parse::<u16>().is_ok());
        let is_ambiguous = has_two_orders && has_numbers && !wanted.iter().all_equal();
        let (rule, all) = ("renders can be compared only on one model of GPU", self.listed());
        if is_ambiguous {
            bail!(
                "{rule}. This machine has {all}, which CUDA may number in another order; name them \
                 by UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            );
        } else if !models.into_iter().all_equal() {
            bail!("{rule}, and this machine has {all}; give `--gpus` those of one model");
        }
        Ok(())
    }

    fn listed(&self) -> String {
        self.0.iter().map(|gpu| format!("{} ({})", gpu.index, gpu.model)).join(", ")
    }
}

/// The models that the launcher's job had, which made the trial in `folder`.
pub fn models_of_job(folder: &Path) -> Option<String> {
    let text = fs::read_to_string(folder.join(JOB_FILE)).ok()?;
    let (visible, listing) = text.split_once('\n')?;
    Gpus::parse(listing).models_of(visible)
}
