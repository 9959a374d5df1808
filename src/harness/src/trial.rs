//! One trial from start to end: read the plan, start watching, render, write the output.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use nix::sys::{prctl, signal::Signal};
use tch::{Device, Kind, Tensor};

use crate::chain::Language;
use crate::device::Choice;
use crate::error::{Refusal, Result, refuse};
use crate::locator::Locator;
use crate::protocol::{self, Event, Events, OUTPUT_FILE, PLAN_VARIABLE, Plan, Seeder};
use crate::recorder::Recorder;
use crate::{Generator, Renderer, Setup, device, renderer, tap};

/// A loaded renderer: a seed in, tensors out.
pub type Render = Box<dyn FnMut(u64) -> Result<Vec<Tensor>>>;
type Load = fn(&Plan, Device, &Events) -> Result<Render>;

pub const RECORDER: &str = concat!("seedprobe-tch ", env!("CARGO_PKG_VERSION"));

pub fn run(language: Language, load: Load) -> ExitCode {
    let Some(plan_file) = std::env::var_os(PLAN_VARIABLE).map(PathBuf::from) else {
        let usage = match language {
            Language::TorchScript => "MODEL.pt",
            Language::Rust => "--harness THIS_PROGRAM",
        };
        eprintln!("{RECORDER}: seedprobe starts this program; run `seedprobe check {usage}`");
        return ExitCode::from(2);
    };
    // If seedprobe is killed outright, it cannot end this process itself.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);

    let dir = plan_file.parent().unwrap_or(Path::new("."));
    let outcome = Events::open(dir).map_err(Into::into).and_then(|events| {
        events.emit(&Event::Hello { protocol: protocol::VERSION, recorder: RECORDER });
        without_panic(|| render(&plan_file, dir, &events, language, load)).inspect_err(|error| {
            if let Some(Refusal(message)) = error.downcast_ref() {
                events.emit(&Event::Refused { message });
            }
        })
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Makes a panic's message the last line of the log, which a long backtrace would otherwise be.
fn without_panic(action: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref().copied()).unwrap_or_default();
        // libtorch appends its own backtrace to the errors that tch panics with.
        let cause = message.split("Exception raised from").next().unwrap_or(message);
        Err(format!("panicked: {cause}").into())
    })
}

/// Reads the plan, chooses the device, and starts to watch.
pub fn start(file: &Path, events: &Events, language: Language) -> Result<(Plan, Choice)> {
    let plan = match serde_json::from_slice::<Plan>(&std::fs::read(file)?) {
        Ok(plan) if plan.protocol == protocol::VERSION => plan,
        _ => return refuse(format!("{RECORDER} cannot read this seedprobe's plan; upgrade it")),
    };
    device::check_libtorch()?;
    let choice = device::choose(plan.device.as_deref())?;
    if plan.watch {
        let mut recorder = Recorder::new(events.try_clone()?, language, &plan.interventions);
        recorder.describes = plan.describe;
        tap::install(recorder, choice.device)?;
    }
    plan.flags.iter().try_for_each(|flag| tap::turn_on(flag, plan.warn_only))?;
    if let Some(ops) = plan.locate.clone() {
        let folder = file.parent().unwrap_or(Path::new("."));
        tap::watch_ops(Locator::new(ops, folder, events.try_clone()?)?)?;
    }
    Ok((plan, choice))
}

/// The environment is reported last, since the renderer may have changed libtorch's settings.
pub fn finish(events: &Events, choice: &Choice) -> Result<()> {
    if let Some(clock) = tap::with_recorder(|recorder| recorder.clock) {
        events.emit(&Event::Clock { clock, ended: protocol::now() });
    }
    tap::locator().map_or(Ok(()), Locator::finish)?;
    events.emit(&Event::Environment {
        torch: device::BUILT_WITH_TORCH,
        libtorch: &tap::libtorch_dir().map(Path::to_string_lossy).unwrap_or_default(),
        device: &device::name(choice.device),
        fallback: choice.fallback.as_deref(),
        cuda_loaded: choice.cuda_loaded,
        threads: tch::get_num_threads(),
        settings: &tap::settings(choice.device.is_cuda())?,
    });
    Ok(tap::finish()?)
}

fn render(file: &Path, dir: &Path, events: &Events, language: Language, load: Load) -> Result<()> {
    let (plan, choice) = start(file, events, language)?;
    let load = if plan.self_test { renderer::load::<SelfTest> } else { load };
    let mut render = load(&plan, choice.device, events)?;
    let started = Instant::now();
    let mut output = Vec::new();
    for &seed in &plan.seeds {
        events.emit(&Event::Call { seed });
        tap::with_recorder(|recorder| recorder.clock.began = Some(protocol::now()));
        output = render(seed)?.iter().map(on_cpu).collect::<Result<_>>()?;
    }
    let seconds = started.elapsed().as_secs_f64();
    finish(events, &choice)?;

    if output.is_empty() {
        return refuse("the renderer returned no tensor; return an image, a video or a list");
    }
    let named: Vec<_> = output.iter().enumerate().map(|(i, it)| (i.to_string(), it)).collect();
    Tensor::write_safetensors(&named, dir.join(OUTPUT_FILE))?;
    events.end(seconds);
    Ok(())
}

fn on_cpu(tensor: &Tensor) -> Result<Tensor> {
    use Kind::{BFloat16, Bool, Double, Float, Half, Int, Int8, Int16, Int64, Uint8};
    match tensor.f_kind() {
        Ok(Uint8 | Int8 | Int16 | Int | Int64 | Half | BFloat16 | Float | Double | Bool) => {
            Ok(tensor.f_detach()?.f_to_device(Device::Cpu)?.f_contiguous()?)
        }
        _ => refuse("the renderer returned a type that is no picture; convert it with `.float()`"),
    }
}

/// Runs a seeding that the harness makes on the renderer's behalf.
pub fn as_harness<T>(seeding: impl FnOnce() -> T) -> T {
    tap::with_recorder(|recorder| recorder.seeder = Seeder::Harness);
    let result = seeding();
    tap::with_recorder(|recorder| recorder.seeder = Seeder::Renderer);
    result
}

pub fn refuse_unknown_args(plan: &Plan, known: &[&str]) -> Result<()> {
    let Some(name) = plan.args.keys().find(|name| !known.contains(&name.as_str())) else {
        return Ok(());
    };
    let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    refuse(format!("the renderer has no argument `{name}` for `--arg` to set; it takes: {takes}"))
}

/// What `seedprobe doctor` renders: one draw from an explicit generator.
struct SelfTest;

impl Renderer for SelfTest {
    fn load(_: &Setup) -> Result<Self> {
        Ok(Self)
    }

    fn render(&mut self, _: u64, generator: &mut Generator) -> Result<Vec<Tensor>> {
        let options = (Kind::Float, generator.device());
        Ok(vec![generator.scope(|| Tensor::f_rand([3, 16, 16], options))?])
    }
}
