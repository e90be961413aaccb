//! What a native function's instructions tell about its frame, where unwind tables do not.

use std::ops::Range;

use crate::arch::{
    CALL_BYTES, Moment, Order, PLT_PROLOGUE, Recipe, Register, Value, Verdict, simulate, simulate_in_order,
};
use crate::{Memory, Module};

const BUDGET: usize = 1000;
/// The kernels of linear algebra and cryptography unroll loops to thousands of instructions.
const LONG_BUDGET: usize = 5000;
/// A longer jump is taken to leave the function.
const NEARBY: u64 = 1 << 16;

fn around(pc: u64, reach: u64) -> Range<u64> {
    pc.saturating_sub(reach)..pc.saturating_add(reach)
}

fn to_return(order: Order, code: &dyn Memory, bounds: Range<u64>, pc: u64) -> Option<Recipe> {
    let budget = if order == Order::FurthestFirst { LONG_BUDGET } else { BUDGET };
    simulate_in_order(order, code, bounds, pc, budget, |moment, machine| match moment {
        Moment::Return => Verdict::Found(machine.frameless()),
        Moment::JumpAway if machine.executed <= PLT_PROLOGUE => Verdict::Found(machine.frameless()),
        // Only a function's start has this, so a call before it did not return.
        Moment::Enter if machine.executed > 4 => Verdict::Abandon,
        _ => Verdict::Continue,
    })
}

/// For a function that ends only in jumps through pointers, as one that wraps a callback does.
fn to_tail_call(code: &dyn Memory, pc: u64) -> Option<Recipe> {
    simulate(code, around(pc, NEARBY), pc, BUDGET, |moment, machine| match moment {
        Moment::JumpTo(_) | Moment::JumpAway => Verdict::Found(machine.frameless()),
        _ => Verdict::Continue,
    })
}

pub(crate) fn in_generated_code(memory: &dyn Memory, pc: u64) -> Option<Recipe> {
    to_return(Order::FallThroughFirst, memory, around(pc, NEARBY), pc)
}

pub(crate) fn in_file(module: &Module, pc: u64) -> Option<Recipe> {
    // A tail call can lead anywhere in the file.
    let anywhere = |order| to_return(order, module, around(pc, u64::MAX), pc);
    in_generated_code(module, pc)
        .or_else(|| anywhere(Order::FallThroughFirst))
        .or_else(|| anywhere(Order::FurthestFirst))
        .or_else(|| to_tail_call(module, pc))
}

pub(crate) fn in_function(module: &Module, function: &Range<u64>, pc: u64) -> Option<Recipe> {
    to_return(Order::FurthestFirst, module, function.clone(), pc)
}

/// How far above the stack pointer a function's frame pointer lies, when its prologue has run.
pub(crate) fn frame_pointer_offset(module: &Module, function: &Range<u64>) -> Option<u64> {
    let at_first_call = simulate(module, function.clone(), function.start, 200, |moment, machine| match moment {
        Moment::Call { .. } => Verdict::Found(machine.frameless()),
        _ => Verdict::Continue,
    })?;
    match (at_first_call.bp, at_first_call.sp) {
        (Value::Sum(Register::SP, bp), Value::Sum(Register::SP, above_sp)) => {
            u64::try_from(bp - (above_sp - CALL_BYTES)).ok()
        }
        _ => None,
    }
}
