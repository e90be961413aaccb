//! `-e data`: time stalled on each variable, its first touches and, where the hardware tells, its loads' latency.

use ascribe_model::{Metric, Unit, access, marker, metric};

use super::{Observation, Observed, Source};
use crate::Options;
use crate::capture::Measure;
use crate::decode::{Access, Code, Entry, Planner, World};

pub(super) struct Data {
    stalled: Metric,
    touched: Metric,
    latency: Metric,
    has_latency: bool,
    planner: Planner,
}

impl Data {
    pub fn new(options: &Options) -> Self {
        Self {
            stalled: Metric::new(metric::MEMORY, Unit::Nanoseconds),
            touched: Metric::new(metric::FIRST_TOUCH, Unit::Count),
            latency: Metric::new(metric::LATENCY, Unit::Count),
            has_latency: false,
            planner: Planner::new(options.period()),
        }
    }

    fn entry(&mut self, &Observation { time, pid, tid, ref what }: &Observation, world: &mut World) -> Option<Entry> {
        let (metric, value, (trace, access)) = match *what {
            Observed::Cpu { ref trace, weight } => (&self.stalled, weight, world.blame(&mut self.planner, tid, trace)?),
            Observed::FirstTouch { ref trace, address, faults } => {
                (&self.touched, faults, (trace.clone(), world.reported(&self.planner, (pid, tid), address, true)?))
            }
            Observed::Load { ref trace, address, cycles, data_source } => {
                // A profile from a machine without such samples has no such metric, and not one of zero.
                if !std::mem::replace(&mut self.has_latency, true) {
                    world.out.batch.metrics.push(self.latency.clone());
                }
                let access = world.reported(&self.planner, (pid, tid), address, false)?;
                (&self.latency, cycles, (trace.clone(), Access { level: access::level(data_source), ..access }))
            }
            Observed::Lost { measure: Measure::FirstTouch, samples, weight } => {
                return Some(Entry {
                    samples,
                    ..Entry::sample(time, self.touched.id, weight, Code::Marker(marker::LOST))
                });
            }
            _ => return None,
        };
        Some(Entry { access: Some(access.into()), ..Entry::sample(time, metric.id, value, Code::Stack(trace)) })
    }
}

impl Source for Data {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.stalled.clone(), self.touched.clone()]
    }

    fn observe(&mut self, observation: &Observation, world: &mut World) {
        if let Some(entry) = self.entry(observation, world) {
            world.emit(observation.pid, observation.tid, entry);
        }
    }
}
