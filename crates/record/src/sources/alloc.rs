//! `-e alloc`: sampled Java allocations, and the part of them that is still live at the end.

use std::sync::Arc;

use ascribe_linux::Pid;
use ascribe_model::{Metric, Track, Unit, metric};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Observation, Observed, Source, Timer};
use crate::SECOND;
use crate::decode::{Code, Detail, Entry, Trace, World};

pub(super) struct Alloc {
    allocated: Metric,
    live: Metric,
    /// By process and the agent's id of the object, which it reuses.
    followed: FxHashMap<(Pid, u64), (Track, Entry)>,
    /// One copy of each stack, since tens of thousands of followed objects come from a few.
    traces: FxHashSet<Arc<Trace>>,
    tidying: Timer,
}

impl Alloc {
    pub fn new() -> Self {
        let [allocated, live] = [metric::ALLOC, metric::LIVE].map(|name| Metric::new(name, Unit::Bytes));
        Self {
            allocated,
            live,
            followed: FxHashMap::default(),
            traces: FxHashSet::default(),
            tidying: Timer::new(SECOND),
        }
    }
}

impl Source for Alloc {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.allocated.clone(), self.live.clone()]
    }

    fn observe(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) {
        match *what {
            Observed::Alloc { ref trace, ref class, bytes, object } => {
                let trace = self.traces.get(trace).cloned().unwrap_or_else(|| {
                    self.traces.insert(trace.clone());
                    trace.clone()
                });
                let entry = Entry::sample(time, self.allocated.id, bytes, Code::JavaStack(trace))
                    .with(Detail::Class(class.clone()));
                self.followed.extend(
                    object.map(|object| ((pid, object), (world.thread(pid, tid, time).track.clone(), entry.clone()))),
                );
                world.emit(pid, tid, entry);
            }
            Observed::Live { object, bytes } => {
                if let Some((track, allocation)) = self.followed.remove(&(pid, object)) {
                    world.emit_on(track, Entry { time, metric: self.live.id, value: bytes, ..allocation });
                }
            }
            _ => {}
        }
    }

    fn poll(&mut self, world: &mut World) {
        if self.tidying.due().is_some() {
            self.followed.retain(|(pid, _), _| world.processes.contains_key(pid));
            self.traces.retain(|trace| Arc::strong_count(trace) > 1);
        }
    }
}
