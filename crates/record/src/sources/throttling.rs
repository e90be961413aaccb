//! Time that the target's cgroup was stopped by its CPU quota.

use ascribe_linux::{cgroup, clock};
use ascribe_model::{Metric, Unit, marker, metric};

use super::{Source, Timer};
use crate::MILLISECOND;
use crate::decode::{Code, Entry, World};
use crate::start::Setting;

pub(super) struct Throttling {
    metric: Metric,
    cgroup: Option<cgroup::Throttling>,
    timer: Timer,
    /// The time of the last reading, and its total.
    last: Option<(u64, u64)>,
}

impl Throttling {
    pub fn new(setting: &Setting) -> Self {
        let (metric, cgroup) =
            (Metric::new(metric::THROTTLED, Unit::Nanoseconds), cgroup::Throttling::of(setting.root));
        Self { metric, cgroup, timer: Timer::new(200 * MILLISECOND), last: None }
    }

    fn read(&mut self, world: &mut World) {
        let Some(total) = self.cgroup.as_ref().map(cgroup::Throttling::total) else { return };
        let now = clock::monotonic();
        if let Some((then, earlier)) = self.last.replace((now, total)).filter(|&(_, earlier)| total > earlier) {
            world.emit(
                world.root,
                world.root,
                Entry::counted(then, now, self.metric.id, total - earlier, Code::Marker(marker::THROTTLED)),
            );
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
