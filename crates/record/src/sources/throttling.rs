//! Time that the target's cgroup was stopped by its CPU quota.

use ascribe_linux::{cgroup, clock};
use ascribe_model::{Metric, Unit, marker, metric};

use super::source::Source;
use crate::process::ProcessTable;
use crate::sink::{Code, Entry, Sink};
use crate::time::{MILLISECOND, SECOND, Timer};

/// Most programs are never throttled. So the files are read often only at the start, and after they have changed.
const ALERT_FOR: u64 = 2 * SECOND;
const CALM_READING: u64 = SECOND;

pub struct Throttling {
    metric: Metric,
    cgroup: cgroup::Throttling,
    timer: Timer,
    read_at: u64,
    alert_until: u64,
}

impl Throttling {
    pub fn new() -> Self {
        let (metric, cgroup) = (Metric::new(metric::THROTTLED, Unit::Nanoseconds), cgroup::Throttling::default());
        Self {
            metric,
            cgroup,
            timer: Timer::new(200 * MILLISECOND),
            read_at: 0,
            alert_until: clock::monotonic() + ALERT_FOR,
        }
    }

    fn read(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let (gained, now) = (self.cgroup.gained(processes.root), clock::monotonic());
        let then = std::mem::replace(&mut self.read_at, now);
        if gained > 0
            && let Some(track) = processes.root_track()
        {
            let entry = Entry::counted(then, now, self.metric.id, gained, Code::Marker(marker::THROTTLED));
            sink.emit(track, entry);
            self.alert_until = now + ALERT_FOR;
        }
    }
}

impl Source for Throttling {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let Some(now) = self.timer.due() else { return };
        if now < self.alert_until || now >= self.read_at + CALM_READING {
            self.read(processes, sink);
        }
    }

    fn finish(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.read(processes, sink);
    }
}
