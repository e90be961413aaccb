//! A JVM's stop-the-world time, from its own counters. Lengths are exact; a pause ends within one poll of where it is shown.

use ascribe_linux::{Pid, clock};
use ascribe_model::{Metric, Unit, marker, metric};
use rustc_hash::FxHashMap;

use super::Source;
use crate::decode::{Code, Entry, World};
use crate::start::Setting;

pub(super) struct Pauses {
    metric: Metric,
    /// By process and its start.
    seen: FxHashMap<(Pid, u64), ascribe_jvm::Pauses>,
    polled_at: u64,
    /// A JVM's counters then hold only what happened during the recording.
    from_launch: bool,
}

impl Pauses {
    pub fn new(setting: &Setting) -> Self {
        let metric = Metric::new(metric::PAUSE, Unit::Nanoseconds);
        Self { metric, seen: FxHashMap::default(), polled_at: clock::monotonic(), from_launch: setting.began.is_some() }
    }
}

impl Source for Pauses {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, world: &mut World) {
        let now = clock::monotonic();
        let ended = std::mem::replace(&mut self.polled_at, now).midpoint(now);
        self.seen.retain(|(pid, _), _| world.processes.contains_key(pid));
        let counters =
            world.processes.values_mut().filter_map(|it| Some(((it.pid, it.started_at), it.jvm()?.0.pauses()?)));
        for (key @ (pid, _), total) in counters.collect::<Vec<_>>() {
            let seen = self.seen.entry(key).or_insert(if self.from_launch { Default::default() } else { total });
            // A collection's counter grows first, inside its safepoint.
            let stopped = total.safepoints.saturating_sub(seen.safepoints);
            if stopped == 0 {
                continue;
            }
            let collecting = total.collections.saturating_sub(seen.collections).min(stopped);
            *seen = total;
            for (end, length, name) in [
                (ended, collecting, marker::GC_PAUSE),
                (ended.saturating_sub(collecting), stopped - collecting, marker::SAFEPOINT),
            ] {
                if length > 0 {
                    world.emit(
                        pid,
                        pid,
                        Entry::counted(end.saturating_sub(length), end, self.metric.id, length, Code::Marker(name)),
                    );
                }
            }
        }
    }
}
