//! Registers, frames and instructions. What differs between processors lies in their folders.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/abi.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/abi.rs")]
mod abi;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/code.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/code.rs")]
mod code;
#[cfg(target_arch = "aarch64")]
#[path = "aarch64/instruction.rs"]
pub mod instruction;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/landmarks.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/landmarks.rs")]
mod landmarks;
mod machine;
mod recipe;
mod registers;
mod signal_frame;
mod simulate;

pub use abi::*;
pub use code::follows_call;
pub use landmarks::{after_first_store, jumps_out_of, thread_pointer_of};
pub(crate) use landmarks::{function_reaches, is_bare_signal_return, last_call};
pub use machine::{Machine, Moment};
pub use recipe::{Recipe, Value};
pub use registers::Registers;
pub use signal_frame::StackSwitch;
pub(crate) use simulate::{Order, simulate_in_order};
pub use simulate::{Verdict, simulate};
