//! `-e alloc`: sampled allocations, and the part of them that is live.

mod buffers;
mod native;
mod objects;

use std::sync::Arc;
use std::sync::mpsc::Sender;

use ascribe_model::{Metric, Track, Unit, metric};
use buffers::BufferRefills;
use native::NativeAllocations;
use objects::Objects;

use super::levels::REPORT_EVERY;
use super::source::Source;
use crate::capture::Breakpoints;
use crate::process::{Cause, Event, Loss, ProcessSnapshot, ProcessTable};
use crate::sink::{Entry, Sink};
use crate::time::{SECOND, Timer};
use crate::unwind::{Unwound, WalkerSetup};

pub struct Alloc {
    allocated: Metric,
    live: Metric,
    objects: Objects,
    refills: BufferRefills,
    native: NativeAllocations,
    reporting: Timer,
    cleanup: Timer,
}

impl Alloc {
    pub fn new(breakpoints: Option<Sender<Breakpoints>>, walker: WalkerSetup) -> Self {
        let [allocated, live] = [metric::ALLOC, metric::LIVE].map(|name| Metric::new(name, Unit::Bytes));
        Self {
            objects: Objects::new(allocated.id, live.id),
            refills: BufferRefills::new(breakpoints),
            native: NativeAllocations::new(allocated.id, live.id, walker),
            reporting: Timer::new(REPORT_EVERY),
            cleanup: Timer::new(SECOND),
            allocated,
            live,
        }
    }
}

impl Source for Alloc {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.allocated.clone(), self.live.clone()]
    }

    fn on_sample(&mut self, unwound: &Unwound, process: &ProcessSnapshot, sink: &mut Sink) {
        match &unwound.sample.cause {
            Cause::Alloc { class, bytes, object } => {
                self.objects.allocated((unwound, process.key), class.clone(), *bytes, *object, sink)
            }
            Cause::Breakpoint => {
                if let Some((class, bytes)) = self.refills.weigh(&unwound.sample, process) {
                    self.objects.allocated((unwound, process.key), class, bytes, None, sink);
                }
            }
            _ => {}
        }
    }

    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        match event {
            Event::Lost { kind: Loss::Allocations, samples, weight, during } => {
                sink.emit(track, Entry::lost(during, self.allocated.id, *weight, *samples));
            }
            Event::Live { object, bytes } => self.objects.survived(process.key, *object, *bytes),
            Event::Freed { object } => self.objects.freed(process.key, *object),
            Event::AgentFinished => self.objects.report(time, sink),
            Event::AllocUnsupported(warning) => {
                if !self.refills.watch(process, time) {
                    sink.notes.add(warning.clone());
                }
            }
            Event::Ended => {
                self.objects.report(time, sink);
                self.native.on_event(time, event, process, sink);
            }
            _ => self.native.on_event(time, event, process, sink),
        }
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.native.poll(processes, sink);
        if let Some(now) = self.reporting.due() {
            self.objects.report(now, sink);
            self.native.report(now, sink);
        }
        if self.cleanup.due().is_some() {
            self.objects.forget_ended(processes);
            self.refills.forget_ended(processes);
        }
    }
}
