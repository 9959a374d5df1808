//! An owned `at::Generator`.

use tch::Device;

use super::{ffi, gpu_index};

pub struct RawGenerator(pub(super) *mut ffi::Generator);

// SAFETY: an `at::Generator` is a counted pointer tied to no thread, and the shim takes its mutex.
unsafe impl Send for RawGenerator {}

impl RawGenerator {
    pub fn new(device: Device) -> Result<Self, String> {
        let mut made = std::ptr::null_mut();
        ffi::seedprobe_generator_new(gpu_index(device)?, &mut made).check()?;
        Ok(Self(made))
    }

    pub fn seed(&mut self, seed: u64) -> Result<(), String> {
        // SAFETY: the pointer is valid until `drop`.
        unsafe { ffi::seedprobe_generator_seed(self.0, seed) }.check()
    }

    /// Exchanges states with the default generator of the same device.
    pub fn swap_with_default(&mut self) -> Result<(), String> {
        // SAFETY: the pointer is valid until `drop`.
        unsafe { ffi::seedprobe_generator_swap(self.0) }.check()
    }
}

impl Drop for RawGenerator {
    fn drop(&mut self) {
        // SAFETY: made by `seedprobe_generator_new`, and freed only here.
        unsafe { ffi::seedprobe_generator_free(self.0) }
    }
}

/// Seeds the default generator of the CPU and of every GPU.
pub fn seed_defaults(seed: u64) -> Result<(), String> {
    ffi::seedprobe_seed_defaults(seed).check()
}
