//! Finds where stacks and functions end in code that says neither, as musl's does not.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use crate::Memory;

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
