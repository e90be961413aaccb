//! Records a program into a profile.
//!
//! Data flows one way, and a module knows only those before it. [`capture`] empties the kernel's rings. [`process`]
//! follows processes, and pairs each sample with a snapshot of its own. [`unwind`] walks the stacks, through the frames
//! of each [`runtime`]. The [`sources`] turn samples into entries in a [`sink`], and [`symbolize`] names and stores them.

mod capture;
mod chain_copies;
mod containers;
mod decoder;
mod distortion;
mod doctor;
mod error;
mod exact_copies;
mod log;
mod members;
mod memory;
mod module_cache;
mod notes;
mod options;
mod platform;
mod process;
pub mod replay;
mod runtime;
mod session;
mod setup;
mod sink;
mod sources;
mod stack;
mod start;
mod symbolize;
mod thread_ids;
mod tick_weights;
mod time;
mod unwind;

pub use ascribe_attach::AGENT_LIBRARY;
pub use ascribe_calls::{Arena, Builder, Config as CallOptions, Filter};
pub use ascribe_linux::signals::die_by;
pub use containers::{find_cgroup, labels_of_cgroup};
pub use doctor::{Check, Verdict, checks};
pub use error::Error;
pub use options::{Engine, Keep, Options, Rotation, SourceKind, Target};
pub use session::{Outcome, record};
pub use start::{Progress, keep_new_files_private};
