//! The only writer of process state: forks, exits, mappings, threads, runtimes and agents.
//!
//! [`ProcessManager`] turns captured records into [`Observation`]s. Each has a [`ProcessSnapshot`] as of its own time,
//! which any thread may read. What polls reads the [`ProcessTable`] between two batches.

mod agent;
mod agent_records;
mod agentless;
mod arena_threads;
mod executors;
mod late_agents;
mod manager;
mod observation;
mod outage;
mod perf_records;
mod runtimes;
mod scanner;
mod snapshot;
mod state;
mod table;
mod tags;
mod thread;
mod unmapping;

pub use executors::is_from_jar;
pub use manager::ProcessManager;
pub use observation::{Cause, Event, Loss, Observation, Observed, Sample};
pub use outage::Outage;
pub use snapshot::{ProcessKey, ProcessSnapshot};
pub use state::Process;
pub use table::{ProcessChanges, ProcessTable};
pub use thread::Thread;
