//! The random generator that tch lacks.

use parking_lot::ReentrantMutex;
use tch::Device;

use crate::error::Result;
use crate::tap::{self, RawGenerator};

/// A scope borrows the default generator, of which each device has only one.
static SCOPE: ReentrantMutex<()> = ReentrantMutex::new(());

/// A torch generator: it draws the same numbers as `torch.Generator` in Python.
///
/// It works outside seedprobe too, so the sampler that is probed can be the one that is shipped.
pub struct Generator {
    raw: RawGenerator,
    device: Device,
}

impl Generator {
    /// Makes a generator on the CPU or a CUDA device. Until it is seeded it draws the same numbers
    /// in every process, as torch's does.
    pub fn new(device: Device) -> Result<Self> {
        if device.is_cuda() {
            tap::load_cuda()?;
        }
        Ok(Self { raw: RawGenerator::new(device)?, device })
    }

    /// The device whose draws this generator can serve.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Restarts the generator from `seed`. On the CPU, torch uses only its low 32 bits.
    pub fn manual_seed(&mut self, seed: u64) -> Result<()> {
        Ok(self.raw.seed(seed)?)
    }

    /// Runs `draws` with this generator in place of its device's default one, since no tch op takes
    /// a generator. The default generator is left as it was, even after a panic.
    ///
    /// The exchange holds for every thread. Scopes nest, and those on other threads wait.
    ///
    /// # Panics
    /// If libtorch refuses to read or set a generator's state.
    pub fn scope<T>(&mut self, draws: impl FnOnce() -> T) -> T {
        struct Lent<'a>(&'a mut RawGenerator);
        impl Lent<'_> {
            fn swap(&mut self) {
                self.0.swap_with_default().expect("libtorch should exchange generator states");
            }
        }
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.swap();
            }
        }

        let _exclusive = SCOPE.lock();
        let mut lent = Lent(&mut self.raw);
        lent.swap();
        draws()
    }
}

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Generator").field("device", &self.device).finish_non_exhaustive()
    }
}
