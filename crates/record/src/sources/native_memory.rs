//! `-e nativemem`: what `malloc`, `mmap` and their like give out, and the part of it that has not been given back.

use std::collections::BTreeMap;
use std::sync::Arc;

use ascribe_attach::native;
use ascribe_model::{Id, Metric, Track, Unit, metric};
use rustc_hash::FxHashMap;

use super::levels::{Level, Levels, REPORT_EVERY};
use super::source::Source;
use super::traces::SharedTraces;
use crate::process::{Cause, Event, Loss, ProcessKey, ProcessSnapshot, ProcessTable};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::time::Timer;
use crate::unwind::Unwound;

/// A thread, a stack's number, and whether a file is mapped.
type Site = (Id, usize, bool);

#[derive(Default)]
struct Unreleased {
    /// Each with its bytes, by its address.
    blocks: FxHashMap<u64, (Site, u64)>,
    mappings: BTreeMap<u64, (Site, u64)>,
    levels: Levels<Site>,
}

impl Unreleased {
    fn free(&mut self, address: u64) {
        if let Some((site, bytes)) = self.blocks.remove(&address)
            && let Some(amount) = self.levels.get(&site)
        {
            amount.remove(bytes);
        }
    }

    /// A mapping keeps what lies outside the range.
    fn unmap(&mut self, from: u64, length: u64) {
        let to = from.saturating_add(length);
        while let Some((&start, &(site, bytes))) = self.mappings.range(..to).next_back()
            && start.saturating_add(bytes) > from
        {
            self.mappings.remove(&start);
            let Some(amount) = self.levels.get(&site) else { continue };
            amount.remove(bytes);
            for kept in [start..from, to..start.saturating_add(bytes)].into_iter().filter(|it| !it.is_empty()) {
                self.mappings.insert(kept.start, (site, kept.end - kept.start));
                amount.add(kept.end - kept.start);
            }
        }
    }
}

pub struct NativeMemory {
    allocated: Metric,
    live: Metric,
    processes: FxHashMap<ProcessKey, Unreleased>,
    traces: SharedTraces,
    reporting: Timer,
}

impl NativeMemory {
    pub fn new() -> Self {
        let [allocated, live] = [metric::NATIVE_ALLOC, metric::NATIVE_LIVE].map(|name| Metric::new(name, Unit::Bytes));
        let (processes, traces) = Default::default();
        Self { allocated, live, processes, traces, reporting: Timer::new(REPORT_EVERY) }
    }
}

impl Source for NativeMemory {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.live.clone(), self.allocated.clone()]
    }

    fn on_sample(&mut self, Unwound { sample, trace, .. }: &Unwound, process: &ProcessSnapshot, sink: &mut Sink) {
        let Cause::NativeAlloc { ref kind, address, bytes } = sample.cause else { return };
        let (trace, number) = self.traces.share(trace);
        let entry = Entry::sample(sample.time, self.allocated.id, bytes, Code::Stack(trace));
        let entry = entry.with(Detail::NativeKind(kind.clone()));
        let unreleased = self.processes.entry(process.key).or_default();
        let site = (sample.track.id, number, kind == native::MAPPED_FILE);
        if kind == native::MALLOC {
            unreleased.free(address);
            unreleased.blocks.insert(address, (site, bytes));
        } else {
            unreleased.unmap(address, bytes);
            unreleased.mappings.insert(address, (site, bytes));
        }
        let new = || Level::new(sample.track.clone(), Entry { metric: self.live.id, ..entry.clone() });
        unreleased.levels.get_or_insert(site, new).add(bytes);
        sink.emit(&sample.track, entry);
    }

    fn on_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        match (event, self.processes.get_mut(&process.key)) {
            (Event::Lost { kind: Loss::NativeAllocations, samples, weight, during }, _) => {
                sink.emit(track, Entry::lost(during, self.allocated.id, *weight, *samples));
            }
            (&Event::NativeFreed { address, length: 0 }, Some(unreleased)) => unreleased.free(address),
            (&Event::NativeFreed { address, length }, Some(unreleased)) => unreleased.unmap(address, length),
            (Event::Ended, Some(unreleased)) => unreleased.levels.report(time, process.key, sink),
            _ => {}
        }
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let Some(now) = self.reporting.due() else { return };
        self.processes.retain(|&key, unreleased| {
            unreleased.levels.report(now, key, sink);
            processes.by_key(key).is_some()
        });
        self.traces.forget_unused();
    }
}
