//! Watches and varies the generators that are found by their constants.
//!
//! The tracer carries out each tapped multiplication itself. So its breakpoint is never lifted, and no
//! other thread can slip past it.

use std::collections::HashMap;

use iced_x86::{Instruction, OpKind, Register};

use super::record::{Origin, number_from};
use super::recurrence::{MULTIPLIERS, Recurrence};
use super::sites::Constant;
use super::stack::Stack;
use super::{Halt, Registers};
use crate::protocol::{Id, Role};

/// A breakpoint is lifted for good after so many stops, which are 80 seedings of a Twister.
const MOST_STOPS: u32 = 50_000;
/// The same after so many that began no generator's recurrence.
const MOST_IDLE_STOPS: u32 = 256;
/// The same after so many steps of one generator, which then draws there and is not being seeded.
const MOST_STEPS: u64 = 1024;
/// The carry and overflow flags, which a multiplication sets if its product does not fit.
const OVERFLOW: u64 = 0x801;

/// A thread's latest run of multiplications by each constant.
pub type Runs = HashMap<u64, Run>;

pub struct Run {
    recurrence: Recurrence,
    stack: Stack,
    /// What its other values are made from, if the plan has any.
    replacement: Option<Id>,
    is_recorded: bool,
}

/// Does the multiplication that the thread is at, with another product if it is part of a seeding that
/// the plan replaces.
pub fn multiply(halt: &mut Halt, instruction: &Instruction) {
    let address = halt.registers.rip;
    let Some([left, right]) = operands(halt, instruction) else {
        // The program is about to fault, and is left to.
        return halt.process.disarm(address);
    };
    let multiplier = [right, left].into_iter().find(|operand| MULTIPLIERS.contains(operand));
    let is_wide = instruction.op0_register().is_gpr64();
    let (product, overflows) = if is_wide {
        let (product, overflows) = left.cast_signed().overflowing_mul(right.cast_signed());
        (product.cast_unsigned(), overflows)
    } else {
        let (product, overflows) = (left as i32).overflowing_mul(right as i32);
        (product.cast_unsigned().into(), overflows)
    };
    let product = match multiplier.filter(|_| !halt.process.stops_at(address).is_retired) {
        Some(multiplier) => {
            let operand = if multiplier == right { left } else { right };
            follow(halt, multiplier, operand, product)
        }
        None => {
            halt.process.stops_at(address).idle += 1;
            product
        }
    };
    retire_if_costly(halt, multiplier);

    if let Some(register) = register(&mut halt.registers, instruction.op0_register()) {
        *register = if is_wide { product } else { (product as u32).into() };
    }
    halt.registers.eflags =
        halt.registers.eflags & !OVERFLOW | if overflows { OVERFLOW } else { 0 };
    halt.registers.rip += instruction.len() as u64;
}

/// Adds a multiplication to the thread's run, or begins one. Returns the product that the program gets.
fn follow(halt: &mut Halt, multiplier: u64, operand: u64, product: u64) -> u64 {
    let goes_on =
        halt.thread.runs.get_mut(&multiplier).is_some_and(|run| run.recurrence.go_on(operand));
    if !goes_on {
        let (recurrence, stack) = (Recurrence::begin(multiplier, operand), halt.stack());
        let stream = halt.record.next_stream(&stack);
        let replacement =
            halt.record.replacement(stream, Id(operand)).filter(|_| !recurrence.precedes_an_array);
        halt.thread
            .runs
            .insert(multiplier, Run { recurrence, stack, replacement, is_recorded: false });
        halt.process.stops_at(halt.registers.rip).idle += 1;
    }
    let Some(run) = halt.thread.runs.get_mut(&multiplier) else { return product };
    let Recurrence { generator, seed, increment, first_operand, steps, precedes_an_array, .. } =
        run.recurrence;
    if let Some(generator) = generator.filter(|_| !run.is_recorded && !precedes_an_array) {
        run.is_recorded = true;
        halt.process.stops_at(halt.registers.rip).idle = 0;
        let state = Id(first_operand).with(&format!("{generator:?} {increment:?}"));
        let origin = Origin { name: generator.name(), state, seed, seeding: Some(&run.stack) };
        let stream = halt.record.begin_stream(&origin, &run.stack, Role::Noise);
        halt.record.draw_all(
            stream,
            &run.stack,
            generator.name(),
            Role::Noise,
            run.replacement.is_some(),
        );
    }
    run.recurrence.product = run.replacement.map_or(product, |key| number_from(key, steps));
    run.recurrence.product
}

