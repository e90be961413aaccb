//! `-e lock`: time spent waiting for monitors and parked locks, as the agent measures it.

use ascribe_model::{Metric, Unit, metric};

use super::{Observation, Observed, Source};
use crate::decode::{Code, Detail, Entry, World};

pub(super) struct Lock(Metric);

impl Lock {
    pub fn new() -> Self {
        Self(Metric::new(metric::LOCK, Unit::Nanoseconds))
    }
}

impl Source for Lock {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.0.clone()]
    }

    fn observe(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) {
        if let Observed::Lock { trace, class, duration, weight } = what {
            let entry = Entry::sample(time, self.0.id, *weight, Code::JavaStack(trace.clone()));
            world.emit(pid, tid, Entry { duration: Some(*duration), ..entry }.with(Detail::Class(class.clone())));
        }
    }
}
