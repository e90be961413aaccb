//! What a thread of an OpenMP or MPI program was doing: the keys of its events' attributes, and their values.

/// The OpenMP region, by its outlined function, or [`SERIAL`].
pub const REGION: &str = "region";
/// One of [`ACTIVITIES`].
pub const ACTIVITY: &str = "activity";

pub const SERIAL: &str = "[no region]";

pub const WORK: &str = "work";
/// Waiting for the rest of an OpenMP team.
pub const BARRIER: &str = "barrier";
/// Waiting for an OpenMP lock or critical section.
pub const CRITICAL: &str = "critical";
/// An OpenMP worker waits for the next region.
pub const IDLE: &str = "idle";
/// Inside a call of MPI, which spins while it waits.
pub const MPI: &str = "mpi";
pub const ACTIVITIES: [&str; 5] = [WORK, BARRIER, CRITICAL, IDLE, MPI];
