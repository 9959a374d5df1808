//! The two kinds of process that run a trial. One reads the plan, renders in a session and writes
//! the output. The other is an existing program, which is only watched.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Once};
use std::time::Instant;

use nix::sys::{prctl, signal::Signal};
use tch::{Device, Kind, Tensor};

use crate::chain::Language;
use crate::error::{Refusal, Result, refuse};
use crate::protocol::{self, Event, Events, OUTPUT_FILE, Plan, RECORDER};
use crate::session::{Session, seed_defaults, with_recorder};
use crate::{Generator, Renderer, Setup, renderer};

/// A loaded renderer: a seed in, tensors out.
pub type Render = Box<dyn FnMut(u64) -> Result<Vec<Tensor>>>;
type Load = fn(&Plan, Device, &Events) -> Result<Render>;

/// The `main` of a process that renders. The environment names the plan.
pub fn run(language: Language, load: Load) -> ExitCode {
    let Some(plan_file) = protocol::plan_file() else {
        let usage = match language {
            Language::TorchScript => "MODEL.pt",
            Language::Rust => "--harness THIS_PROGRAM",
        };
        eprintln!("{RECORDER}: seedprobe starts this program; run `seedprobe check {usage}`");
        return ExitCode::from(2);
    };
    // If seedprobe is killed outright, it cannot end this process itself.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);

    let result = Events::beside(&plan_file).map_err(Into::into).and_then(|events| {
        without_panic(|| render(&plan_file, &events, language, load)).inspect_err(|error| {
            if let Some(Refusal(message)) = error.downcast_ref() {
                events.emit(Event::Refused { message: message.clone() });
            }
        })
    });
    match result {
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

fn render(plan_file: &Path, events: &Arc<Events>, language: Language, load: Load) -> Result<()> {
    let plan = Plan::read(plan_file)?;
    let session = Session::begin(&plan, events, language)?;
    let load = if plan.self_test { renderer::load::<SelfTest> } else { load };
    let mut render = load(&plan, session.device, events)?;
    let started = Instant::now();
    let mut output = Vec::new();
    for &seed in &plan.seeds {
        events.emit(Event::Call { seed });
        with_recorder(|recorder| recorder.clock.began = Some(protocol::now()));
        output = render(seed)?.iter().map(on_cpu).collect::<Result<_>>()?;
    }
    let seconds = started.elapsed().as_secs_f64();
    session.end()?;

    if output.is_empty() {
        return refuse("the renderer returned no tensor; return an image, a video or a list");
    }
    let named: Vec<_> = output.iter().enumerate().map(|(i, it)| (i.to_string(), it)).collect();
    Tensor::write_safetensors(&named, events.folder.join(OUTPUT_FILE))?;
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

/// Lets `seedprobe check -- PROGRAM --seed {seed} --out {out}` watch this program's draws.
///
/// Call it first thing in `main`. It does nothing unless seedprobe started the program.
pub fn watch() {
    static ONCE: Once = Once::new();
    let Some(plan_file) = protocol::plan_file() else { return };
    ONCE.call_once(|| {
        if let Err(error) = watch_until_exit(&plan_file) {
            eprintln!("{RECORDER}: {error}");
            std::process::exit(1);
        }
    });
}

fn watch_until_exit(plan_file: &Path) -> Result<()> {
    let events = Events::beside(plan_file)?;
    let (session, plan) = Plan::read(plan_file)
        .and_then(|plan| Ok((Session::begin(&plan, &events, Language::Rust)?, plan)))
        .inspect_err(|error| events.emit(Event::Refused { message: error.to_string() }))?;
    let launcher = std::env::var("SEEDPROBE_PARENT").ok().and_then(|pid| pid.parse().ok());
    if std::os::unix::process::parent_id() != launcher.unwrap_or(plan.probe_pid) {
        events.emit(Event::Unseen { what: "whatever started the tch program".into(), name: None });
    }
    if let Some(&seed) = plan.seeds.last().filter(|_| plan.inject_seed) {
        seed_defaults(seed)?;
    }
    let started = Instant::now();
    session.end_at_exit(move || events.end(started.elapsed().as_secs_f64()));
    Ok(())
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
