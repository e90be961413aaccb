//! The spans that agents send: invocations that `--span` times.

use std::sync::Arc;

use ascribe_attach::pattern;
use ascribe_model::{Metric, Track, Unit, metric};

use super::source::Source;
use crate::options::Options;
use crate::process::{Event, ProcessSnapshot, ProcessTable};
use crate::sink::{Code, Detail, Entry, Sink};

pub struct Spans {
    metric: Metric,
    is_declared: bool,
    /// The patterns that no span has matched so far.
    unmatched: Vec<String>,
}

impl Spans {
    pub fn new(options: &Options) -> Self {
        let metric = Metric::new(metric::SPAN, Unit::Nanoseconds);
        Self { metric, is_declared: false, unmatched: options.spans.clone() }
    }
}

impl Source for Spans {
    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, _: &ProcessSnapshot, sink: &mut Sink) {
        let Event::Span { name, duration, virtual_thread } = event else { return };
        // Most recordings have no spans.
        if !self.is_declared {
            self.is_declared = true;
            sink.metrics.push(self.metric.clone());
        }
        self.unmatched.retain(|wanted| !pattern::names(wanted, name));
        // That of a virtual thread has a track of another source's.
        if virtual_thread.is_none() {
            let entry = Entry::counted(time, time.saturating_add(*duration), self.metric.id, *duration, Code::Nothing);
            sink.emit(track, entry.with(Detail::Span(name.clone())));
        }
    }

    fn finish(&mut self, _: &ProcessTable, sink: &mut Sink) {
        for wanted in &self.unmatched {
            let message =
                format!("--span {wanted} timed nothing: no Java method of that name began and ended while recording");
            sink.notes.warn("no-spans", &message);
        }
    }
}
