//! The random generator that tch lacks.

use parking_lot::ReentrantMutex;
use tch::Device;

use crate::error::Result;
use crate::tap::{self, Value, ffi};

/// The lock that a scope holds while it borrows a default generator, of which each device has one.
static SCOPE: ReentrantMutex<()> = ReentrantMutex::new(());

/// A torch generator: it draws the same numbers as `torch.Generator` in Python.
///
/// It works outside seedprobe too, so the sampler that is probed can be the one that is shipped.
pub struct Generator {
    pub(crate) value: Value,
    device: Device,
}

impl Generator {
    /// Makes a generator on the CPU or a CUDA device. Until it is seeded it draws the same numbers
    /// in every process, as torch's does.
    pub fn new(device: Device) -> Result<Self> {
        if device.is_cuda() {
            tap::load_cuda()?;
        }
        let gpu = tap::gpu_index(device)?;
        Ok(Self { value: Value::made_by(|it| ffi::seedprobe_generator_new(gpu, it))?, device })
    }

    /// The device whose draws this generator can serve.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Restarts the generator from `seed`. On the CPU, torch uses only its low 32 bits.
    pub fn manual_seed(&mut self, seed: u64) -> Result<()> {
        Ok(ffi::seedprobe_generator_seed(&self.value, seed).check()?)
    }

    /// Runs `draws` with this generator in place of its device's default one, since no tch op takes
    /// a generator. The default generator is left as it was, even after a panic.
    ///
    /// The exchange holds for every thread. Scopes nest, and those on other threads wait.
    ///
    /// # Panics
    /// If libtorch refuses to read or set a generator's state.
    pub fn scope<T>(&mut self, draws: impl FnOnce() -> T) -> T {
        struct Lent<'a>(&'a Value);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                swap_with_default(self.0);
            }
        }

        let _exclusive = SCOPE.lock();
        swap_with_default(&self.value);
        let _lent = Lent(&self.value);
        draws()
    }
}

fn swap_with_default(generator: &Value) {
    let swapped = ffi::seedprobe_generator_swap(generator).check();
    swapped.expect("libtorch should exchange generator states");
}

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Generator").field("device", &self.device).finish_non_exhaustive()
    }
}
