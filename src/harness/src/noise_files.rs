//! Keeps the values of draws, and gives a draw those that another trial lends it.

use std::fs;
use std::path::{Path, PathBuf};

use tch::{Device, Tensor};

use crate::error::Result;
use crate::protocol::Plan;

/// What one trial keeps at most of its noise and of its weights. A draw beyond that is known only
/// by its hash.
const MOST_BYTES: [usize; 2] = [1 << 30, 64 << 20];
const MOST_FILES: usize = 50_000;

/// The files of one trial. Each has one draw, and is named for it.
pub struct NoiseFiles {
    folder: Option<PathBuf>,
    loans: Option<PathBuf>,
    bytes_left: [usize; 2],
    files_left: usize,
}

impl NoiseFiles {
    pub fn new(plan: &Plan, trial: &Path) -> Self {
        let (folder, loans) = (plan.keeps_noise.then(|| trial.join("noise")), plan.loans.clone());
        Self { folder, loans, bytes_left: MOST_BYTES, files_left: MOST_FILES }
    }

    pub fn are_used(&self) -> bool {
        self.folder.is_some() || self.loans.is_some()
    }

    /// Keeps the values of `drawn`, and overwrites them with any that are lent to it.
    pub fn exchange(&mut self, name: &str, is_weight: bool, drawn: &mut Tensor) -> Result<()> {
        let bytes_left = &mut self.bytes_left[usize::from(is_weight)];
        if let Some(folder) = self.folder.as_ref().filter(|_| self.files_left.min(*bytes_left) > 0)
        {
            let values = drawn.f_detach()?.f_to_device(Device::Cpu)?.f_contiguous()?;
            let bytes = values.numel() * values.f_kind()?.elt_size_in_bytes();
            (*bytes_left, self.files_left) =
                (bytes_left.saturating_sub(bytes), self.files_left - 1);
            fs::create_dir_all(folder)?;
            Tensor::write_safetensors(&[("0", values)], folder.join(name))?;
        }
        let loan = self.loans.as_ref().map(|folder| folder.join(name)).filter(|it| it.exists());
        for (_, lent) in loan.map(Tensor::read_safetensors).transpose()?.unwrap_or_default() {
            drawn.f_copy_(&lent.f_reshape(drawn.size())?)?;
        }
        Ok(())
    }
}
