//! Estimates allocation from the refills of threads' allocation buffers, for a JVM without a sampler of its own.

use std::sync::mpsc::Sender;

use ascribe_model::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::capture::Breakpoints;
use crate::process::{ProcessKey, ProcessSnapshot, ProcessTable, Sample};
use crate::runtime::hotspot::{Refill, RefillProbes};

/// A thread's allocation buffer.
///
/// The first object that does not fit is picked in proportion to its size, so it stands for the buffer. The one that
/// finally takes the next buffer is not: a large object goes outside while there is room left for small ones.
#[derive(Default)]
struct Buffer {
    size: u64,
    /// Once an object stands for it: the room that was likely left then.
    rest: Option<u64>,
}

impl Buffer {
    fn weigh_outside(&mut self, object: u64) -> u64 {
        // One that could never fit says nothing of the others.
        if self.rest.is_some() || object >= self.size {
            return object;
        }
        // Half of its size on average, and all the buffer's for one that can hardly ever fit.
        let rest = object as f64 * (1.0 + object as f64 / self.size as f64) / 2.0;
        self.size + object - *self.rest.insert(rest as u64)
    }

    fn weigh_refill(&mut self, new_size: u64, object: u64) -> u64 {
        let old = std::mem::replace(self, Self { size: new_size.saturating_sub(object), rest: None });
        object.saturating_add(old.rest.unwrap_or(if old.size == 0 { self.size } else { old.size }))
    }
}

pub struct BufferRefills {
    /// None without perf events.
    breakpoints: Option<Sender<Breakpoints>>,
    /// With each thread's buffer, by its track.
    watched: FxHashMap<ProcessKey, (RefillProbes, FxHashMap<Id, Buffer>)>,
}

impl BufferRefills {
    pub fn new(breakpoints: Option<Sender<Breakpoints>>) -> Self {
        Self { breakpoints, watched: FxHashMap::default() }
    }

    /// Returns whether the process can be watched.
    pub fn watch(&mut self, process: &ProcessSnapshot, now: u64) -> bool {
        let Some(breakpoints) = &self.breakpoints else { return false };
        let Some(probes) = RefillProbes::find(&process.space, &mut process.modules_at(now)) else { return false };
        self.watched.insert(process.key, (probes, FxHashMap::default()));
        breakpoints.send(Breakpoints { pid: process.key.pid, addresses: probes.addresses.into() }).is_ok()
    }

    /// The class that was allocated, and the bytes that it stands for.
    pub fn weigh(&mut self, sample: &Sample, process: &ProcessSnapshot) -> Option<(String, u64)> {
        let (probes, buffers) = self.watched.get_mut(&process.key)?;
        let registers = sample.stack.registers.as_ref()?;
        let Refill { class, object_size, new_buffer_size } =
            process.readable_runtimes().find_map(|runtime| probes.read(runtime, &process.memory, registers))?;
        let buffer = buffers.entry(sample.track.id).or_default();
        let bytes = match new_buffer_size {
            Some(new_size) => buffer.weigh_refill(new_size, object_size),
            None => buffer.weigh_outside(object_size),
        };
        Some((class, bytes))
    }

    pub fn forget_ended(&mut self, processes: &ProcessTable) {
        self.watched.retain(|&key, _| processes.by_key(key).is_some());
        for (_, buffers) in self.watched.values_mut() {
            let tracks: FxHashSet<Id> = processes.tracks().collect();
            buffers.retain(|track, _| tracks.contains(track));
        }
    }
}
