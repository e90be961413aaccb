//! CPython, from 3.9 on. A thread's Python frames are a [chain](ascribe_wire::chain) beside its native stack.

mod code;
mod frames;
mod functions;
mod interpreter;
mod late_reads;
mod layout;
mod lines;
mod merge;
mod modules;
mod objects;
mod running;
mod threads;

pub use running::detect;
