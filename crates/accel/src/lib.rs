//! From an agent's messages about accelerators, and from energy meters, to events.
//!
//! Each process has a [`Program`], which joins calls to what the device did, and puts [`DeviceEvent`]s into the one
//! [`Output`]. A stack is of any type `S`: [`Stacks`] rebuilds copies for whoever walks them, and remembers the result.

mod access;
mod clock;
mod command;
mod contents;
mod cuda;
mod devices;
pub mod energy;
mod event;
mod opencl;
mod output;
mod program;
mod stacks;
mod state;

pub use event::{Buffer, DeviceEvent, Origin, Path, Quantity};
pub use output::Output;
pub use program::Program;
pub use stacks::{Stacks, Walked};
