//! Joins OpenCL's calls to the times that follow them.

use std::sync::Arc;

use ascribe_model::device;
use ascribe_wire::device::{Call, Operation, Place, Timing, Transfer};
use rustc_hash::FxHashMap;

use crate::SECOND;
use crate::access::Access;
use crate::command::{Command, direction};
use crate::devices::Queue;
use crate::output::{Charge, Origin, Output, Quantity};
use crate::program::Books;

/// An upload belongs to the task graph that next uses its buffer, which may have to be compiled first.
const HOLD_UPLOADS: u64 = 20 * SECOND;
const MOST_HELD: usize = 256;

struct Queued<S> {
    command: Command<S>,
    returned: u64,
    /// The buffer that it uploads to.
    upload: Option<u64>,
    /// The address that it downloads to.
    download: Option<u64>,
}

pub(crate) struct OpenCl<S> {
    queued: FxHashMap<u64, Queued<S>>,
    /// Builds and waits that have not returned, as if they had at once.
    running: FxHashMap<u64, Charge<S>>,
    /// The graph whose kernel has last had each buffer.
    graphs: FxHashMap<u64, Arc<str>>,
    /// By buffer: uploads that no kernel has used yet, as calls while they are queued, and whole afterwards.
    unclaimed: FxHashMap<u64, (Vec<u64>, Vec<Command<S>>)>,
}

impl<S> Default for OpenCl<S> {
    fn default() -> Self {
        let (queued, running, graphs, unclaimed) = Default::default();
        Self { queued, running, graphs, unclaimed }
    }
}

impl<S: Clone> OpenCl<S> {
    pub fn call(&mut self, call: &Call, origin: Origin<S>, books: &mut Books<S>, out: &mut Output<S>) {
        let (begin, returned) = (call.begin, call.end.unwrap_or(call.begin));
        if call.is_blocking {
            out.charges.push(Charge::lasting(Quantity::Wait, begin, returned, &origin));
        }
        let (name, group, bytes, waste, buffers) = match call.operation {
            Operation::Launch { kernel, ref arguments } => {
                let kernel = books.devices.kernel(kernel);
                for (index, &id) in arguments.iter().enumerate().filter(|(_, id)| **id != 0) {
                    books.contents.launch(id, kernel.accesses.get(index).copied().unwrap_or(Access::Unknown));
                    self.claim(books.contents.resolve(id, 0).0, kernel.graph.as_ref(), books, out);
                }
                (kernel.name, kernel.task, None, None, (None, None))
            }
            Operation::Copy { ref transfer } => {
                let waste = books.contents.copy(call.id, transfer, call.is_blocking);
                let [from, to] = [&transfer.from, &transfer.to].map(|place| buffer_at(place, books));
                let graph = from.or(to).and_then(|buffer| self.graphs.get(&buffer)).cloned();
                let name = books.devices.name(direction(from.is_none(), to.is_none()));
                (name, graph, Some(transfer.bytes), waste, (to.filter(|_| from.is_none()), destination(transfer)))
            }
            Operation::Fill { ref target, bytes } => {
                books.contents.overwrite(target, bytes);
                (books.devices.name(device::FILL), None, Some(bytes), None, (buffer_at(target, books), None))
            }
            Operation::Allocate { device, buffer, bytes, is_shared, is_read_only, is_filled } => {
                books.allocate(device, buffer, bytes, (begin, &origin), out);
                if !is_shared {
                    books.contents.allocate(buffer, is_read_only);
                }
                if is_filled {
                    // The driver copies them when it likes, and no event says how long that takes.
                    let queue = Queue { device, track: origin.track.clone() };
                    let (name, bytes) = (books.devices.name(device::COPY_IN), Some(bytes));
                    books.charge(
                        Command { origin, called: begin, queue, group: None, name, bytes, waste: None, times: None },
                        out,
                    );
                }
                return;
            }
            Operation::Build { device, ref task, input } => {
                let (task, name) = (books.devices.task(task), books.devices.name(device::BUILD));
                let path = books.devices.path(device, task.as_ref(), &name);
                let charge = Charge::at(Quantity::CompileTime, begin, 0, &origin).under(&path);
                self.running.insert(call.id, books.build(charge, input));
                return;
            }
            Operation::Wait => {
                self.running.insert(call.id, Charge::at(Quantity::Wait, begin, 0, &origin));
                return;
            }
            Operation::Cuda { .. } => return,
        };
        let (upload, download) = buffers;
        upload.into_iter().for_each(|buffer| self.unclaimed.entry(buffer).or_default().0.push(call.id));
        let queue = books.devices.queue(call.queue.unwrap_or(0));
        let command = Command { origin, called: begin, queue, group, name, bytes, waste, times: None };
        self.queued.insert(call.id, Queued { command, returned, upload, download });
    }

