//! Events whose stacks have no names yet.

use std::sync::Arc;

use ascribe_model::{Metric, Role, Track, Unit, metric};

/// The device, a task or a graph if any, and a name.
pub type Path = Arc<[Arc<str>]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    KernelTime,
    Launches,
    TransferTime,
    TransferBytes,
    Transfers,
    QueueTime,
    CompileTime,
    Wait,
    Allocated,
    Freed,
    Energy,
    Span,
}

impl Quantity {
    pub const COUNT: usize = Self::Span as usize + 1;

    pub fn metric(self) -> Metric {
        let (name, unit) = match self {
            Self::KernelTime => (metric::KERNEL_TIME, Unit::Nanoseconds),
            Self::Launches => (metric::LAUNCHES, Unit::Count),
            Self::TransferTime => (metric::TRANSFER_TIME, Unit::Nanoseconds),
            Self::TransferBytes => (metric::TRANSFER_BYTES, Unit::Bytes),
            Self::Transfers => (metric::TRANSFERS, Unit::Count),
            Self::QueueTime => (metric::QUEUE_TIME, Unit::Nanoseconds),
            Self::CompileTime => (metric::COMPILE_TIME, Unit::Nanoseconds),
            Self::Wait => (metric::DEVICE_WAIT, Unit::Nanoseconds),
            Self::Allocated => (metric::DEVICE_ALLOC, Unit::Bytes),
            Self::Freed => (metric::DEVICE_FREED, Unit::Bytes),
            Self::Energy => (metric::ENERGY, Unit::Microjoules),
            Self::Span => (metric::SPAN, Unit::Nanoseconds),
        };
        Metric::new(name, unit)
    }
}

/// Who made a call.
#[derive(Clone, Debug)]
pub struct Origin<S> {
    pub track: Arc<Track>,
    pub stack: Option<S>,
}

/// A device's memory, by its allocation.
#[derive(Debug)]
pub struct Buffer<S> {
    pub stack: Option<S>,
    /// The lowest that no other live buffer had. It tells apart those that a framework allocates in one place.
    pub number: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct DeviceEvent<S> {
    pub quantity: Quantity,
    /// On the monotonic clock.
    pub time: u64,
    pub duration: Option<u64>,
    pub value: u64,
    pub origin: Origin<S>,
    pub path: Option<Path>,
    pub link: Option<i64>,
    /// Its key and its value.
    pub attribute: Option<(&'static str, Arc<str>)>,
    /// What a transfer fills or reads, or what is allocated.
    pub buffer: Option<Arc<Buffer<S>>>,
}

impl<S: Clone> DeviceEvent<S> {
    pub(crate) fn at(quantity: Quantity, time: u64, value: u64, origin: &Origin<S>) -> Self {
        Self {
            quantity,
            time,
            duration: None,
            value,
            origin: origin.clone(),
            path: None,
            link: None,
            attribute: None,
            buffer: None,
        }
    }

    /// The time from `start` to `end`.
    pub(crate) fn lasting(quantity: Quantity, start: u64, end: u64, origin: &Origin<S>) -> Self {
        let length = end.saturating_sub(start);
        Self { duration: Some(length), ..Self::at(quantity, start, length, origin) }
    }

    pub(crate) fn under(self, path: &Path) -> Self {
        Self { path: Some(path.clone()), ..self }
    }
}

/// A track beside the threads of the process that `thread` is in. Each of a process has its own `number`.
pub(crate) fn device_track(thread: &Track, number: usize, name: String) -> Arc<Track> {
    /// Linux gives no thread such an id.
    const FIRST_ID: i64 = 10_000_000;

    let tid = FIRST_ID + number as i64;
    let id = Track::id_of(&thread.host, "", thread.pid, tid, thread.id.0);
    Arc::new(Track { id, revision: 0, tid, name, role: Role::Device, ..thread.clone() })
}
