//! The thread that names frames and writes the profile. It may stall on a large debug file without harm.

mod catalog;
mod chunks;
mod devices;
mod entries;
mod frames;
mod jit;
mod kernel;
mod open_levels;
mod operators;
mod python_lines;
mod regions;
mod states;
mod store;
mod trees;
mod variables;
mod writer;

pub use chunks::Chunks;
pub use writer::ProfileWriter;
