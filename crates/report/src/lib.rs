//! A profile in the terminal. A [`Report`] holds the numbers, and is the JSON schema; the rest lays it out.

mod call_tree;
mod calls;
mod device;
mod diff;
mod inlined;
mod job;
mod memory;
mod page;
mod parallel;
mod plans;
mod report;
mod spans;
mod spread;
mod tags;
mod text;
mod variables;

pub use diff::{DiffOptions, DiffReport};
pub use page::Terminal;
pub use report::{Options, Report};
pub use text::{render, summary};
