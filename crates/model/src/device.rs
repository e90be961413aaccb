//! The names that end a `kernel` path which is no kernel's. Before them come the device, and a task graph if any.

/// What `-e` calls the source that records devices.
pub const SOURCE: &str = "accel";

pub const COPY_IN: &str = "copy in";
pub const COPY_OUT: &str = "copy out";
/// Within a device, or between two.
pub const COPY_ON_DEVICE: &str = "copy on device";
pub const FILL: &str = "fill memory";
/// It follows a task, not a graph.
pub const BUILD: &str = "build program";
pub const ALLOCATION: &str = "allocate memory";
/// What is of a graph's execution as a whole.
pub const EXECUTION: &str = "execute graph";
/// Energy that a meter measured while none of the program's kernels ran.
pub const NO_KERNEL: &str = "[no kernel]";

/// The values of [`crate::Attributes::WASTE`].
pub mod waste {
    /// An upload of the bytes that the device already held there.
    pub const UNCHANGED: &str = "unchanged";
    /// The same, unless a kernel that had the buffer in between wrote to it.
    pub const LIKELY_UNCHANGED: &str = "likely-unchanged";
    /// An upload of bytes that had just been downloaded, and were still on the device.
    pub const ROUND_TRIP: &str = "round-trip";
    /// A build of the same source with the same options as an earlier one.
    pub const RECOMPILE: &str = "recompile";
}