    /// A kernel has got `buffer`.
    fn claim(&mut self, buffer: u64, graph: Option<&Arc<str>>, books: &mut Books<S>, out: &mut Output<S>) {
        graph.into_iter().for_each(|graph| _ = self.graphs.insert(buffer, graph.clone()));
        let Some((calls, finished)) = self.unclaimed.remove(&buffer) else { return };
        for call in calls {
            self.queued.entry(call).and_modify(|queued| (queued.command.group, queued.upload) = (graph.cloned(), None));
        }
        finished.into_iter().for_each(|command| books.charge(Command { group: graph.cloned(), ..command }, out));
    }

    pub fn collected(
        &mut self,
        time: u64,
        returned: Option<[u64; 2]>,
        timings: &[Timing],
        books: &mut Books<S>,
        out: &mut Output<S>,
    ) {
        out.charges.extend(returned.and_then(|[call, end]| Some(ending(self.running.remove(&call)?, end))));
        for timing in timings {
            let Some(Queued { mut command, returned, upload, download }) = self.queued.remove(&timing.call) else {
                continue;
            };
            download.and_then(|address| books.contents.complete(timing.call, address, timing.hash));
            let clock = &mut books.devices.device(command.queue.device).clock;
            command.times = timing.times.and_then(|times| clock.align(times, [command.called, returned], time));
            out.untimed += u64::from(command.times.is_none());
            let unclaimed = upload.and_then(|buffer| self.unclaimed.get_mut(&buffer));
            match unclaimed {
                Some((calls, finished)) => {
                    calls.iter().position(|&call| call == timing.call).map(|at| calls.swap_remove(at));
                    if finished.len() < MOST_HELD { finished.push(command) } else { books.charge(command, out) }
                }
                None => books.charge(command, out),
            }
        }
    }

    pub fn free(&mut self, buffer: u64, books: &mut Books<S>, out: &mut Output<S>) {
        let graph = self.graphs.get(&buffer).cloned();
        self.claim(buffer, graph.as_ref(), books, out);
        self.graphs.remove(&buffer);
    }

    pub fn release_uploads(&mut self, now: u64, books: &mut Books<S>, out: &mut Output<S>) {
        for (_, finished) in self.unclaimed.values_mut() {
            let is_due = |command: &mut Command<S>| now.saturating_sub(command.called) >= HOLD_UPLOADS;
            finished.extract_if(.., is_due).for_each(|command| books.charge(command, out));
        }
    }

    pub fn finish(&mut self, time: u64, books: &mut Books<S>, out: &mut Output<S>) {
        self.release_uploads(u64::MAX, books, out);
        out.charges.extend(self.running.drain().map(|(_, charge)| ending(charge, time)));
        out.unfinished += self.queued.len() as u64;
        self.queued.drain().for_each(|(_, queued)| books.charge(queued.command, out));
    }
}

fn ending<S>(charge: Charge<S>, end: u64) -> Charge<S> {
    let length = end.saturating_sub(charge.time);
    Charge { duration: Some(length), value: length, ..charge }
}

/// Nothing on the host.
fn buffer_at<S: Clone>(place: &Place, books: &Books<S>) -> Option<u64> {
    match *place {
        Place::Host { .. } => None,
        Place::Buffer { id, .. } | Place::Within { id } => Some(books.contents.resolve(id, 0).0),
        Place::Pointer { address } => books.shared_allocation_at(address),
    }
}

pub(crate) fn destination(transfer: &Transfer) -> Option<u64> {
    if let Place::Host { address } = transfer.to { Some(address) } else { None }
}
