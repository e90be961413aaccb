//! A kernel, a copy or a fill, and the events that it becomes.

use std::sync::Arc;

use ascribe_model::{Attributes, device};
use ascribe_wire::device::{Place, Transfer};

use crate::devices::{Devices, Queue};
use crate::event::{Buffer, DeviceEvent, Origin, Quantity};
use crate::output::Output;

pub(crate) struct Command<S> {
    pub origin: Origin<S>,
    /// When the program called for it.
    pub called: u64,
    pub queue: Queue,
    /// Its task, or a copy's graph.
    pub group: Option<Arc<str>>,
    pub name: Arc<str>,
    /// Nothing for a kernel.
    pub bytes: Option<u64>,
    pub waste: Option<&'static str>,
    pub buffer: Option<Arc<Buffer<S>>>,
    /// When it was queued, started and ended, on the host's clock.
    pub times: Option<[u64; 3]>,
}

pub(crate) fn direction(is_from_host: bool, is_to_host: bool) -> &'static str {
    match (is_from_host, is_to_host) {
        (true, false) => device::COPY_IN,
        (false, true) => device::COPY_OUT,
        _ => device::COPY_ON_DEVICE,
    }
}

/// The address that a transfer downloads to.
pub(crate) fn destination(transfer: &Transfer) -> Option<u64> {
    if let Place::Host { address } = transfer.to { Some(address) } else { None }
}

impl<S: Clone> Command<S> {
    /// Without times it is still counted.
    pub fn emit(self, link: i64, devices: &mut Devices, out: &mut Output<S>) {
        let Self { origin, called, queue, group, name, bytes, waste, buffer, times } = self;
        let path = devices.path(queue.device, group.as_ref(), &name);
        let attribute = waste.map(|waste| (Attributes::WASTE, devices.name(waste)));
        let marked = |event: DeviceEvent<S>, link| DeviceEvent {
            link,
            attribute: attribute.clone(),
            buffer: buffer.clone(),
            ..event.under(&path)
        };
        let (count, time) = match bytes {
            Some(_) => (Quantity::Transfers, Quantity::TransferTime),
            None => (Quantity::Launches, Quantity::KernelTime),
        };
        out.events.push(marked(DeviceEvent::at(count, called, 1, &origin), Some(link)));
        if let Some(bytes) = bytes {
            out.events.push(marked(DeviceEvent::at(Quantity::TransferBytes, called, bytes, &origin), None));
        }
        let Some([queued, start, end]) = times else { return };
        let on_device = Origin { track: queue.track, stack: origin.stack };
        let run = marked(DeviceEvent::lasting(time, start, end, &on_device), Some(link));
        if let (None, Some(number)) = (bytes, devices.device(queue.device).number) {
            out.energy.ran(number, &run);
        }
        out.events.extend([marked(DeviceEvent::lasting(Quantity::QueueTime, queued, start, &on_device), None), run]);
    }
}
