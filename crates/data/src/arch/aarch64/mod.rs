//! Which load or store a timer sample blames, and how its address follows from the registers.

mod effects;
mod listing;
mod plan;

pub use listing::Listing;
pub use plan::Processor;

pub(crate) const STACK_POINTER: gimli::Register = gimli::AArch64::SP;
pub(crate) const FRAME_POINTER: gimli::Register = gimli::AArch64::X29;
