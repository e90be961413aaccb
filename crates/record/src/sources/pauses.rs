//! A runtime's stop-the-world time, from its own counters. Lengths are exact; a pause ends within one poll of where it
//! is shown.

use ascribe_linux::clock;
use ascribe_model::{Metric, Unit, marker, metric};
use rustc_hash::FxHashMap;

use super::source::Source;
use crate::process::{ProcessKey, ProcessTable};
use crate::runtime::{self, Operation};
use crate::setup::Setup;
use crate::sink::{Code, Detail, Entry, Sink};

pub struct Pauses {
    metric: Metric,
    seen: FxHashMap<ProcessKey, runtime::Pauses>,
    /// The operations of each process's last pauses.
    operations: FxHashMap<ProcessKey, Vec<Operation>>,
    polled_at: u64,
    /// The counters then hold only what happened during the recording.
    from_launch: bool,
}

impl Pauses {
    pub fn new(setup: &Setup) -> Self {
        let metric = Metric::new(metric::PAUSE, Unit::Nanoseconds);
        Self {
            metric,
            seen: FxHashMap::default(),
            operations: FxHashMap::default(),
            polled_at: clock::monotonic(),
            from_launch: setup.began.is_some(),
        }
    }
}

impl Source for Pauses {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        let now = clock::monotonic();
        let ended = self.polled_at.midpoint(now);
        self.polled_at = now;
        self.seen.retain(|&key, _| processes.by_key(key).is_some());
        self.operations.retain(|&key, _| processes.by_key(key).is_some());
        for process in processes.iter() {
            let Some(total) = process.snapshot.readable_runtimes().find_map(|runtime| runtime.pauses()) else {
                continue;
            };
            let seen =
                self.seen.entry(process.key()).or_insert(if self.from_launch { Default::default() } else { total });
            // A collection's counter grows first, inside its safepoint.
            let stopped = total.safepoints.saturating_sub(seen.safepoints);
            if stopped == 0 {
                continue;
            }
            let collecting = total.collections.saturating_sub(seen.collections).min(stopped);
            *seen = total;
            let (snapshot, operations) = (&process.snapshot, self.operations.entry(process.key()).or_default());
            let known_until = operations.last().map(|last| last.ended_at);
            let mut latest: Vec<_> =
                snapshot.readable_runtimes().flat_map(|it| it.pause_operations(&snapshot.memory)).collect();
            // After an attach, the log begins with what came before.
            let first_new = match known_until {
                Some(until) => latest.partition_point(|operation| operation.ended_at <= until),
                None if self.from_launch => 0,
                None => latest.len().saturating_sub(1),
            };
            latest.drain(..first_new);
            // One that was logged before its time was counted has been seen at the last poll.
            if !latest.is_empty() {
                *operations = latest;
            }
            let (collections, others): (Vec<_>, Vec<_>) = operations.iter().partition(|it| it.is_collection());
            // Stopping the threads for a collection is no part of it.
            let others = if others.is_empty() { &collections } else { &others };
            let mut end = ended;
            for (time, name, operations) in
                [(collecting, marker::GC_PAUSE, &collections), (stopped - collecting, marker::SAFEPOINT, others)]
            {
                for (length, detail) in share_among(time, operations) {
                    let start = end.saturating_sub(length);
                    let entry = Entry::counted(start, end, self.metric.id, length, Code::Marker(name));
                    sink.emit(process.track(), entry.with(detail));
                    end = start;
                }
            }
        }
    }
}

/// By how long each took, the latest first.
fn share_among(mut time: u64, operations: &[&Operation]) -> Vec<(u64, Detail)> {
    let weight = |operation: &Operation| (operation.seconds * 1e9).clamp(1.0, 1e15) as u128;
    let (mut shares, mut rest): (Vec<_>, u128) = (Vec::new(), operations.iter().map(|it| weight(it)).sum());
    for operation in operations.iter().rev().filter(|it| weight(it) > 0) {
        let share = (u128::from(time) * weight(operation) / rest) as u64;
        shares.push((share, Detail::Operation(operation.name.clone())));
        time -= share;
        rest -= weight(operation);
    }
    shares.push((time, Detail::None));
    shares.retain(|(share, _)| *share > 0);
    shares
}
