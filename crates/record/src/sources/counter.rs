//! Any perf event, as a metric of its own name.

use ascribe_model::{Metric, Unit};

use super::{Observation, Observed, Source};
use crate::decode::{Code, Entry, World};

pub(super) struct Counter {
    metric: Metric,
    index: usize,
}

impl Counter {
    pub fn new(name: &str, index: usize) -> Self {
        let unit = if matches!(name, "cpu-clock" | "task-clock") { Unit::Nanoseconds } else { Unit::Count };
        Self { metric: Metric::new(name, unit), index }
    }
}

impl Source for Counter {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn observe(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) {
        if let Observed::Counter { trace, source, count } = what
            && *source == self.index
        {
            world.emit(pid, tid, Entry::sample(time, self.metric.id, *count, Code::Stack(trace.clone())));
        }
    }
}
