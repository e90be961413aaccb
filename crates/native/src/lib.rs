//! Unwinding and naming native frames, and the walk that other runtimes' unwinders plug into.
//!
//! Nothing here touches a live process: it reads through [`Memory`] and [`ModuleSource`], so captured samples replay.

pub mod arch;
mod bytes;
mod cfi;
mod files;
mod frames_from_code;
mod memory;
mod module;
mod platform;
mod space;
mod stack;
mod symbols;
mod unwinder;
mod walk;

pub use bytes::Bytes;
pub use files::Files;
pub use memory::{Memory, Snapshot};
pub use module::{Module, ModuleId, Origin};
pub use platform::Platform;
pub use space::{AddressSpace, ModuleSource, Region};
pub use stack::Stack;
pub use symbols::{GoFunction, GoTable, Location, PerfMap, Section, SymbolTable, Symbolizer, demangle};
pub use unwinder::{NativeUnwinder, SiteCache, starts_musl_thread};
pub use walk::{Cursor, Entered, Failure, RawFrame, Step, Unwinder, Walk};
