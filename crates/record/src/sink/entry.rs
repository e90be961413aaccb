//! An event whose frames have no names yet.

use std::ops::Range;
use std::sync::Arc;

use ascribe_model::{Id, Symbol, marker};

use super::access::Access;
use crate::process::ProcessKey;
use crate::unwind::Trace;

#[derive(Clone)]
pub enum Code {
    Stack(Arc<Trace>),
    /// Without the frames above the youngest Java one, which only show how the stack was captured.
    JavaStack(Arc<Trace>),
    /// Named by the agent, the oldest first, with their lines.
    Frames(Arc<[(Symbol, u32)]>),
    Marker(&'static str),
    Nothing,
}

/// What becomes an event's attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    None,
    Class(String),
    /// Which kind of native memory. The stack ends in the agent's own frames, which are left out.
    NativeKind(String),
    Span(String),
    Operation(String),
    Carrier(i64),
    /// A virtual thread's wait. The state follows from the frames' names.
    Parked {
        on_monitor: bool,
    },
    State(&'static str),
    /// Off the CPU. The state follows from these and the frames' names.
    Blocked {
        system_call: Option<i64>,
        on_monitor: bool,
    },
}

/// What makes an entry the change of a level.
#[derive(Clone, Copy)]
pub struct LevelChange {
    pub process: ProcessKey,
    pub is_decrease: bool,
}

#[derive(Clone)]
pub struct Entry {
    /// On the monotonic clock.
    pub time: u64,
    pub duration: Option<u64>,
    pub metric: Id,
    pub value: u64,
    pub samples: u64,
    pub code: Code,
    pub detail: Detail,
    pub access: Option<Box<Access>>,
    pub level: Option<LevelChange>,
}

impl Entry {
    pub fn sample(time: u64, metric: Id, value: u64, code: Code) -> Self {
        Self { time, duration: None, metric, value, samples: 1, code, detail: Detail::None, access: None, level: None }
    }

    /// An amount that a counter gained between `from` and `to`.
    pub fn counted(from: u64, to: u64, metric: Id, value: u64, code: Code) -> Self {
        Self { duration: Some(to.saturating_sub(from)), samples: 0, ..Self::sample(from, metric, value, code) }
    }

    /// For samples that would have stood for `value`. `during` is empty unless the recorder was not running.
    pub fn lost(during: &Range<u64>, metric: Id, value: u64, samples: u64) -> Self {
        Self { samples, ..Self::counted(during.start, during.end, metric, value, Code::Marker(marker::LOST)) }
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }
}
