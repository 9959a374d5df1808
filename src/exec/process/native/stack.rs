//! The calls that led a thread to where it is stopped.

use std::sync::Arc;

use gimli::{CfaRule, EhFrame, RegisterRule, UnwindContext, UnwindSection, X86_64};

use super::Registers;
use super::module::Module;
use super::process::Process;
use super::scope::Treatment;
use crate::base::base_name;
use crate::protocol::Id;

const MOST_FRAMES: usize = 32;

/// Innermost first. It ends at the first frame that is in no known module.
#[derive(Clone)]
pub struct Stack(pub Vec<Frame>);

#[derive(Clone)]
pub struct Frame {
    pub module: Arc<Module>,
    /// The module's own address of the instruction that is running.
    pub address: u64,
}

/// The registers that finding a caller takes.
#[derive(Clone, Copy)]
struct Position {
    instruction: u64,
    stack: u64,
    base: u64,
}

impl Stack {
    /// A name that is the same in every trial, wherever the modules are mapped.
    pub fn id(&self) -> Id {
        let places = self.0.iter().map(|frame| (base_name(&frame.module.path), frame.address));
        Id(0).with(&format!("{:?}", Vec::from_iter(places)))
    }

    /// The file of the innermost caller outside the languages' own libraries, if that is tapped.
    pub fn caller(&self) -> Option<&Module> {
        self.0
            .iter()
            .map(|frame| &*frame.module)
            .find(|module| module.treatment == Treatment::Tapped)
    }
}

pub fn unwind(process: &Process, registers: &Registers) -> Stack {
    let mut frames = Vec::new();
    let mut position =
        Some(Position { instruction: registers.rip, stack: registers.rsp, base: registers.rbp });
    while let Some(here) = position.filter(|_| frames.len() < MOST_FRAMES)
        && let Some(mapped) = process.mapped_at(here.instruction)
    {
        let frame = Frame {
            module: Arc::clone(&mapped.module),
            address: here.instruction.wrapping_sub(mapped.shift),
        };
        position = caller_of(&frame, here, process);
        frames.push(frame);
    }
    Stack(frames)
}

fn caller_of(frame: &Frame, here: Position, process: &Process) -> Option<Position> {
    let functions = &frame.module.functions;
    let (table, &(_, place)) = (functions.table(), functions.around(frame.address)?);
    let entry =
        table.fde_from_offset(&functions.bases, place.into(), EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = entry
        .unwind_info_for_address(&table, &functions.bases, &mut context, frame.address)
        .ok()?;
    let stack = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
            here.stack.wrapping_add_signed(offset)
        }
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
            here.base.wrapping_add_signed(offset)
        }
        _ => return None,
    };
    let saved = |register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) => process.word_at(stack.wrapping_add_signed(offset)),
        _ => None,
    };
    // The address before the one that it returns to is within the call.
    let instruction = saved(X86_64::RA)?.checked_sub(1)?;
    Some(Position { instruction, stack, base: saved(X86_64::RBP).unwrap_or(here.base) })
}
