//! What is measured. Every metric adds up.

use crate::{Id, IdHasher, named_enum};

pub const CPU: &str = "cpu";
pub const WALL: &str = "wall";
pub const LOCK: &str = "lock";
pub const ALLOC: &str = "alloc";
/// The part of `alloc` that has not been freed.
pub const LIVE: &str = "live";
/// What `malloc`, `mmap` and their like have given out.
pub const NATIVE_ALLOC: &str = "native-alloc";
pub const NATIVE_LIVE: &str = "native-live";
/// A process's memory that is in RAM, under a marker for what it holds.
pub const RESIDENT: &str = "resident";
/// Of the program's cgroup.
pub const MEMORY_LIMIT: &str = "memory-limit";
/// The events of these are changes, up or down. Their sum up to a moment is the level at that moment.
pub const LEVELS: [&str; 4] = [LIVE, NATIVE_LIVE, RESIDENT, MEMORY_LIMIT];
/// Time that threads waited for a lock, under the call path of the thread that held it.
pub const LOCK_HOLDER: &str = "lock-holder";
/// Time that a virtual thread ran inside a span, on the thread that [`crate::Attributes::CARRIER`] names.
pub const MOUNTED: &str = "mounted";
/// Stop-the-world time of a JVM, on its main thread's track, under `[gc pause]` or `[safepoint]`.
pub const PAUSE: &str = "pause";
/// Time that a thread was ready to run and waited for a CPU.
pub const RUNNABLE: &str = "runnable";
/// Time that the program's cgroup was stopped for having used up its CPU quota.
pub const THROTTLED: &str = "throttled";
/// Time that a thread was stalled on memory.
pub const MEMORY: &str = "memory";
/// Page faults that brought a page of a variable into being.
pub const FIRST_TOUCH: &str = "first-touch";
/// The most bytes that a variable's large blocks took at once. Its events are the rises.
pub const PEAK: &str = "peak";
/// Cycles that sampled loads took, where the hardware tells.
pub const LATENCY: &str = "latency";
/// What the tags of a program have put out, by its own count.
pub const ROWS: &str = "rows";
pub const CALLS: &str = "calls";
/// The time inside each invocation or tagged scope that was timed. [`crate::Attributes::SPAN`] names it.
pub const SPAN: &str = "span";
pub const LAUNCHES: &str = "launches";
pub const KERNEL_TIME: &str = "kernel-time";
pub const TRANSFER_TIME: &str = "transfer-time";
pub const TRANSFER_BYTES: &str = "transfer-bytes";
pub const COMPILE_TIME: &str = "compile-time";
pub const ENERGY: &str = "energy";
/// The count of copies and fills.
pub const TRANSFERS: &str = "transfers";
/// From a command's call until the device started it.
pub const QUEUE_TIME: &str = "queue-time";
/// Time that a thread was blocked until a device had finished.
pub const DEVICE_WAIT: &str = "device-wait";
pub const DEVICE_ALLOC: &str = "device-alloc";
/// Device memory that was given back, under the call path that had allocated it.
pub const DEVICE_FREED: &str = "device-freed";
/// The host's elapsed time for executions of a task graph.
pub const GRAPH_TIME: &str = "graph-time";
/// The energy of the whole machine, which includes `energy`.
pub const SYSTEM_ENERGY: &str = "system-energy";
/// Not stored by the recorder: the sum of [`crate::Event::samples`] over `cpu`, or over `wall` without `cpu`.
pub const SAMPLES: &str = "samples";

named_enum! {
    /// The unit of a metric's values.
    Unit {
        Nanoseconds = "nanoseconds",
        Bytes = "bytes",
        Count = "count",
        Microjoules = "microjoules",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub id: Id,
    pub name: String,
    pub unit: Unit,
}

impl Metric {
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        let name = name.into();
        Self { id: IdHasher::new("metric").text(&name).text(unit.as_str()).finish(), name, unit }
    }
}
