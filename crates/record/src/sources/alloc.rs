//! `-e alloc`: sampled Java allocations, and the part of them that is still live at the end.

use ascribe_linux::Pid;
use ascribe_model::{Metric, Track, Unit, metric};
use rustc_hash::FxHashMap;

use super::{Observation, Observed, Source, Timer};
use crate::SECOND;
use crate::decode::{Code, Detail, Entry, World};

pub(super) struct Alloc {
    allocated: Metric,
    live: Metric,
    /// By process and the agent's id of the object, which it reuses.
    followed: FxHashMap<(Pid, u64), (Track, Entry)>,
    tidying: Timer,
}

impl Alloc {
    pub fn new() -> Self {
        let [allocated, live] = [metric::ALLOC, metric::LIVE].map(|name| Metric::new(name, Unit::Bytes));
        Self { allocated, live, followed: FxHashMap::default(), tidying: Timer::new(5 * SECOND) }
    }
}

impl Source for Alloc {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.allocated.clone(), self.live.clone()]
    }

    fn observe(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) {
        match *what {
            Observed::Alloc { ref trace, ref class, bytes, object } => {
                let entry = Entry::sample(time, self.allocated.id, bytes, Code::JavaStack(trace.clone()))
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
        }
    }
}
