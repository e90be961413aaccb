//! From copies of registers and stacks to frames.

mod block_cache;
mod caches;
mod live_read;
mod same_mount;
mod signal_stack;
mod trace;
mod walker;
mod workers;

pub use trace::{Discoveries, Extent, JitMap, Trace, Unwound};
pub use walker::{StackWalker, WalkerSetup};
pub use workers::Workers;
