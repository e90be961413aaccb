//! Any perf event, as a metric of its own name.

use ascribe_model::{Metric, Unit, marker};

use super::{Observation, Observed, Source};
use crate::capture::Measure;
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
        let sample = |count, code| Entry::sample(time, self.metric.id, count, code);
        let entry = match *what {
            Observed::Counter { ref trace, source, count } if source == self.index => {
                sample(count, Code::Stack(trace.clone()))
            }
            Observed::Lost { measure, samples, weight } if measure == Measure::Counter(self.index) => {
                Entry { samples, ..sample(weight, Code::Marker(marker::LOST)) }
            }
            _ => return,
        };
        world.emit(pid, tid, entry);
    }
}
