//! The tch harness of seedprobe: it watches a renderer's random draws and replaces chosen ones.
//!
//! To probe a renderer written with tch, implement [`Renderer`], call [`run`] from `main`, and
//! give the binary to `seedprobe check --harness`.
//!
//! ```no_run
//! use seedprobe_tch::{Generator, Renderer, Result, Setup};
//! use tch::{Device, Kind, Tensor};
//!
//! struct Static(Device);
//!
//! impl Renderer for Static {
//!     fn load(setup: &Setup) -> Result<Self> {
//!         Ok(Self(setup.device()))
//!     }
//!
//!     fn render(&mut self, _seed: u64, generator: &mut Generator) -> Result<Vec<Tensor>> {
//!         let video = generator.scope(|| Tensor::rand([8, 3, 32, 32], (Kind::Float, self.0)));
//!         Ok(vec![video])
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     seedprobe_tch::run::<Static>()
//! }
//! ```
//!
//! A program that already has a command line needs only [`watch`].

#![deny(unsafe_code, missing_docs)]

mod chain;
mod channel;
mod device;
mod error;
mod generator;
mod loaded;
mod locator;
mod noise_files;
mod output_file;
mod protocol;
mod recorder;
mod renderer;
mod replacements;
mod session;
#[allow(unsafe_code)]
mod tap;
mod torchscript;
mod trial;

pub use error::Result;
pub use generator::Generator;
pub use renderer::{Renderer, Setup, run};
#[doc(hidden)]
pub use torchscript::run_torchscript;
pub use trial::watch;
