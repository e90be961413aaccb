//! Where the sources put their entries, for the thread that names frames and writes the profile.

mod access;
mod batch;
mod entry;
mod reading;
mod sender;

pub use access::{Access, Place};
pub use batch::{DecodedBatch, EngineFact, Sink};
pub use entry::{Code, Detail, Entry, LevelChange};
pub use reading::{Functions, Purpose, Reading};
pub use sender::BoundedSender;
