//! Watches and varies the C library's generators.
//!
//! A process stops at each seeding, and at the first draw after it. A stop for every draw would take
//! longer than the render.

use super::Halt;
use super::record::{Origin, number_from};
use super::sites::Site;
use super::stack::Stack;
use crate::protocol::{Id, Role};

/// A generator is no longer watched after so many seedings.
const MOST_SEEDINGS: u32 = 4096;
/// The instruction that returns from a function.
const RETURN: u8 = 0xC3;

/// The functions that share one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Rand,
    Rand48,
}

impl Family {
    fn name(self) -> &'static str {
        match self {
            Self::Rand => "the C library's rand",
            Self::Rand48 => "the C library's drand48",
        }
    }
}

/// What a process has done with a family's generator.
#[derive(Clone, Default)]
pub struct State {
    /// The latest seeding, and where it was made.
    seeding: Option<(u32, Stack)>,
    has_drawn: bool,
    seedings: u32,
    /// Whether the next seeding is one that the tracer has made the thread call.
    is_reseeding: bool,
}

pub fn site_named(name: &str) -> Option<Site> {
    let drawers = [
        (Family::Rand, "rand"),
        (Family::Rand, "random"),
        (Family::Rand48, "drand48"),
        (Family::Rand48, "lrand48"),
        (Family::Rand48, "mrand48"),
    ];
    match name {
        "srand" | "srandom" => Some(Site::Seeder(Family::Rand)),
        "srand48" => Some(Site::Seeder(Family::Rand48)),
        "initstate" | "setstate" => Some(Site::StateSetter(Family::Rand)),
        "seed48" | "lcong48" => Some(Site::StateSetter(Family::Rand48)),
        _ => drawers
            .into_iter()
            .find(|drawer| drawer.1 == name)
            .map(|(family, name)| Site::Drawer(family, name)),
    }
}

fn is_drawer(site: &Site, family: Family) -> bool {
    matches!(site, Site::Drawer(own, _) if *own == family)
}

pub fn seed(halt: &mut Halt, family: Family) {
    let stack = halt.stack();
    let state = halt.process.c_library.entry(family).or_default();
    if std::mem::take(&mut state.is_reseeding) {
        return halt.step_over();
    }
    state.seedings += 1;
    if state.seedings > MOST_SEEDINGS {
        return give_up(halt, family);
    }
    state.seeding = Some((halt.registers.rdi as u32, stack));
    state.has_drawn = false;
    for address in halt.process.addresses_of(|site| is_drawer(site, family)) {
        halt.process.arm(address);
    }
    halt.step_over();
}

/// Stops watching a family, whose state is now set in a way that is not followed.
pub fn give_up(halt: &mut Halt, family: Family) {
    let is_familys = |site: &Site| matches!(site, Site::Seeder(own) | Site::StateSetter(own) | Site::Drawer(own, _) if *own == family);
    for address in halt.process.addresses_of(is_familys) {
        halt.process.disarm(address);
    }
    halt.process.c_library.entry(family).or_default().has_drawn = true;
    let stack = halt.stack();
    halt.record.stop_watching(&stack);
}

/// Records the first draw since a seeding, which stands for all of them. To give those other values,
/// the thread first calls the seeding function.
pub fn draw(halt: &mut Halt, family: Family, function: &'static str) {
    for address in halt.process.addresses_of(|site| is_drawer(site, family)) {
        halt.process.disarm(address);
    }
    let stack = halt.stack();
    let state = halt.process.c_library.entry(family).or_default();
    if std::mem::replace(&mut state.has_drawn, true) || stack.caller().is_none() {
        return;
    }
    let seeding = state.seeding.take();
    let seed = seeding.as_ref().map(|&(seed, _)| u64::from(seed));
    let state = Id(0).with(&format!("{family:?} {seed:?}"));
    let origin = Origin {
        name: family.name(),
        state,
        seed,
        seeding: seeding.as_ref().map(|(_, stack)| stack),
    };
    let stream = halt.record.begin_stream(&origin, &stack, Role::Noise);
    let replacement = halt.record.replacement(stream.id, state);
    let is_replaced =
        replacement.and_then(|key| call_seeder(halt, family, number_from(key, 0))).is_some();
    halt.record.draw_all(stream, &stack, function, Role::Noise, is_replaced);
}

/// Has a thread that is entering a drawing function call the seeding one first. That takes no argument
/// from it, and leaves it no worse off than any call does.
fn call_seeder(halt: &mut Halt, family: Family, seed: u64) -> Option<()> {
    let is_seeder = |site: &Site| matches!(site, Site::Seeder(own) if *own == family);
    let seeder = *halt.process.addresses_of(is_seeder).first()?;
    let is_return = |&address: &u64| halt.process.number_at(address, 1) == Some(RETURN.into());
    let a_return = (seeder + 1..seeder + 4096).find(is_return)?;
    // It returns twice, which keeps the stack aligned.
    let stack = halt.registers.rsp - 16;
    let returns = [a_return.to_le_bytes(), halt.registers.rip.to_le_bytes()];
    halt.process.write(stack, returns.as_flattened()).then_some(())?;
    (halt.registers.rsp, halt.registers.rip, halt.registers.rdi) = (stack, seeder, seed);
    halt.process.c_library.entry(family).or_default().is_reseeding = true;
    Some(())
}
