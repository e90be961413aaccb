//! What each process's resident memory is made of, and the limit of the program's cgroup.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::{self, JoinHandle};

use ascribe_linux::proc::{self, ResidentMapping};
use ascribe_linux::{cgroup, clock};
use ascribe_model::{Id, Metric, Unit, marker, metric};
use rustc_hash::FxHashMap;

use super::levels::{Level, Levels, REPORT_EVERY};
use super::source::Source;
use crate::process::{Process, ProcessKey, ProcessTable};
use crate::sink::{Code, Entry, Sink};
use crate::time::{SECOND, Timer};

/// Going through the mappings takes at most this small a part of the time.
const REST_PER_WORK: u64 = 200;
const LARGEST_GUARD: u64 = 64 << 10;
/// ZGC keeps the Java heap in shared memory of this name.
const ZGC_HEAP: &str = "/memfd:java_heap";

/// The anonymous memory of each part that is known, and the Java heap's shared memory.
#[derive(Default)]
struct Parts {
    anonymous: BTreeMap<&'static str, u64>,
    shared_heap: u64,
}

fn sort_into_parts(mappings: &[ResidentMapping], ranges: &[(&'static str, Range<u64>)]) -> Parts {
    let mut parts = Parts::default();
    for (index, ResidentMapping { mapping, anonymous, proportional, .. }) in mappings.iter().enumerate() {
        let is_guard = |below: &ResidentMapping| {
            !below.is_accessible
                && below.mapping.end == mapping.start
                && mapping.start - below.mapping.start <= LARGEST_GUARD
        };
        let is_stack =
            mapping.path == "[stack]" || mapping.inode == 0 && mappings[..index].last().is_some_and(is_guard);
        let reserved = ranges.iter().find(|(_, range)| range.contains(&mapping.start)).map(|(name, _)| *name);
        if mapping.path.starts_with(ZGC_HEAP) {
            parts.shared_heap += proportional;
        } else if let Some(name) = reserved.or(is_stack.then_some(marker::THREAD_STACKS)) {
            *parts.anonymous.entry(name).or_default() += anonymous;
        }
    }
    parts
}

#[derive(Default)]
struct Watched {
    parts: Parts,
    /// It can take long enough for the decoder to lose samples, so it has a thread. It also says how long it took.
    reading: Option<JoinHandle<(Option<Parts>, u64)>>,
    next_reading: u64,
    levels: Levels<&'static str>,
}

impl Watched {
    /// Returns whether the parts are known.
    fn update_parts(&mut self, process: &Process, now: u64) -> bool {
        if let Some(Ok((parts, took))) = self.reading.take_if(|reading| reading.is_finished()).map(JoinHandle::join) {
            self.parts = parts.unwrap_or(std::mem::take(&mut self.parts));
            self.next_reading = now + (took * REST_PER_WORK).min(30 * SECOND);
        }
        if self.reading.is_none() && now >= self.next_reading && !process.snapshot.has_unreadable_runtime {
            let (pid, snapshot) = (process.pid(), &process.snapshot);
            let ranges: Vec<_> =
                snapshot.readable_runtimes().flat_map(|it| it.memory_parts(&snapshot.memory)).collect();
            let read = move || {
                let mappings = proc::resident_mappings(pid).filter(|mappings| !mappings.is_empty());
                let parts = mappings.map(|mappings| sort_into_parts(&mappings, &ranges));
                (parts, ascribe_wire::read_clock(libc::CLOCK_THREAD_CPUTIME_ID))
            };
            self.reading = thread::Builder::new().name("ascribe-smaps".into()).spawn(read).ok();
        }
        self.next_reading > 0
    }

    fn set(&mut self, process: &Process, metric: Id, part: &'static str, bytes: u64) {
        let new = || Level::new(process.track().clone(), Entry::sample(0, metric, 0, Code::Marker(part)));
        self.levels.get_or_insert(part, new).value = bytes;
    }

    /// The totals are cheap to read. What they have gained since the mappings were counts as native memory.
    fn read_totals(&mut self, process: &Process, metric: Id) {
        let Some(resident) = proc::resident(process.pid()) else { return };
        let (mut parts, mut rest) = (self.parts.anonymous.clone(), resident.anonymous);
        for bytes in parts.values_mut() {
            *bytes = rest.min(*bytes);
            rest -= *bytes;
        }
        let shared_heap = self.parts.shared_heap.min(resident.shared);
        *parts.entry(marker::JAVA_HEAP).or_default() += shared_heap;
        parts.insert(marker::NATIVE_MEMORY, rest);
        parts.insert(marker::MAPPED_FILES, resident.files);
        parts.insert(marker::SHARED_MEMORY, resident.shared - shared_heap);
        for (part, bytes) in parts {
            self.set(process, metric, part, bytes);
        }
    }
}

pub struct ResidentSize {
    resident: Metric,
    limit: Metric,
    processes: FxHashMap<ProcessKey, Watched>,
    reporting: Timer,
    reading_limit: Timer,
    /// One for the whole recording.
    limit_level: Option<(ProcessKey, Level)>,
}

impl ResidentSize {
    pub fn new() -> Self {
        let [resident, limit] = [metric::RESIDENT, metric::MEMORY_LIMIT].map(|name| Metric::new(name, Unit::Bytes));
        let (reporting, reading_limit) = (Timer::new(REPORT_EVERY), Timer::new(SECOND));
        Self { resident, limit, processes: FxHashMap::default(), reporting, reading_limit, limit_level: None }
    }

    fn read_limit(&mut self, root: &Process, now: u64, sink: &mut Sink) {
        let Some(bytes) = cgroup::memory_limit(root.pid()) else { return };
        let (process, level) = self.limit_level.get_or_insert_with(|| {
            let entry = Entry::sample(0, self.limit.id, 0, Code::Marker(marker::MEMORY_LIMIT));
            (root.key(), Level::new(root.track().clone(), entry))
        });
        level.amount.value = bytes;
        level.report(now, *process, sink);
    }
}

impl Source for ResidentSize {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.resident.clone(), self.limit.clone()]
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let Some(now) = self.reporting.due() else { return };
        for process in processes.iter().filter(|process| process.ended_at.is_none()) {
            let watched = self.processes.entry(process.key()).or_default();
            if watched.update_parts(process, now) {
                watched.read_totals(process, self.resident.id);
                watched.levels.report(clock::monotonic(), process.key(), sink);
            }
        }
        // A recording ends before its command is forgotten, so the command keeps the level that it ended with.
        for (key, mut ended) in self.processes.extract_if(|&key, _| processes.by_key(key).is_none()) {
            ended.levels.clear();
            ended.levels.report(now, key, sink);
        }
        if let Some(root) = processes.get(processes.root).filter(|_| self.reading_limit.due().is_some()) {
            self.read_limit(root, now, sink);
        }
    }
}
