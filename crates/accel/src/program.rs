//! One process's use of accelerators: what OpenCL and CUDA have in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use ascribe_model::{Attributes, IdHasher, Track, device};
use ascribe_wire::device::{Call, Message, Operation};
use rustc_hash::FxHashSet;

use crate::SECOND;
use crate::command::Command;
use crate::contents::Contents;
use crate::cuda::Cuda;
use crate::devices::Devices;
use crate::opencl::OpenCl;
use crate::output::{Charge, Origin, Output, Quantity};

pub struct Program<S> {
    books: Books<S>,
    opencl: OpenCl<S>,
    cuda: Cuda<S>,
}

/// What both APIs write to.
pub(crate) struct Books<S> {
    pub devices: Devices,
    pub contents: Contents,
    /// Stands in for the caller of a call that was not seen.
    pub nobody: Origin<S>,
    /// By handle or address.
    allocations: BTreeMap<u64, Charge<S>>,
    built: FxHashSet<u64>,
    last_link: i64,
}

impl<S: Clone> Program<S> {
    /// `main` is the process's first thread.
    pub fn new(main: Arc<Track>) -> Self {
        let last_link = IdHasher::new("link").number(main.id.0).finish().0;
        let (devices, nobody) = (Devices::new(main.clone()), Origin { track: main, stack: None });
        let (contents, allocations, built) = Default::default();
        let books = Books { devices, contents, nobody, allocations, built, last_link };
        Self { books, opencl: OpenCl::default(), cuda: Cuda::default() }
    }

    /// `origin` is that of a call, or of a range.
    pub fn hear(&mut self, message: &Message, origin: Option<Origin<S>>, out: &mut Output<S>) {
        let Self { books, opencl, cuda } = self;
        let origin = || origin.unwrap_or_else(|| books.nobody.clone());
        match *message {
            Message::Call { call: Call { id, begin, operation: Operation::Cuda { ref writes }, .. } } => {
                cuda.call(id, begin, writes, origin(), books);
            }
            Message::Call { ref call } => opencl.call(call, origin(), books, out),
            Message::Range { id, time, ref name, .. } => cuda.range(id, time, name.as_deref(), origin(), out),
            Message::Intercepting => {}
            Message::Device { ref device } => books.devices.describe(device, out.energy.add_device(device)),
            Message::Queue { id, device } => books.devices.open_queue(id, device),
            Message::Program { id, ref source } => books.devices.read_source(id, source),
            Message::Kernel { id, program, ref name, ref task } => books.devices.define_kernel(id, program, name, task),
            Message::Alias { id, parent, offset } => books.contents.alias(id, parent, offset),
            Message::Collected { time, returned, ref timings } => opencl.collected(time, returned, timings, books, out),
            Message::Freed { buffer, time } => {
                opencl.free(buffer, books, out);
                books.free(buffer, time, out);
            }
            Message::Copied { call, ref transfer } => cuda.copied(call, transfer, books),
            Message::Loading { call, input } => cuda.loading(call, input),
            Message::Activity { call, device, stream, start, end, ref activity } => {
                cuda.activity(call, (device, stream), [start, end], activity, books, out);
            }
            Message::Dropped { count } => out.dropped = out.dropped.saturating_add(count),
        }
    }

    /// Lets go of what has been held back for long enough.
    pub fn tidy(&mut self, now: u64, out: &mut Output<S>) {
        self.opencl.release_uploads(now, &mut self.books, out);
        self.cuda.settle_memory(now.saturating_sub(2 * SECOND), &mut self.books, out);
    }

    /// The process or the recording has ended at `time`.
    pub fn finish(mut self, time: u64, out: &mut Output<S>) {
        self.opencl.finish(time, &mut self.books, out);
        self.cuda.settle_memory(u64::MAX, &mut self.books, out);
    }
}

impl<S: Clone> Books<S> {
    pub fn charge(&mut self, command: Command<S>, out: &mut Output<S>) {
        self.last_link = self.last_link.wrapping_add(1);
        command.charge(self.last_link, &mut self.devices, out);
    }

    pub fn allocate(
        &mut self,
        device: u64,
        id: u64,
        bytes: u64,
        (time, origin): (u64, &Origin<S>),
        out: &mut Output<S>,
    ) {
        self.free(id, time, out);
        let path = self.devices.plain_path(device, device::ALLOCATION);
        let charge = Charge::at(Quantity::Allocated, time, bytes, origin).under(&path);
        out.charges.push(charge.clone());
        self.allocations.insert(id, charge);
    }

    pub fn free(&mut self, id: u64, time: u64, out: &mut Output<S>) {
        self.contents.free(id);
        let freed =
            |allocation: Charge<S>| Charge { quantity: Quantity::Freed, time: time.max(allocation.time), ..allocation };
        out.charges.extend(self.allocations.remove(&id).map(freed));
    }

    /// The start of the shared virtual memory that holds `address`.
    pub fn shared_allocation_at(&self, address: u64) -> Option<u64> {
        // A buffer's handle is no address of its bytes.
        let (&start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.value && !self.contents.is_buffer(start)).then_some(start)
    }

    /// Marks a build whose `input` has been built before.
    pub fn build(&mut self, charge: Charge<S>, input: Option<u64>) -> Charge<S> {
        let is_repeated = input.is_some_and(|input| !self.built.insert(input));
        Charge { attribute: is_repeated.then(|| (Attributes::WASTE, device::waste::RECOMPILE.into())), ..charge }
    }
}
