//! A kernel, a copy or a fill, and the events that it becomes.

use std::sync::Arc;

use ascribe_model::{Attributes, device};

use crate::devices::{Devices, Queue};
use crate::output::{Charge, Origin, Output, Quantity};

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

impl<S: Clone> Command<S> {
    /// Without times it is still counted.
    pub fn charge(self, link: i64, devices: &mut Devices, out: &mut Output<S>) {
        let Self { origin, called, queue, group, name, bytes, waste, times } = self;
        let path = devices.path(queue.device, group.as_ref(), &name);
        let attribute = waste.map(|waste| (Attributes::WASTE, devices.name(waste)));
        let marked = |charge: Charge<S>, link| Charge { link, attribute: attribute.clone(), ..charge.under(&path) };
        let (count, time) = match bytes {
            Some(_) => (Quantity::Transfers, Quantity::TransferTime),
            None => (Quantity::Launches, Quantity::KernelTime),
        };
        out.charges.push(marked(Charge::at(count, called, 1, &origin), Some(link)));
        out.charges
            .extend(bytes.map(|bytes| marked(Charge::at(Quantity::TransferBytes, called, bytes, &origin), None)));
        let Some([queued, start, end]) = times else { return };
        let on_device = Origin { track: queue.track, stack: origin.stack };
        let run = marked(Charge::lasting(time, start, end, &on_device), Some(link));
        if let (None, Some(number)) = (bytes, devices.device(queue.device).number) {
            out.energy.ran(number, &run);
        }
        out.charges.extend([marked(Charge::lasting(Quantity::QueueTime, queued, start, &on_device), None), run]);
    }
}
