//! Which instruction a timer sample blames, and how its address follows from the registers.
//!
//! A timer interrupt waits for the oldest unfinished instruction, so a stall shows on the instruction after it.

mod detours;
mod listing;
mod plan;
mod slice;
mod stride;

pub use listing::Listing;
pub use plan::Processor;

pub(crate) const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub(crate) const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
