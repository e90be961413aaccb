//! Time that the target's cgroup was stopped by its CPU quota.

use ascribe_linux::{cgroup, clock};
use ascribe_model::{Metric, Unit, marker, metric};

use super::{Source, Timer};
use crate::MILLISECOND;
use crate::decode::{Code, Entry, World};

pub(super) struct Throttling {
    metric: Metric,
    cgroup: cgroup::Throttling,
    timer: Timer,
    read_at: u64,
}

impl Throttling {
    pub fn new() -> Self {
        let (metric, cgroup) = (Metric::new(metric::THROTTLED, Unit::Nanoseconds), cgroup::Throttling::default());
        Self { metric, cgroup, timer: Timer::new(200 * MILLISECOND), read_at: 0 }
    }

    fn read(&mut self, world: &mut World) {
        let (gained, now) = (self.cgroup.gained(world.root), clock::monotonic());
        let then = std::mem::replace(&mut self.read_at, now);
        if gained > 0 {
            let entry = Entry::counted(then, now, self.metric.id, gained, Code::Marker(marker::THROTTLED));
            world.emit(world.root, world.root, entry);
        }
    }
}

impl Source for Throttling {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, world: &mut World) {
        if self.timer.due().is_some() {
            self.read(world);
        }
    }

    fn finish(&mut self, world: &mut World) {
        self.read(world);
    }
}