/// Lifts the breakpoint that the thread is at for good, once it has slowed the render enough.
fn retire_if_costly(halt: &mut Halt, multiplier: Option<u64>) {
    let address = halt.registers.rip;
    let run = multiplier.and_then(|multiplier| halt.thread.runs.get(&multiplier));
    let stops = halt.process.stops_at(address);
    stops.all += 1;
    let is_busy =
        stops.all > MOST_STOPS || run.is_some_and(|run| run.recurrence.steps > MOST_STEPS);
    if stops.is_retired || !(is_busy || stops.idle > MOST_IDLE_STOPS) {
        return;
    }
    stops.is_retired = true;
    halt.process.disarm(address);
    if let Some(run) = run.filter(|run| run.is_recorded) {
        halt.record.stop_watching(&run.stack);
    }
}

/// Records that a generator which works in blocks has run, and changes its constant if the plan says so.
///
/// Its key cannot be read. So it is set-up, which is varied only where nothing else explains the frames.
pub fn use_constant(halt: &mut Halt, constant: Constant) {
    let address = halt.registers.rip;
    halt.process.disarm(address);
    if std::mem::replace(&mut halt.process.stops_at(address).is_retired, true) {
        return;
    }
    // A function may take its constant in several places, which count as one.
    let function = address - constant.depth;
    let replacement = match halt.process.block_functions.get(&function) {
        Some(&replacement) => replacement,
        None => {
            let (stack, name) = (halt.stack(), constant.generator);
            let state = stack.id();
            let stream = halt.record.begin_stream(
                &Origin { name, state, seed: None, seeding: None },
                &stack,
                Role::Setup,
            );
            let replacement = halt.record.replacement(stream.id, state);
            halt.record.draw_all(stream, &stack, name, Role::Setup, replacement.is_some());
            *halt.process.block_functions.entry(function).or_insert(replacement)
        }
    };
    if let Some(key) = replacement {
        // The low byte keeps a multiplier odd, and the high one keeps its sign.
        let middle = address.wrapping_add_signed(constant.distance + 1);
        halt.process.write(middle, &number_from(key, 0).to_le_bytes()[..2]);
    }
}

/// The two numbers that an instruction multiplies. None if one is in memory that cannot be read.
fn operands(halt: &mut Halt, instruction: &Instruction) -> Option<[u64; 2]> {
    let mut registers = halt.registers;
    let mut value_in = |name: Register| match name {
        Register::FS => Some(registers.fs_base),
        Register::GS => Some(registers.gs_base),
        _ if name.is_segment_register() => Some(0),
        _ => register(&mut registers, name).copied(),
    };
    let size = instruction.op0_register().size();
    let mut operand = |place: u32| {
        let value = match instruction.op_kind(place) {
            OpKind::Register => value_in(instruction.op_register(place))?,
            OpKind::Memory => {
                let address = instruction.virtual_address(place, 0, |name, _, _| value_in(name))?;
                let is_relative = instruction.is_ip_rel_memory_operand();
                let moved_by =
                    if is_relative { halt.registers.rip.wrapping_sub(instruction.ip()) } else { 0 };
                halt.process.number_at(address.wrapping_add(moved_by), size)?
            }
            _ => instruction.immediate(place),
        };
        Some(if size == 8 { value } else { (value as u32).into() })
    };
    let last = instruction.op_count() - 1;
    Some([operand(last - 1)?, operand(last)?])
}

fn register(registers: &mut Registers, name: Register) -> Option<&mut u64> {
    Some(match name.full_register() {
        Register::RAX => &mut registers.rax,
        Register::RCX => &mut registers.rcx,
        Register::RDX => &mut registers.rdx,
        Register::RBX => &mut registers.rbx,
        Register::RSP => &mut registers.rsp,
        Register::RBP => &mut registers.rbp,
        Register::RSI => &mut registers.rsi,
        Register::RDI => &mut registers.rdi,
        Register::R8 => &mut registers.r8,
        Register::R9 => &mut registers.r9,
        Register::R10 => &mut registers.r10,
        Register::R11 => &mut registers.r11,
        Register::R12 => &mut registers.r12,
        Register::R13 => &mut registers.r13,
        Register::R14 => &mut registers.r14,
        Register::R15 => &mut registers.r15,
        _ => return None,
    })
}
