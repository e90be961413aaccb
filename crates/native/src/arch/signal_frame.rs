//! What the kernel puts on the stack for a signal handler.

use std::ops::Range;

use super::abi::signal::{ALTERNATE_SIZE, ALTERNATE_START, END, MASK, SP};
use crate::Stack;

/// The frame of a signal that has taken its thread to the alternate stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackSwitch {
    /// The addresses of the saved registers and signal mask.
    pub context: Range<u64>,
    pub alternate: Range<u64>,
    pub interrupted_sp: u64,
    pub interrupted_sp_slot: u64,
    /// The signals that were blocked before the handler ran.
    pub mask: u64,
}

impl StackSwitch {
    /// `sp` is the stack pointer in the trampoline that the handler returns to.
    pub(crate) fn at(sp: u64, stack: &Stack<'_>) -> Option<Self> {
        let field = |offset| stack.word(sp.checked_add(offset)?).ok();
        let (start, interrupted_sp, mask) = (field(ALTERNATE_START)?, field(SP)?, field(MASK)?);
        let alternate = start..start.checked_add(field(ALTERNATE_SIZE)?)?;
        let has_switched = alternate.contains(&sp) && !alternate.contains(&interrupted_sp);
        let (context, interrupted_sp_slot) = (sp..sp.saturating_add(END), sp + SP);
        has_switched.then_some(Self { context, alternate, interrupted_sp, interrupted_sp_slot, mask })
    }
}
