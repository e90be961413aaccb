//! Any perf event, as a metric of its own name.

use std::sync::Arc;

use ascribe_model::{Metric, Track, Unit};

use super::source::Source;
use crate::capture::Measure;
use crate::process::{Cause, Event, Loss, ProcessSnapshot};
use crate::sink::{Code, Entry, Sink};
use crate::unwind::Unwound;

pub struct Counter {
    metric: Metric,
    index: usize,
}

impl Counter {
    pub fn new(name: &str, index: usize) -> Self {
        let unit = if matches!(name, "cpu-clock" | "task-clock") { Unit::Nanoseconds } else { Unit::Count };
        Self { metric: Metric::new(name, unit), index }
    }
}

impl Source for Counter {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn on_sample(&mut self, Unwound { sample, trace, .. }: &Unwound, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Cause::Counter { source, count } = sample.cause
            && source == self.index
        {
            sink.emit(&sample.track, Entry::sample(sample.time, self.metric.id, count, Code::Stack(trace.clone())));
        }
    }

    fn on_event(&mut self, _: u64, track: &Arc<Track>, event: &Event, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Event::Lost { kind, samples, weight, during } = event
            && *kind == Loss::Of(Measure::Counter(self.index))
        {
            sink.emit(track, Entry::lost(during, self.metric.id, *weight, *samples));
        }
    }
}
