//! Unwinding and naming HotSpot's frames from outside the JVM, by the layout that the JVM describes in VMStructs.
//!
//! Everything is read through [`ascribe_native::Memory`] while the JVM runs on, so every value is checked before it is
//! believed.

mod arch;
mod calls;
mod code_cache;
mod flags;
mod heap;
mod jvm;
mod layout;
mod method;
mod names;
mod nmethod;
mod objects;
mod operations;
mod perf_data;
mod roles;
mod stream;
mod stub_names;
mod threads;
mod unwind;
mod vm_structs;

pub use flags::Flag;
pub use jvm::{Jvm, ObjectReader};
pub use layout::OpenError;
pub use method::Unloading;
pub use names::class_name;
pub use objects::Member;
pub use operations::Operation;
pub use perf_data::{Pauses, PerfData};
pub use roles::role_of_thread;
pub use threads::JavaThread;
pub use unwind::{FrameCache, JavaUnwinder};
pub use vm_structs::VmStructs;
