//! The operators of dataflow engines.

use ascribe_dataflow::{Engines, Sample, Thread};
use ascribe_linux::clock;
use ascribe_model::{Attributes, Batch};
use ascribe_native::RawFrame;

use super::attributor::{Attribution, Attributor, Sampled};
use crate::sink::Sink;
use crate::symbolize::catalog::Catalog;

impl Attributor for Engines {
    fn notice_library(&mut self, file_name: &str) {
        Engines::notice_library(self, file_name);
    }

    fn learn(&mut self, sink: &Sink, catalog: &mut Catalog) {
        for (time, port, trace) in &sink.jvm_calls {
            let places = trace.frames.iter().filter_map(|frame| match frame {
                RawFrame::Named(frame) => catalog.place_of(*frame),
                _ => None,
            });
            self.notice_jvm_call(*time, *port, places);
        }
        let mut rows = Batch::default();
        for fact in &sink.engine_facts {
            Engines::learn(self, Thread { pid: fact.pid, tid: fact.tid }, fact.time, &fact.text, &mut rows);
        }
        self.describe_running(clock::monotonic(), |id| catalog.is_new(id), &mut rows);
        catalog.define(rows);
    }

    fn attribute(&mut self, &Sampled { track, entry, frames }: &Sampled, catalog: &mut Catalog) -> Option<Attribution> {
        let sample = Sample {
            thread: Thread { pid: track.pid as u32, tid: track.tid as u32 },
            thread_name: &catalog.track(track.id).unwrap_or(track).name,
            // A wait's ends are known only roughly.
            time: entry.time.saturating_add(entry.duration.unwrap_or(0) / 2),
            frames,
            place_of: &|frame| catalog.place_of(frame),
        };
        let found = Engines::attribute(self, &sample)?;
        let mut rows = Batch::default();
        self.describe_last(|id| catalog.is_new(id), &mut rows);
        catalog.define(rows);
        let task = found.task.map(|task| (Attributes::TASK.into(), task));
        Some(Attribution { path: found.path, attributes: task.into_iter().collect() })
    }
}
