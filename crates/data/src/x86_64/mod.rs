//! Which instruction a timer sample blames, and how its address follows from the registers.
//!
//! A timer interrupt waits for the oldest unfinished instruction, so a stall shows on the instruction after it.

mod detours;
mod expression;
mod listing;
mod plan;
mod slice;
mod stride;

pub use expression::{Expression, Partial};
pub use listing::Listing;
pub use plan::{Operand, Plan, Processor};
