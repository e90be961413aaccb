//! The one table of measurements.

use std::collections::BTreeMap;

use crate::{Id, IdHasher};

/// An amount of one metric, on one track, with the paths that it is ascribed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Event {
    /// Nanoseconds since the Unix epoch; the start, if there is a duration.
    pub time: i64,
    /// The value is spread evenly over this many nanoseconds.
    pub duration: Option<i64>,
    pub track: Id,
    pub metric: Id,
    pub value: i64,
    /// How many samples stand behind the value: zero for an amount that was read from a counter.
    pub samples: i64,
    pub code: Option<Id>,
    pub operator: Option<Id>,
    pub data: Option<Id>,
    pub kernel: Option<Id>,
    pub address: Option<i64>,
    /// Events with the same link belong together, such as a launch and its kernel.
    pub link: Option<Id>,
    pub attributes: Option<Id>,
}

/// A set of facts about an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attributes {
    pub id: Id,
    pub values: BTreeMap<String, String>,
}

impl Attributes {
    /// What the thread was doing: one of [`crate::state`].
    pub const STATE: &str = "state";
    /// The class of the allocated object or of the lock.
    pub const CLASS: &str = "class";
    /// `live-read` when the older part of the stack was read at another moment than the sample.
    pub const STACK: &str = "stack";
    /// The dataflow engine's task that the thread worked for.
    pub const TASK: &str = "task";
    /// The name of a span.
    pub const SPAN: &str = "span";
    /// What a JVM was stopped for.
    pub const OPERATION: &str = "operation";
    /// The id of the thread that carried a virtual one.
    pub const CARRIER: &str = "carrier";
    /// Why a device command was needless: one of [`crate::device::waste`].
    pub const WASTE: &str = "waste";

    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let values: BTreeMap<String, String> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let hasher = IdHasher::new("attributes");
        let id = values.iter().fold(hasher, |hasher, (key, value)| hasher.text(key).text(value)).finish();
        Self { id, values }
    }
}
