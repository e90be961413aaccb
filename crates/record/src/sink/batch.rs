//! What the decoder has found since it last sent a batch.

use std::sync::Arc;

use ascribe_accel::DeviceEvent;
use ascribe_attach::tags::TagFact;
use ascribe_linux::Pid;
use ascribe_model::{Metric, Total, Track};

use super::entry::Entry;
use super::reading::Reading;
use crate::module_cache::ModuleChanges;
use crate::notes::Notes;
use crate::process::ProcessChanges;
use crate::unwind::{Discoveries, Trace};

/// What an engine's hooks have said about a thread.
pub struct EngineFact {
    pub pid: Pid,
    pub tid: Pid,
    pub time: u64,
    pub text: String,
}

/// What the sources write to.
#[derive(Default)]
pub struct Sink {
    pub metrics: Vec<Metric>,
    pub totals: Vec<Total>,
    pub notes: Notes,
    pub entries: Vec<(Arc<Track>, Entry)>,
    /// Traces whose entries come later, when their files may have been released.
    pub early_traces: Vec<Arc<Trace>>,
    pub discoveries: Discoveries,
    pub engine_facts: Vec<EngineFact>,
    /// Python's calls of a JVM: the time, the port and the caller.
    pub jvm_calls: Vec<(u64, u16, Arc<Trace>)>,
    /// Definitions of tags, and their lines.
    pub tag_facts: Vec<(u64, TagFact)>,
    pub readings: Vec<Reading>,
    pub device_events: Vec<DeviceEvent<Arc<Trace>>>,
}

impl Sink {
    /// The track's thread may have ended.
    pub fn emit(&mut self, track: &Arc<Track>, entry: Entry) {
        self.entries.push((track.clone(), entry));
    }
}

#[derive(Default)]
pub struct DecodedBatch {
    pub sink: Sink,
    pub modules: ModuleChanges,
    pub processes: ProcessChanges,
    /// Shows the sender when the batch has been dropped.
    pub receipt: Arc<()>,
}
