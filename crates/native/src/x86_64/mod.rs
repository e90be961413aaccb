//! Everything that depends on the instruction set.

mod landmarks;
mod recipe;
mod registers;
mod simulate;

pub(crate) use landmarks::{function_reaches, last_call};
pub use recipe::{Recipe, Value};
pub use registers::{Register, Registers};
pub use simulate::{Machine, Moment, Verdict, follows_call, simulate};
