//! Reads the meters on a thread of its own, since NVML can take long to answer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use ascribe_wire::now;

use super::{News, Reading, Report, meters};
use crate::SECOND;

/// NVML's counter moves no more often on some GPUs.
const READ_EVERY: Duration = Duration::from_millis(100);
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
    let _ = reports.send(Report(News::Found(meters.iter().map(|it| (it.name.clone(), it.subject.clone())).collect())));
    let mut previous: Vec<_> = meters.iter().map(|meter| Some((now(), (meter.read)()?))).collect();
    let mut is_running = !meters.is_empty();
    while is_running {
        is_running = stopped.recv_timeout(READ_EVERY) == Err(RecvTimeoutError::Timeout);
        for (meter, previous) in previous.iter_mut().enumerate() {
            let Some((reading, to)) = (meters[meter].read)().map(|reading| (reading, now())) else { continue };
            let used = previous.as_ref().and_then(|&(from, ref before)| {
                Some(News::Used { meter, from, to, microjoules: energy_between(before, &reading, to - from)? })
            });
            used.map(|used| reports.send(Report(used)));
            *previous = Some((to, reading));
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
