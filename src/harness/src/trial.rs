//! The two kinds of process that run trials. One loads a renderer, and for each plan renders in a
//! session and writes the output. The other is an existing program, which is only watched.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Once};
use std::time::Instant;

use nix::sys::{prctl, signal::Signal};
use tch::{Device, Kind, Tensor};

use crate::chain::Language;
use crate::channel::Channel;
use crate::error::{Refusal, Result, refuse};
use crate::loaded::Loaded;
use crate::output_file;
use crate::protocol::{self, Event, Events, Kept, OUTPUT_FILE, Plan, RECORDER};
use crate::recorder::Recorder;
use crate::session::{Session, seed_defaults, with_recorder};
use crate::tap::Held;
use crate::{Generator, Renderer, Setup, renderer};

/// A renderer that has been loaded.
pub trait Model {
    fn render(&mut self, seed: u64) -> Result<Vec<Tensor>>;

    /// Takes the arguments of a later plan, if it reads them at each call.
    fn take_arguments(&mut self, _: &Plan) -> Result<()> {
        Ok(())
    }

    /// What it holds from one call to the next, as far as that can be seen.
    fn state(&self) -> Result<Vec<Held>> {
        Ok(Vec::new())
    }
}

pub type Render = Box<dyn Model>;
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

    let events = match Events::beside(&plan_file) {
        Ok(events) => events,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let has_failed = fails(&events, || load_and_render(&plan_file, &events, language, load));
    ExitCode::from(u8::from(has_failed))
}

/// Runs `action`, and tells seedprobe of its error, if it has one.
fn fails(events: &Events, action: impl FnOnce() -> Result<()>) -> bool {
    let Err(error) = without_panic(action) else { return false };
    if let Some(Refusal(message)) = error.downcast_ref() {
        events.emit(Event::Refused { message: message.clone() });
    }
    eprintln!("{error}");
    true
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

/// Makes the first plan's trial. If the process is to stay, it then makes each one that is asked for.
fn load_and_render(
    plan_file: &Path,
    events: &Arc<Events>,
    language: Language,
    load: Load,
) -> Result<()> {
    let (mut plan, mut events) = (Plan::read(plan_file)?, events.clone());
    let channel = plan.stays.then(Channel::from_input).transpose()?;
    let mut session = Session::begin(&plan, &events, language)?;
    let load = if plan.self_test { renderer::load::<SelfTest> } else { load };
    let mut model = load(&plan, session.device, &events)?;
    let Some(mut channel) = channel else {
        return make_calls(&mut *model, &plan, session, &events);
    };

    let mut loaded = Loaded::of(&session)?;
    loop {
        let latest = session.state.clone();
        let has_failed = fails(&events, || make_calls(&mut *model, &plan, session, &events));
        let Some(plan_file) = channel.reply_and_wait(has_failed) else { return Ok(()) };
        loaded.reset_generators(&latest)?;
        (plan, events) = (Plan::read(&plan_file)?, Events::after_loading(&plan_file)?);
        session = Session::go_on_from(Some(&loaded), &plan, &events, language)?;
    }
}

/// Makes the calls of one trial, ends its session, and writes the output of the last.
fn make_calls(model: &mut dyn Model, plan: &Plan, session: Session, events: &Events) -> Result<()> {
    let started = Instant::now();
    let (mut output, mut states) = (Vec::new(), Vec::new());
    model.take_arguments(plan)?;
    for &seed in &plan.seeds {
        states.extend((plan.watch_state || plan.watch_changes).then(|| model.state()).transpose()?);
        events.emit(Event::Call { seed });
        with_recorder(Recorder::note_call);
        output = model.render(seed)?.iter().map(on_cpu).collect::<Result<_>>()?;
    }
    if let (Some(at_first), Some(before_last)) = (states.first(), states.last()) {
        let at_end = model.state()?;
        let later = if plan.watch_changes { &at_end } else { before_last };
        for held in later.iter().filter(|held| !at_first.contains(held)) {
            let again = !at_end.contains(held) || !before_last.contains(held);
            let (name, holder) = (held.name.clone(), held.holder);
            events.emit(Event::Kept(Kept { name, holder, again, library: false, chain: None }));
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    session.end()?;

    if output.is_empty() {
        return refuse("the renderer returned no tensor; return an image, a video or a list");
    }
    output_file::write(&output, &events.folder.join(OUTPUT_FILE))?;
    events.end(seconds);
    Ok(())
}

fn on_cpu(tensor: &Tensor) -> Result<Tensor> {
    output_file::type_name(tensor)?;
    Ok(tensor.f_detach()?.f_to_device(Device::Cpu)?)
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
        events.emit(Event::unseen("whatever started the tch program".into()));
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
