//! Shares each interval's energy among kernels by the part of it in which each ran. That is an estimate: it takes
//! the power to be even within an interval. The rest stays with the meter.

use std::sync::Arc;

use ascribe_model::{Track, device};
use ascribe_wire::device::Device;
use rustc_hash::FxHashMap;

use super::meter::{Report, Subject, Update};
use crate::event::{DeviceEvent, Origin, Path, Quantity, device_track};

/// Keeps meters' tracks apart from the first process's queues.
const FIRST_TRACK: usize = 1_000_000;

struct Interval {
    from: u64,
    to: u64,
    microjoules: u64,
}

struct Meter {
    subject: Subject,
    track: Arc<Track>,
    rest: Path,
    intervals: Vec<Interval>,
}

pub struct Sharing<S> {
    /// Nothing until the reader has looked for them.
    meters: Option<Vec<Meter>>,
    devices: Vec<Device>,
    /// Kernels, each with the index of its device, that reach into intervals which are not shared out yet.
    runs: Vec<(usize, DeviceEvent<S>)>,
}

impl<S> Default for Sharing<S> {
    fn default() -> Self {
        Self { meters: None, devices: Vec::new(), runs: Vec::new() }
    }
}

impl Subject {
    fn is(&self, device: &Device) -> bool {
        match self {
            Self::Processor => device.is_cpu,
            Self::Uuid(uuid) => *uuid == device.uuid.0,
            Self::Pci(address) => Some(*address) == device.pci,
            Self::Other => false,
        }
    }
}

impl<S: Clone> Sharing<S> {
    /// Returns the number by which its kernels are reported.
    pub(crate) fn add_device(&mut self, device: &Device) -> usize {
        self.devices.push(device.clone());
        self.devices.len() - 1
    }

    pub(crate) fn ran(&mut self, device: usize, kernel: &DeviceEvent<S>) {
        let is_measured = |meters: &Vec<Meter>| meters.iter().any(|meter| meter.subject.is(&self.devices[device]));
        if self.meters.as_ref().is_none_or(is_measured) {
            self.runs.push((device, kernel.clone()));
        }
    }

    /// The meters' tracks lie beside `thread`.
    pub fn receive(&mut self, Report(update): Report, thread: &Track) {
        match update {
            Update::Found(found) => {
                let meter = |(number, (name, subject)): (usize, (String, _))| Meter {
                    subject,
                    rest: [name.as_str().into(), device::NO_KERNEL.into()].into(),
                    track: device_track(thread, FIRST_TRACK + number, name),
                    intervals: Vec::new(),
                };
                self.meters = Some(found.into_iter().enumerate().map(meter).collect());
            }
            Update::Used { meter, from, to, microjoules } => {
                if let Some(meter) = self.meters.as_mut().and_then(|meters| meters.get_mut(meter)) {
                    meter.intervals.push(Interval { from, to, microjoules });
                }
            }
        }
    }

    /// Shares out the intervals that have ended by `until`. Kernels that are reported later get nothing of them.
    pub fn settle(&mut self, until: u64, identify: impl Fn(&S) -> usize, events: &mut Vec<DeviceEvent<S>>) {
        let mut open_from = until;
        for meter in self.meters.iter_mut().flatten() {
            let due: Vec<_> = meter.intervals.drain(..meter.intervals.partition_point(|it| it.to <= until)).collect();
            open_from = open_from.min(meter.intervals.first().map_or(until, |interval| interval.from));
            let mut busy: Vec<_> = due.iter().map(|_| FxHashMap::default()).collect();
            for (_, run) in self.runs.iter().filter(|(device, _)| meter.subject.is(&self.devices[*device])) {
                let (first, end) = (due.partition_point(|it| it.to <= run.time), run.time.saturating_add(run.value));
                let key = (run.origin.stack.as_ref().map(&identify), run.path.as_ref().map(|path| path.as_ptr()));
                for (interval, busy) in due.iter().zip(&mut busy).skip(first).take_while(|(it, _)| it.from < end) {
                    busy.entry(key).or_insert((run, 0)).1 += end.min(interval.to) - run.time.max(interval.from);
                }
            }
            for (interval, busy) in due.iter().zip(busy) {
                meter.share(interval, &busy.into_values().collect::<Vec<_>>(), events);
            }
        }
        self.runs.retain(|(_, run)| run.time.saturating_add(run.value) > open_from);
    }
}

impl Meter {
    /// `busy` has one run of each kernel and call path, with the time that all its runs took of the interval.
    fn share<S: Clone>(&self, interval: &Interval, busy: &[(&DeviceEvent<S>, u64)], events: &mut Vec<DeviceEvent<S>>) {
        let &Interval { from, to, microjoules } = interval;
        let event = |value, stack, path| {
            let origin = Origin { track: self.track.clone(), stack };
            DeviceEvent { value, path, ..DeviceEvent::lasting(Quantity::Energy, from, to, &origin) }
        };
        // Kernels can overlap.
        let whole = busy.iter().map(|&(_, time)| u128::from(time)).sum::<u128>().max((to - from).max(1).into());
        let mut rest = microjoules;
        for &(run, time) in busy {
            let part = (u128::from(microjoules) * u128::from(time) / whole) as u64;
            rest -= part;
            events.push(event(part, run.origin.stack.clone(), run.path.clone()));
        }
        events.push(event(rest, None, Some(self.rest.clone())));
    }
}

#[cfg(test)]
mod tests {
    use ascribe_model::{Id, Role};
    use ascribe_wire::device::Bytes;

    use super::*;

    #[test]
    fn kernels_get_their_part_of_each_interval_and_nothing_is_lost() {
        let (host, process, name) = Default::default();
        let thread =
            Track { id: Id(1), revision: 0, host, pid: 1, tid: 1, process, name, role: Role::Application, rank: None };
        let mut sharing = Sharing::default();
        let [ours, other] = [1, 2].map(|bus| {
            let pci = Some([0, bus, 0, 0]);
            sharing.add_device(&Device { id: bus, name: String::new(), uuid: Bytes::default(), pci, is_cpu: false })
        });
        for (device, stack, start, end) in [(ours, 1, 50, 200), (ours, 2, 100, 200), (other, 3, 0, 200)] {
            let origin = Origin { track: Arc::new(thread.clone()), stack: Some(stack) };
            sharing.ran(device, &DeviceEvent::lasting(Quantity::KernelTime, start, end, &origin));
        }
        sharing.receive(Report(Update::Found(vec![("card".into(), Subject::Pci([0, 1, 0, 0]))])), &thread);
        let mut events = Vec::new();
        for from in [0, 100] {
            sharing.receive(Report(Update::Used { meter: 0, from, to: from + 100, microjoules: 1001 }), &thread);
            sharing.settle(from + 100, |&stack| stack, &mut events);
        }
        let mut shares: Vec<_> = events.iter().map(|it| (it.time, it.origin.stack, it.value)).collect();
        shares.sort();
        assert_eq!(
            shares,
            [(0, None, 501), (0, Some(1), 500), (100, None, 1), (100, Some(1), 500), (100, Some(2), 500)]
        );
    }
}
