//! `-e lock`: time spent waiting for monitors and parked locks, as the agent measures it, and who held them.

use std::sync::Arc;

use ascribe_model::{IdHasher, Metric, Track, Unit, marker, metric};

use super::source::Source;
use crate::process::{Cause, Event, Loss, ProcessSnapshot};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::unwind::Unwound;

pub struct Lock {
    waited: Metric,
    holder: Metric,
}

impl Lock {
    pub fn new() -> Self {
        let [waited, holder] = [metric::LOCK, metric::LOCK_HOLDER].map(|name| Metric::new(name, Unit::Nanoseconds));
        Self { waited, holder }
    }
}

impl Source for Lock {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.waited.clone(), self.holder.clone()]
    }

    fn on_sample(&mut self, Unwound { sample, trace, .. }: &Unwound, _: &ProcessSnapshot, sink: &mut Sink) {
        if let Cause::Lock { class, duration, weight } = &sample.cause {
            let entry = Entry::sample(sample.time, self.waited.id, *weight, Code::JavaStack(trace.clone()));
            sink.emit(&sample.track, Entry { duration: Some(*duration), ..entry }.with(Detail::Class(class.clone())));
        }
    }

    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, _: &ProcessSnapshot, sink: &mut Sink) {
        match event {
            Event::Lost { kind: Loss::Locks, samples, weight, during } => {
                sink.emit(track, Entry::lost(during, self.waited.id, *weight, *samples));
            }
            Event::Holder { class, thread, frames, weight } => {
                let code =
                    if frames.is_empty() { Code::Marker(marker::NO_HOLDER) } else { Code::Frames(frames[..].into()) };
                // Of the holder, only the name is known.
                let id = IdHasher::new("holder").number(track.id.0).text(thread).finish();
                let track = Arc::new(Track { id, tid: 0, name: thread.clone(), ..Track::clone(track) });
                sink.emit(
                    &track,
                    Entry::sample(time, self.holder.id, *weight, code).with(Detail::Class(class.clone())),
                );
            }
            _ => {}
        }
    }
}
