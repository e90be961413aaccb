//! Reads the meters on a thread of its own, since NVML can take long to answer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use ascribe_wire::now;

use super::discovery::meters;
use super::intervals::{Interval, Intervals, READ_EVERY};
use super::meter::{Reading, Report, Update};
use crate::clock::SECOND;

/// A driver that hangs must not keep the profile from being sealed.
const LAST_READING_WITHIN: Duration = Duration::from_secs(2);

pub struct Reader {
    reports: Receiver<Report>,
    /// Dropped to ask for the last reading.
    running: Sender<()>,
}

impl Reader {
    pub fn start() -> Self {
        let ((sender, reports), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        // Without the thread there is no report, which reads as no meter.
        let _ = thread::Builder::new().name("ascribe-energy".into()).spawn(move || read_until(&stopped, &sender));
        Self { reports, running }
    }

    pub fn reports(&self) -> impl Iterator<Item = Report> {
        self.reports.try_iter()
    }

    pub fn finish(self) -> impl Iterator<Item = Report> {
        drop(self.running);
        std::iter::from_fn(move || self.reports.recv_timeout(LAST_READING_WITHIN).ok())
    }
}

fn read_until(stopped: &Receiver<()>, reports: &Sender<Report>) {
    let meters = meters();
    let _ =
        reports.send(Report(Update::Found(meters.iter().map(|it| (it.name.clone(), it.subject.clone())).collect())));
    let mut intervals: Vec<_> = meters.iter().map(|meter| Intervals::new(meter.is_stepped, now())).collect();
    let mut previous: Vec<_> = meters.iter().map(|meter| Some((now(), (meter.read)()?))).collect();
    let mut is_running = !meters.is_empty();
    while is_running {
        is_running = stopped.recv_timeout(Duration::from_nanos(READ_EVERY)) == Err(RecvTimeoutError::Timeout);
        for (meter, previous) in previous.iter_mut().enumerate() {
            let Some(reading) = (meters[meter].read)() else { continue };
            let read_at = now();
            let gained = previous.as_ref().and_then(|(then, before)| energy_between(before, &reading, read_at - then));
            *previous = Some((read_at, reading));
            if let Some(Interval { from, to, microjoules }) =
                intervals[meter].add(read_at, gained.unwrap_or(0), !is_running)
            {
                let _ = reports.send(Report(Update::Used { meter, from, to, microjoules }));
            }
        }
    }
}

/// Nothing if a counter was reset.
fn energy_between(before: &Reading, after: &Reading, nanoseconds: u64) -> Option<u64> {
    match (before, after) {
        (&Reading::Energy { total: before, .. }, &Reading::Energy { total, wraps_at }) => {
            total.checked_sub(before).or_else(|| wraps_at?.checked_sub(before)?.checked_add(total))
        }
        (&Reading::Microwatts(before), &Reading::Microwatts(after)) => {
            (u128::from(before.midpoint(after)) * u128::from(nanoseconds) / u128::from(SECOND)).try_into().ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_wrap_and_power_is_integrated() {
        let between = |before, total, wraps_at| {
            energy_between(&Reading::Energy { total: before, wraps_at }, &Reading::Energy { total, wraps_at }, 1)
        };
        assert_eq!(
            [between(10, 25, None), between(90, 5, Some(100)), between(90, 5, None)],
            [Some(15), Some(15), None]
        );
        assert_eq!(energy_between(&Reading::Microwatts(100), &Reading::Microwatts(300), SECOND / 2), Some(100));
    }
}
