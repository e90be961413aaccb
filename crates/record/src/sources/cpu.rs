//! `-e cpu`

use ascribe_model::{Metric, Unit, marker, metric};

use super::{Observation, Observed, Source};
use crate::capture::Measure;
use crate::decode::{Code, Entry, World};

pub(super) struct Cpu(Metric);

pub(super) fn metric() -> Metric {
    Metric::new(metric::CPU, Unit::Nanoseconds)
}

/// The entry of an observation of CPU time, for `wall` too.
pub(super) fn entry(observation: &Observation, metric: &Metric) -> Option<Entry> {
    let sample = |weight, code| Entry::sample(observation.time, metric.id, weight, code);
    match observation.what {
        Observed::Cpu { ref trace, weight } => Some(sample(weight, Code::Stack(trace.clone()))),
        Observed::Lost { measure: Measure::CpuTime, samples, weight: weight @ 1.. } => {
            Some(Entry { samples, ..sample(weight, Code::Marker(marker::LOST)) })
        }
        _ => None,
    }
}

impl Cpu {
    pub fn new() -> Self {
        Self(metric())
    }
}

impl Source for Cpu {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.0.clone()]
    }

    fn observe(&mut self, observation: &Observation, world: &mut World) {
        if let Some(entry) = entry(observation, &self.0) {
            world.emit(observation.pid, observation.tid, entry);
        }
    }
}
