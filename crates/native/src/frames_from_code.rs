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
        .or_else(|| to_return(Order::FurthestFirst, memory, around(pc, 16 * NEARBY), pc))
}

pub(crate) fn in_file(module: &Module, pc: u64) -> Option<Recipe> {
    let within = |order, reach| to_return(order, module, around(pc, reach), pc);
    within(Order::FallThroughFirst, NEARBY)
        // A tail call can lead anywhere in the file.
        .or_else(|| within(Order::FallThroughFirst, u64::MAX))
        .or_else(|| within(Order::FurthestFirst, u64::MAX))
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

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn the_end_of_a_generated_kernel_is_found_past_its_unrolled_loops() {
        let body = vec![0x90; 10 * LONG_BUDGET];
        // je out; the body; out: add rsp, 16; pop rbp; ret
        let skip = [&[0x0f, 0x84][..], &(body.len() as u32).to_le_bytes()].concat();
        let mut memory = Snapshot::default();
        memory.insert(0x1000, &[&skip[..], &body, &[0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3]].concat());
        assert_eq!(in_generated_code(&memory, 0x1000), Some(Recipe::fixed(32)));
    }
}
