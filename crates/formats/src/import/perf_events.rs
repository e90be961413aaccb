//! The metric of each perf event. Different events are never added up.

use ascribe_model::{Id, Unit, metric};

use super::Sink;

/// The default metric, where a file has several.
pub(super) const PREFERRED: [&str; 4] = [metric::CPU, metric::LATENCY, "cycles", "cpu-cycles"];

#[derive(Default)]
pub(super) struct EventMetrics {
    /// The first event that is a CPU clock.
    clock: Option<String>,
}

impl EventMetrics {
    /// Without a period, a sample weighs one.
    pub fn of(&mut self, event: &str, has_period: bool, sink: &mut Sink) -> Id {
        if !event.starts_with("cpu-clock") && !event.starts_with("task-clock") {
            return sink.metric(event, Unit::Count);
        }
        match (self.clock.get_or_insert_with(|| event.into()) == event, has_period) {
            (true, true) => sink.metric(metric::CPU, Unit::Nanoseconds),
            (true, false) => sink.metric(metric::SAMPLES, Unit::Count),
            (false, true) => sink.metric(event, Unit::Nanoseconds),
            (false, false) => sink.metric(event, Unit::Count),
        }
    }
}
