//! The state of one process's devices, which OpenCL and CUDA both write to.

use std::collections::BTreeMap;
use std::sync::Arc;

use ascribe_model::{Attributes, IdHasher, Track, device};
use rustc_hash::FxHashSet;

use crate::command::Command;
use crate::contents::Contents;
use crate::devices::Devices;
use crate::event::{Buffer, DeviceEvent, Origin, Quantity};
use crate::output::Output;

const MOST_NUMBERED_BUFFERS: usize = 256;

pub(crate) struct DeviceState<S> {
    pub devices: Devices,
    pub contents: Contents,
    /// Stands in for the caller of a call that was not seen.
    pub unknown_origin: Origin<S>,
    /// By handle or address.
    allocations: BTreeMap<u64, DeviceEvent<S>>,
    /// Those of the live buffers.
    numbers: FxHashSet<usize>,
    built: FxHashSet<u64>,
    last_link: i64,
}

impl<S: Clone> DeviceState<S> {
    pub fn new(main: Arc<Track>) -> Self {
        Self {
            last_link: IdHasher::new("link").number(main.id.0).finish().0,
            devices: Devices::new(main.clone()),
            contents: Contents::default(),
            unknown_origin: Origin { track: main, stack: None },
            allocations: BTreeMap::new(),
            numbers: FxHashSet::default(),
            built: FxHashSet::default(),
        }
    }

    pub fn emit(&mut self, command: Command<S>, out: &mut Output<S>) {
        self.last_link = self.last_link.wrapping_add(1);
        command.emit(self.last_link, &mut self.devices, out);
    }

    pub fn numbered_buffer(&mut self, origin: &Origin<S>) -> Arc<Buffer<S>> {
        let number = (1..=MOST_NUMBERED_BUFFERS).find(|&number| self.numbers.insert(number));
        Arc::new(Buffer { stack: origin.stack.clone(), number })
    }

    pub fn buffer(&self, id: u64) -> Option<Arc<Buffer<S>>> {
        self.allocations.get(&id)?.buffer.clone()
    }

    pub fn allocate(
        &mut self,
        device: u64,
        id: u64,
        bytes: u64,
        (time, origin, buffer): (u64, &Origin<S>, Arc<Buffer<S>>),
        out: &mut Output<S>,
    ) {
        self.free(id, time, out);
        let path = self.devices.plain_path(device, device::ALLOCATION);
        let event = DeviceEvent::at(Quantity::Allocated, time, bytes, origin).under(&path);
        let event = DeviceEvent { buffer: Some(buffer), ..event };
        out.events.push(event.clone());
        self.allocations.insert(id, event);
    }

    pub fn free(&mut self, id: u64, time: u64, out: &mut Output<S>) {
        self.contents.free(id);
        if let Some(allocation) = self.allocations.remove(&id) {
            if let Some(number) = allocation.buffer.as_ref().and_then(|buffer| buffer.number) {
                self.numbers.remove(&number);
            }
            out.events.push(DeviceEvent { quantity: Quantity::Freed, time: time.max(allocation.time), ..allocation });
        }
    }

    /// The start of the shared virtual memory that holds `address`.
    pub fn shared_allocation_at(&self, address: u64) -> Option<u64> {
        // A buffer's handle is no address of its bytes.
        let (&start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.value && !self.contents.is_buffer(start)).then_some(start)
    }

    /// Marks a build whose `input` has been built before.
    pub fn build(&mut self, event: DeviceEvent<S>, input: Option<u64>) -> DeviceEvent<S> {
        let is_repeated = input.is_some_and(|input| !self.built.insert(input));
        DeviceEvent { attribute: is_repeated.then(|| (Attributes::WASTE, device::waste::RECOMPILE.into())), ..event }
    }
}
