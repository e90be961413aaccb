//! Finds where stacks and functions end in code that says neither, as musl's does not.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

use crate::Memory;

const LARGEST_FUNCTION: u64 = 1 << 20;

/// The second call of `last(pointer())`, which is how musl runs `main` or a thread's function, and then ends.
pub struct LastCall {
    pub target: u64,
    /// Padding follows it, as at the end of a function.
    pub is_padded: bool,
}

/// `pc` is the return address of the first call.
pub fn last_call(code: &dyn Memory, pc: u64) -> Option<LastCall> {
    let bytes = code.up_to(pc.checked_sub(3)?, 32);
    let mut following = Decoder::with_ip(64, bytes.get(3..)?, pc, DecoderOptions::NONE).into_iter();
    let is_indirect_call = |start: usize| {
        let call = Decoder::new(64, &bytes[start..3], DecoderOptions::NONE).decode();
        call.flow_control() == FlowControl::IndirectCall && call.len() == 3 - start
    };
    let (pass, call) = (following.next()?, following.next()?);
    let registers = [pass.op0_register(), pass.op1_register()].map(Register::full_register);
    let passes_result = pass.mnemonic() == Mnemonic::Mov && registers == [Register::RDI, Register::RAX];
    let is_padded = following.next()?.mnemonic() == Mnemonic::Nop;
    ((0..2).any(is_indirect_call) && passes_result && call.is_call_near())
        .then(|| LastCall { target: call.near_branch_target(), is_padded })
}

/// Whether the function at `start` reaches `address`, which is at most some kilobytes on. It ends at the first return
/// or jump that none of its branches leads past.
pub fn function_reaches(code: &dyn Memory, start: u64, address: u64) -> bool {
    let bytes = code.up_to(start, address.saturating_sub(start) as usize);
    let mut furthest = start;
    Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE).into_iter().all(|instruction| {
        if instruction.flow_control() == FlowControl::ConditionalBranch || instruction.is_jmp_short() {
            furthest = furthest.max(instruction.near_branch_target());
        }
        let leaves = matches!(instruction.flow_control(), FlowControl::Return | FlowControl::UnconditionalBranch);
        !leaves || furthest >= instruction.next_ip()
    })
}

/// Where the jumps of a function lead that leave it.
pub fn jumps_out_of(code: &dyn Memory, function: Range<u64>) -> Vec<u64> {
    let bytes = code.up_to(function.start, function.end.saturating_sub(function.start).min(LARGEST_FUNCTION) as usize);
    let instructions = Decoder::with_ip(64, &bytes, function.start, DecoderOptions::NONE).into_iter();
    let jumps = instructions.filter(|it| it.is_jmp_near() || it.is_jcc_near());
    jumps.map(|jump| jump.near_branch_target()).filter(|target| !function.contains(target)).collect()
}

/// The instructions from a function's first store to a field at `offset` to its next branch, if that is near its start.
pub fn after_first_store(code: &dyn Memory, function: u64, offset: u64) -> Option<Range<u64>> {
    const LONGEST_PROLOGUE: usize = 512;
    let bytes = code.up_to(function, LONGEST_PROLOGUE);
    let mut instructions = Decoder::with_ip(64, &bytes, function, DecoderOptions::NONE).into_iter();
    let store = instructions.find(|it| {
        it.code() == Code::Mov_rm64_r64
            && it.op0_kind() == OpKind::Memory
            && it.memory_base() != Register::RSP
            && it.memory_displacement64() == offset
    })?;
    Some(store.next_ip()..instructions.find(|it| it.flow_control() != FlowControl::Next)?.ip())
}

/// The C libraries describe their signal trampolines in unwind tables.
pub fn is_bare_signal_return(_code: &dyn Memory, _pc: u64) -> bool {
    false
}

/// A `pthread_t` is the thread pointer.
pub fn thread_pointer_of(_memory: &dyn Memory, descriptor: u64) -> Option<u64> {
    Some(descriptor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn a_function_ends_at_the_return_that_no_branch_passes() {
        let mut code = Snapshot::default();
        // je second; ret; second: nop; ret; nop
        code.insert(0x1000, &[0x74, 0x01, 0xc3, 0x90, 0xc3, 0x90]);
        assert_eq!([0, 3, 4, 5].map(|at| function_reaches(&code, 0x1000, 0x1000 + at)), [true, true, true, false]);
    }
}
