//! What engines' hooks and the tagging API say of operators. The write thread attributes samples by it.

use std::sync::Arc;

use ascribe_attach::tags::TagFact;
use ascribe_model::{Metric, Track, Unit, metric};

use super::source::Source;
use crate::process::{Cause, Event, ProcessSnapshot};
use crate::sink::{Code, EngineFact, Entry, Sink};
use crate::unwind::{Trace, Unwound};

pub struct Operators {
    rows: Metric,
    is_declared: bool,
}

impl Operators {
    pub fn new() -> Self {
        Self { rows: Metric::new(metric::ROWS, Unit::Count), is_declared: false }
    }
}

impl Source for Operators {
    fn on_sample(&mut self, Unwound { sample, trace, .. }: &Unwound, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Cause::JvmCall { port } = sample.cause {
            sink.jvm_calls.push((sample.time, port, trace.clone()));
        }
    }

    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        let pid = process.key.pid;
        if matches!(event, Event::Tag { .. }) && !self.is_declared {
            self.is_declared = true;
            sink.metrics.push(self.rows.clone());
        }
        match event {
            Event::Tag { tag, fact: TagFact::Rows(count) } => {
                let code = Code::Stack(Arc::new(Trace { pid, tag: Some(*tag), ..Trace::default() }));
                sink.emit(track, Entry { samples: 0, ..Entry::sample(time, self.rows.id, *count, code) });
            }
            Event::Tag { tag, fact } => sink.tag_facts.push((*tag, fact.clone())),
            Event::Engine { tid, text } => {
                sink.engine_facts.push(EngineFact { pid, tid: *tid, time, text: text.clone() })
            }
            _ => {}
        }
    }
}
