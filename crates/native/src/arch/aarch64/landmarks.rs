//! Finds where stacks and functions end in code that says neither, as musl's does not.

use std::ops::Range;

use yaxpeax_arm::armv8::a64::Opcode;

use super::abi::Register;
use super::instruction::{BYTES, Flow, bytes_of, decode};
use crate::Memory;

const LARGEST_FUNCTION: u64 = 1 << 20;

/// The second call of `last(pointer())`, which is how musl runs `main` or a thread's function, and then ends.
pub struct LastCall {
    pub target: u64,
    /// Padding follows it, as at the end of a function.
    pub is_padded: bool,
}

/// `pc` is the return address of the first call, whose result is in place for the second.
pub fn last_call(code: &dyn Memory, pc: u64) -> Option<LastCall> {
    let start = pc.checked_sub(BYTES)?;
    let instructions: Vec<_> = decode(&code.up_to(start, 3 * BYTES as usize), start).collect();
    let [first, second, following] = instructions[..] else { return None };
    match (first.flow(), second.flow()) {
        (Flow::Call(None), Flow::Call(Some(target))) => {
            Some(LastCall { target, is_padded: matches!(following.opcode, Opcode::HINT | Opcode::UDF) })
        }
        _ => None,
    }
}

/// Whether the function at `start` reaches `address`, which is at most some kilobytes on. It ends at the first return
/// or jump that none of its branches leads past.
pub fn function_reaches(code: &dyn Memory, start: u64, address: u64) -> bool {
    let mut furthest = start;
    decode(&code.up_to(start, address.saturating_sub(start) as usize), start).all(|it| match it.flow() {
        Flow::Branch(target) => {
            furthest = furthest.max(target);
            true
        }
        Flow::Return | Flow::Jump(_) => furthest >= it.next(),
        _ => true,
    })
}

/// Where the jumps of a function lead that leave it.
pub fn jumps_out_of(code: &dyn Memory, function: Range<u64>) -> Vec<u64> {
    let bytes = code.up_to(function.start, function.end.saturating_sub(function.start).min(LARGEST_FUNCTION) as usize);
    let targets = decode(&bytes, function.start).filter_map(|it| match it.flow() {
        Flow::Jump(target) | Flow::Branch(target) => Some(target),
        _ => None,
    });
    targets.filter(|target| !function.contains(target)).collect()
}

/// The instructions from a function's first store to a field at `offset` to its next branch, if that is near its start.
pub fn after_first_store(code: &dyn Memory, function: u64, offset: u64) -> Option<Range<u64>> {
    const LONGEST_PROLOGUE: usize = 512;
    let bytes = code.up_to(function, LONGEST_PROLOGUE);
    let mut instructions = decode(&bytes, function);
    let store = instructions.find(|it| {
        let is_word = it.opcode == Opcode::STR && bytes_of(it.operands[0]) == 8;
        is_word
            && it
                .access()
                .is_some_and(|to| ![Register::SP, Register::BP].contains(&to.base) && to.offset == offset as i64)
    })?;
    Some(store.next()..instructions.find(|it| it.flow() != Flow::Next)?.address)
}

/// Whether `pc` lies in a signal trampoline, which has no unwind table here: `mov x8, #139; svc #0`.
pub fn is_bare_signal_return(code: &dyn Memory, pc: u64) -> bool {
    const TRAMPOLINE: u64 = 0xd400_0001_d280_1168;
    [0, BYTES].iter().any(|before| code.u64(pc.wrapping_sub(*before)) == Some(TRAMPOLINE))
}

/// The thread pointer lies just past what a `pthread_t` points at, whose size differs between versions. It is told by
/// the vector of thread-local blocks beside it, whose first block follows the pointer.
pub fn thread_pointer_of(memory: &dyn Memory, descriptor: u64) -> Option<u64> {
    const LARGEST_DESCRIPTOR: u64 = 4096;
    const LARGEST_GAP: u64 = 4096;
    /// For glibc and musl: where the vector's address lies from the thread pointer, and the size of its entries.
    const VECTORS: [(i64, u64); 2] = [(0, 16), (-8, 8)];
    VECTORS.into_iter().find_map(|(slot, entry)| {
        (64..LARGEST_DESCRIPTOR).step_by(8).map(|size| descriptor.wrapping_add(size)).find(|&pointer| {
            let first =
                memory.pointer(pointer.wrapping_add_signed(slot)).and_then(|it| memory.u64(it.wrapping_add(entry)));
            first.is_some_and(|block| (16..LARGEST_GAP).contains(&block.wrapping_sub(pointer)))
                && (slot != 0 || pointer.is_multiple_of(16) && memory.u64(pointer.wrapping_add(8)) == Some(0))
        })
    })
}
