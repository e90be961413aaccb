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
/// Under a compiled method that does not say which of the methods inlined into it an instruction belongs to.
pub const INLINED_CODE: &str = "[inlined code]";
pub const NO_OPERATOR: &str = "[no operator]";
/// In place of an operator: a task is being deserialized, or reports its result and metrics.
pub const TASK_SETUP: &str = "[task set-up]";
/// In place of an operator: a task generates or compiles code.
pub const CODE_GENERATION: &str = "[code generation]";
/// Under an operator: turning rows into bytes, or back.
pub const SERIALIZATION: &str = "[serialization]";
/// Under an operator: a Python worker imports modules, or gets ready for a task.
pub const WORKER_START: &str = "[worker start-up]";
pub const STATE_ACCESS: &str = "[state access]";
/// In place of an operator, or under one: the task waits until its consumers have room.
pub const BACK_PRESSURE: &str = "[back pressure]";
/// In place of an operator: the task waits for records.
pub const NO_INPUT: &str = "[no input]";
/// In place of an operator: a query is being parsed, bound or optimized.
pub const PLANNING: &str = "[planning]";
/// ascribe's own code inside the program.
pub const PROFILER: &str = "[profiler]";
pub const GC_PAUSE: &str = "[gc pause]";
pub const SAFEPOINT: &str = "[safepoint]";
pub const THROTTLED: &str = "[throttled]";
pub const RUNNABLE: &str = "[runnable]";
/// The calls under it are in a recursion whose levels were folded into one, to save memory.
pub const RECURSION: &str = "[recursion]";
/// The root of calls whose contexts did not fit into the memory budget.
pub const OVERFLOW: &str = "[overflow]";
/// In place of a stack that has nothing left once its native and kernel frames are hidden.
pub const NO_JAVA_FRAME: &str = "[no Java frame]";
/// In place of a lock's holder, where there is no one thread that holds it.
pub const NO_HOLDER: &str = "[no holder]";
/// The parts of `resident`.
pub const JAVA_HEAP: &str = "[Java heap]";
pub const COMPILED_CODE: &str = "[compiled code]";
pub const THREAD_STACKS: &str = "[thread stacks]";
pub const MAPPED_FILES: &str = "[mapped files]";
pub const SHARED_MEMORY: &str = "[shared memory]";
/// What `malloc` and `mmap` have given out. In a JVM that includes class metadata and the collector's tables.
pub const NATIVE_MEMORY: &str = "[native memory]";
pub const MEMORY_LIMIT: &str = "[memory limit]";
