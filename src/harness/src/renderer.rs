//! What a renderer written in Rust implements.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::process::ExitCode;
use std::str::FromStr;

use tch::{Device, Tensor};

use crate::chain::Language;
use crate::error::{Result, refuse};
use crate::generator::Generator;
use crate::protocol::{Events, Plan};
use crate::session;
use crate::trial::{self, Model, Render};

/// A renderer that `seedprobe check --harness` can probe.
///
/// It is loaded once and then renders many trials, unless it turns out to keep state between them.
pub trait Renderer: Sized {
    /// Loads the weights onto [`Setup::device`]. Draws made here are watched too.
    fn load(setup: &Setup) -> Result<Self>;

    /// Renders once, and returns images, batches or videos. `generator` is on the chosen device
    /// and already has `seed`; use whichever of the two the real sampler takes.
    fn render(&mut self, seed: u64, generator: &mut Generator) -> Result<Vec<Tensor>>;
}

/// What the probe asks of a renderer.
#[derive(Debug)]
pub struct Setup {
    device: Device,
    args: BTreeMap<String, String>,
    asked_for: RefCell<BTreeSet<String>>,
}

impl Setup {
    /// The device to render on: the first GPU unless there is none or `--device` names another.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The value of `--arg NAME=VALUE`, if it was given. An argument that [`Renderer::load`] never
    /// asks for is refused as a misspelling.
    pub fn arg<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.asked_for.borrow_mut().insert(name.to_owned());
        let Some(text) = self.args.get(name) else { return Ok(None) };
        match text.parse() {
            Ok(value) => Ok(Some(value)),
            Err(error) => refuse(format!("cannot use `--arg {name}={text}`: {error}")),
        }
    }
}

/// Runs the trials that `seedprobe` started this process for. Call it first thing in `main`.
pub fn run<R: Renderer + 'static>() -> ExitCode {
    trial::run(Language::Rust, load::<R>)
}

pub(crate) fn load<R: Renderer + 'static>(
    plan: &Plan,
    device: Device,
    _: &Events,
) -> Result<Render> {
    let setup = Setup { device, args: plan.args.clone(), asked_for: RefCell::default() };
    let renderer = R::load(&setup)?;
    let known = setup.asked_for.into_inner();
    plan.refuse_unknown_args(&known.iter().map(String::as_str).collect::<Vec<_>>())?;
    Ok(Box::new(OnDevice(renderer, device)))
}

/// A renderer, and the device that it was loaded onto.
struct OnDevice<R>(R, Device);

impl<R: Renderer> Model for OnDevice<R> {
    fn render(&mut self, seed: u64) -> Result<Vec<Tensor>> {
        let mut generator = Generator::new(self.1)?;
        session::as_harness(|| generator.manual_seed(seed))?;
        self.0.render(seed, &mut generator)
    }
}
