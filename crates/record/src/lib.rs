//! Runs the sources and feeds the store.
//!
//! Three threads pass samples along, so that slow work never holds up urgent work. [`capture`] empties the kernel's
//! rings. [`decode`] walks stacks while the target's memory still describes them, and [`sources`] turn them into
//! events. [`naming`] reads symbol files and writes the journal.

mod capture;
mod decode;
mod distortion;
mod doctor;
mod error;
mod naming;
mod options;
mod platform;
mod session;
mod sources;
mod start;

pub use ascribe_calls::{Arena, Builder, Config as CallOptions, Filter};
pub use ascribe_linux::signals::die_by;
pub use doctor::{Check, Verdict, checks};
pub use error::Error;
pub use options::{Engine, Options, Rotation, SourceKind, Target};
pub use session::{Outcome, Progress, record};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
