//! `-e data`: time stalled on each variable, its first touches and, where the hardware tells, its loads' latency.

mod accesses;
mod advice;
mod large_objects;
mod locality;
mod locator;
mod planner;

use std::sync::Arc;

use accesses::{Accesses, Shared};
use ascribe_attach::is_agent;
use ascribe_data::Holder;
use ascribe_model::{Metric, Track, Unit, access, marker, metric};
use locality::Nodes;
use planner::Planner;
use rustc_hash::FxHashMap;

use super::heap::Heaps;
use super::source::Source;
use crate::capture::Measure;
use crate::options::Options;
use crate::process::{Cause, Event, Loss, ProcessKey, ProcessSnapshot, ProcessTable};
use crate::sink::{Access, Code, Entry, Place, Sink};
use crate::unwind::{StackWalker, Unwound, WalkerSetup};

/// By then the shim has long said hello, and the program is more than a short command.
const SAMPLES_BEFORE_ADVICE: u64 = 20;

pub struct Data {
    stalled: Metric,
    touched: Metric,
    latency: Metric,
    peak: Metric,
    has_peaks: bool,
    has_latency: bool,
    shared: Shared,
    processes: FxHashMap<ProcessKey, Accesses>,
    heaps: Heaps,
    interval: u64,
    is_attached: bool,
}

impl Data {
    pub fn new(options: &Options, walker: WalkerSetup) -> Self {
        Self {
            stalled: Metric::new(metric::MEMORY, Unit::Nanoseconds),
            touched: Metric::new(metric::FIRST_TOUCH, Unit::Count),
            latency: Metric::new(metric::LATENCY, Unit::Count),
            peak: Metric::new(metric::PEAK, Unit::Bytes),
            has_peaks: false,
            has_latency: false,
            shared: Shared {
                planner: Planner::new(),
                nodes: Nodes::of_this_machine(),
                walker: StackWalker::new(walker),
            },
            processes: FxHashMap::default(),
            heaps: Heaps::new(walker),
            interval: options.period(),
            is_attached: !options.target.is_launched(),
        }
    }

    fn entry(&mut self, unwound: &Unwound, process: &ProcessSnapshot, sink: &mut Sink) -> Option<Entry> {
        let Unwound { sample, trace, trail, last_frame_end, .. } = unwound;
        let accesses = self.processes.entry(process.key).or_insert_with(|| Accesses::new(self.interval));
        let heap = self.heaps.by_process.entry(process.key).or_default();
        accesses.surroundings.large_objects.on_sample(&sample.cause, trace);
        accesses.surroundings.note_stack(sample.tid, trail, *last_frame_end);
        // What the agent touches is none of the program's variables.
        let module = sample.stack.registers.as_ref().and_then(|it| process.module_at(it.pc(), sample.time));
        if module.is_some_and(|(module, _)| is_agent(&module.name())) {
            return None;
        }
        let (metric, value, trace, access) = match sample.cause {
            Cause::Cpu { weight } => {
                let (blamed, access) = accesses.blame(unwound, process, heap, &mut self.shared)?;
                if accesses.blamed_samples == SAMPLES_BEFORE_ADVICE {
                    advice::name_what_is_missing(process, self.is_attached, heap.blocks.is_followed(), &mut sink.notes);
                }
                (&self.stalled, weight, blamed, access)
            }
            Cause::FirstTouch { address, faults } => {
                let access = accesses.reported(unwound, process, heap, &mut self.shared, address)?;
                (&self.touched, faults, trace.clone(), access)
            }
            Cause::Load { instruction, address, cycles, data_source } => {
                // A profile from a machine without such samples has no such metric, and not one of zero.
                if !self.has_latency {
                    self.has_latency = true;
                    sink.metrics.push(self.latency.clone());
                }
                let mut access = accesses.reported(unwound, process, heap, &mut self.shared, address)?;
                let trace = accesses::at_instruction(unwound, process, instruction, &mut access);
                (&self.latency, cycles, trace, Access { level: access::level(data_source), ..access })
            }
            _ => return None,
        };
        if matches!(access.place, Some(Place::Agent)) {
            return None;
        }
        Some(Entry { access: Some(access.into()), ..Entry::sample(sample.time, metric.id, value, Code::Stack(trace)) })
    }

    fn report_peaks(&mut self, time: u64, track: &Arc<Track>, process: &ProcessSnapshot, sink: &mut Sink) {
        let Some(heap) = self.heaps.by_process.get_mut(&process.key) else { return };
        for (site, (rise, block)) in std::mem::take(&mut heap.blocks.risen_peaks) {
            if !std::mem::replace(&mut self.has_peaks, true) {
                sink.metrics.push(self.peak.clone());
            }
            let holder = Holder { site, is_mapping: false, offset: None, size: block.size, is_repeat: false };
            let code = heap.trace_of_site(site, process).map_or(Code::Marker(marker::UNKNOWN), Code::Stack);
            let access = Access { place: Some(heap.place_of(holder, process)), ..Access::default() };
            sink.emit(track, Entry { access: Some(access.into()), ..Entry::sample(time, self.peak.id, rise, code) });
        }
    }
}

impl Source for Data {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.stalled.clone(), self.touched.clone()]
    }

    fn on_sample(&mut self, unwound: &Unwound, process: &ProcessSnapshot, sink: &mut Sink) {
        if let Some(entry) = self.entry(unwound, process, sink) {
            sink.emit(&unwound.sample.track, entry);
        }
    }

    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        match event {
            Event::Lost { kind: Loss::Of(Measure::FirstTouch), samples, weight, during } => {
                sink.emit(track, Entry::lost(during, self.touched.id, *weight, *samples));
            }
            _ => self.heaps.apply(time, event, process, sink),
        }
        if let Some(accesses) = self.processes.get_mut(&process.key) {
            accesses.surroundings.large_objects.on_event(event);
        }
        self.report_peaks(time, track, process, sink);
        if matches!(event, Event::Ended) {
            self.heaps.by_process.remove(&process.key);
        }
        // They are for `-e alloc`, which has a heap of its own.
        if let Some(heap) = self.heaps.by_process.get_mut(&process.key) {
            heap.blocks.samples.clear();
            heap.blocks.freed_samples.clear();
        }
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.heaps.by_process.retain(|&key, _| processes.by_key(key).is_some());
        self.processes.retain(|&key, accesses| {
            let Some(process) = processes.by_key(key) else { return false };
            accesses
                .surroundings
                .stacks
                .retain(|tid, _| process.threads.get(tid).is_some_and(|it| it.ended_at.is_none()));
            true
        });
        sink.discoveries.append(self.shared.walker.take_discoveries());
        self.shared.walker.begin_batch();
    }
}
