//! The values of the `state` attribute of `wall` events.

pub const RUNNING: &str = "running";
/// Ready to run, and waiting for a CPU.
pub const RUNNABLE: &str = "runnable";
/// Waiting to enter a monitor.
pub const BLOCKED: &str = "blocked";
/// Waiting for Python's global interpreter lock.
pub const GIL: &str = "gil";
/// Held by a virtual thread that waits and cannot leave it.
pub const PINNED: &str = "pinned";
/// Parked, or waiting on a condition, a futex or a child.
pub const WAITING: &str = "waiting";
pub const SLEEPING: &str = "sleeping";
/// Waiting for a file, a pipe or a socket.
pub const IO: &str = "io";
/// A pool's or the JVM's own thread that waits for work. Queries fold it away by default.
pub const IDLE: &str = "idle";
