//! What a source sees and may do. It reads process state, and writes only to the sink.

use std::sync::Arc;

use ascribe_linux::Pid;
use ascribe_model::{Metric, Track};

use crate::process::{Event, ProcessSnapshot, ProcessTable};
use crate::sink::Sink;
use crate::unwind::Unwound;

pub trait Source {
    /// Those that the profile has even without an entry.
    fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }

    /// Sees every sample, of whichever source, in the order of time.
    fn on_sample(&mut self, _unwound: &Unwound, _process: &ProcessSnapshot, _sink: &mut Sink) {}

    /// Sees every event, in its place among the samples.
    fn on_event(
        &mut self,
        _time: u64,
        _track: &Arc<Track>,
        _event: &Event,
        _process: &ProcessSnapshot,
        _sink: &mut Sink,
    ) {
    }

    /// Called after each batch: every 10 ms, or less often where nothing but samples are recorded.
    fn poll(&mut self, _processes: &ProcessTable, _sink: &mut Sink) {}

    /// The last chance to read a process: it is about to exit, or the recording is ending.
    fn settle(&mut self, _pid: Pid, _processes: &ProcessTable, _sink: &mut Sink) {}

    fn finish(&mut self, _processes: &ProcessTable, _sink: &mut Sink) {}
}
