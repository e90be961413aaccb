//! OpenJDK's virtual machine. The `jvm` crate knows its structures.

mod frames;
mod library;
mod recompiling;
mod refills;
mod running;
mod snapshot;

pub use recompiling::Recompiling;
pub use refills::{Refill, RefillProbes};
pub use running::detect;
