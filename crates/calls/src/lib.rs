//! The recorder's side of the complete calling context tree (ParCCT, Binder et al., 2009).
//!
//! A process's trees lie in an [`Arena`]. Its threads write them, or [`Mergers`] do from the threads' packets. A
//! [`Reader`] turns what they have gained into events.

mod consumer;
mod mergers;
mod reader;
#[cfg(test)]
mod tests;

pub use ascribe_wire::calls::{Arena, Builder, Callee, Config, Names, Zone};
pub use ascribe_wire::pattern::Filter;
pub use consumer::{Consumer, ContextTrees, SiteTrees};
pub use mergers::Mergers;
pub use reader::{Reader, Sink};
