//! `-e cpu`

use std::sync::Arc;

use ascribe_model::{Id, Metric, Track, Unit, metric};

use super::source::Source;
use crate::capture::Measure;
use crate::process::{Cause, Event, Loss, ProcessSnapshot};
use crate::sink::{Code, Entry, Sink};
use crate::unwind::Unwound;

pub struct Cpu(Metric);

pub fn metric() -> Metric {
    Metric::new(metric::CPU, Unit::Nanoseconds)
}

/// None unless it is a sample of CPU time.
pub fn sampled(Unwound { sample, trace, .. }: &Unwound, metric: Id) -> Option<Entry> {
    let Cause::Cpu { weight } = sample.cause else { return None };
    Some(Entry::sample(sample.time, metric, weight, Code::Stack(trace.clone())))
}

/// None unless it is a loss of CPU time.
pub fn lost(event: &Event, metric: Id) -> Option<Entry> {
    let Event::Lost { kind: Loss::Of(Measure::CpuTime), samples, weight: weight @ 1.., during } = event else {
        return None;
    };
    Some(Entry::lost(during, metric, *weight, *samples))
}

impl Cpu {
    pub fn new() -> Self {
        Self(metric())
    }
}

impl Source for Cpu {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.0.clone()]
    }

    fn on_sample(&mut self, unwound: &Unwound, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Some(entry) = sampled(unwound, self.0.id) {
            sink.emit(&unwound.sample.track, entry);
        }
    }

    fn on_event(&mut self, _: u64, track: &Arc<Track>, event: &Event, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Some(entry) = lost(event, self.0.id) {
            sink.emit(track, entry);
        }
    }
}
