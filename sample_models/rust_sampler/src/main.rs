//! A DDPM sampling loop in Rust around the sample model's networks.
//!
//! `--arg model=FILE` names any exported sample. `--arg leak=true` draws the step noise outside
//! the generator's scope, which is the easiest mistake to make with tch.

use std::process::ExitCode;

use seedprobe_tch::{Generator, Renderer, Result, Setup};
use tch::{CModule, IValue, Kind, Tensor};

const SHAPE: [i64; 5] = [1, 8, 4, 8, 8];
const STEPS: i64 = 12;

struct Sampler {
    networks: CModule,
    leak: bool,
}

impl Renderer for Sampler {
    fn load(setup: &Setup) -> Result<Self> {
        let model: String = setup.arg("model")?.ok_or("pass `--arg model=FILE`")?;
        // On a GPU, the JIT fuses ops after the first calls, and later renders would differ from the first.
        tch::jit::set_tensor_expr_fuser_enabled(false);
        let networks = CModule::load_on_device(model, setup.device())?;
        Ok(Self { networks, leak: setup.arg("leak")?.unwrap_or(false) })
    }

    fn render(&mut self, _seed: u64, generator: &mut Generator) -> Result<Vec<Tensor>> {
        let options = (Kind::Float, generator.device());
        let mut latents = generator.scope(|| Tensor::randn(SHAPE, options));
        for index in 0..STEPS {
            let noise = if self.leak {
                latents.randn_like()
            } else {
                generator.scope(|| latents.randn_like())
            };
            let arguments = [IValue::Tensor(latents), IValue::Int(index), IValue::Tensor(noise)];
            latents = self.networks.method_is("step", &arguments)?.try_into()?;
        }
        Ok(vec![self.networks.method_ts("decode", &[latents])?])
    }
}

fn main() -> ExitCode {
    seedprobe_tch::run::<Sampler>()
}
