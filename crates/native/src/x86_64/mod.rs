//! Everything that depends on the instruction set.

mod recipe;
mod registers;
mod simulate;

pub use recipe::{Recipe, Value};
pub use registers::{Register, Registers};
pub use simulate::{Machine, Moment, Verdict, follows_call, simulate};
