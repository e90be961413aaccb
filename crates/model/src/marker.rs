//! Names for what could not be attributed. It stays in the totals under them.

/// The root of a stack whose walk failed. Its child is a marker that names the reason.
pub const TRUNCATED: &str = "[truncated]";
/// A frame without a name, or an event without a value on the axis that was asked for.
pub const UNKNOWN: &str = "[unknown]";
/// Alone: samples that were taken but dropped before they were decoded.
pub const LOST: &str = "[lost]";
/// Alone: time in the kernel that could not be sampled.
pub const KERNEL: &str = "[kernel]";
/// A kernel frame whose name is hidden or not known.
pub const UNNAMED_KERNEL: &str = "[kernel function]";
pub const NO_OPERATOR: &str = "[no operator]";
/// In place of an operator: a task is being deserialized, or reports its result and metrics.
pub const TASK_SETUP: &str = "[task set-up]";
/// In place of an operator: a task generates or compiles code.
pub const CODE_GENERATION: &str = "[code generation]";
pub const GC_PAUSE: &str = "[gc pause]";
pub const SAFEPOINT: &str = "[safepoint]";
pub const THROTTLED: &str = "[throttled]";
pub const RUNNABLE: &str = "[runnable]";
/// The calls under it are in a recursion whose levels were folded into one, to save memory.
pub const RECURSION: &str = "[recursion]";
/// The root of calls whose contexts did not fit into the memory budget.
pub const OVERFLOW: &str = "[overflow]";
