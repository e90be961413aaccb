//! What the decoder hands to the thread that names frames and writes the profile.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use ascribe_linux::Pid;
use ascribe_linux::files::View;
use ascribe_model::{Batch, Diagnostic, Id};
use ascribe_native::Module;

use super::{Access, Trace};
use crate::naming::Reading;

#[derive(Clone)]
pub(crate) enum Code {
    Stack(Arc<Trace>),
    /// Without the frames above the youngest Java one, which only show how the stack was captured.
    JavaStack(Arc<Trace>),
    Marker(&'static str),
    Nothing,
}

/// What becomes an event's attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    None,
    Class(String),
    Span(String),
    State(&'static str),
    /// Off the CPU. The state follows from these and the frames' names.
    Blocked {
        system_call: Option<i64>,
        on_monitor: bool,
    },
}

/// An event whose frames have no names yet.
#[derive(Clone)]
pub(crate) struct Entry {
    /// On the monotonic clock.
    pub time: u64,
    pub duration: Option<u64>,
    pub metric: Id,
    pub value: u64,
    pub samples: u64,
    pub code: Code,
    pub detail: Detail,
    pub access: Option<Box<Access>>,
}

impl Entry {
    pub fn sample(time: u64, metric: Id, value: u64, code: Code) -> Self {
        Self { time, duration: None, metric, value, samples: 1, code, detail: Detail::None, access: None }
    }

    /// An amount that a counter gained between `from` and `to`.
    pub fn counted(from: u64, to: u64, metric: Id, value: u64, code: Code) -> Self {
        Self { duration: Some(to.saturating_sub(from)), samples: 0, ..Self::sample(from, metric, value, code) }
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }
}

/// Where a process's JIT would write its perf map.
pub(crate) struct JitMap {
    pub pid: Pid,
    pub view: View,
    pub path: PathBuf,
    /// An older file is an earlier process's.
    pub not_before: Option<SystemTime>,
}

/// What an agent has said about one of its threads.
pub(crate) struct Fact {
    pub pid: Pid,
    pub tid: Pid,
    pub time: u64,
    pub text: String,
}

#[derive(Default)]
pub(crate) struct Report {
    /// Symbols, frames, tracks, metrics, diagnostics and totals.
    pub batch: Batch,
    pub modules: Vec<Arc<Module>>,
    pub jit_maps: Vec<JitMap>,
    pub spark_facts: Vec<Fact>,
    /// Definitions of tags, and their lines.
    pub tag_facts: Vec<(u64, ascribe_attach::tags::TagFact)>,
    /// With their tracks.
    pub entries: Vec<(Id, Entry)>,
    pub readings: Vec<Reading>,
    pub charges: Vec<ascribe_accel::Charge<Arc<Trace>>>,
    pub ended_tracks: Vec<Id>,
    pub ended_processes: Vec<Pid>,
    /// Shows the sender when the report has been dropped.
    pub receipt: Arc<()>,
}

impl Report {
    pub fn note(&mut self, diagnostic: Diagnostic) {
        match self.batch.diagnostics.iter_mut().find(|known| known.message == diagnostic.message) {
            Some(known) => known.count += diagnostic.count,
            None => self.batch.diagnostics.push(diagnostic),
        }
    }
}
