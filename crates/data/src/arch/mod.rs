//! From the code around a sample to the address that it stalled on.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod access;
mod expression;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use access::{Operand, Plan};
pub use expression::{Expression, Partial};
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
