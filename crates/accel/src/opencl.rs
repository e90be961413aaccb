//! Joins OpenCL's calls to the times that follow them.

use std::sync::Arc;

use ascribe_model::device;
use ascribe_wire::device::{Call, Operation, Place, Timing};
use rustc_hash::FxHashMap;

use crate::access::Access;
use crate::clock::SECOND;
use crate::command::{Command, destination, direction};
use crate::devices::Queue;
use crate::event::{DeviceEvent, Origin, Quantity};
use crate::output::Output;
use crate::state::DeviceState;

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
    running: FxHashMap<u64, DeviceEvent<S>>,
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
    pub fn call(&mut self, call: &Call, origin: Origin<S>, state: &mut DeviceState<S>, out: &mut Output<S>) {
        let (begin, returned) = (call.begin, call.end.unwrap_or(call.begin));
        if call.is_blocking {
            out.events.push(DeviceEvent::lasting(Quantity::Wait, begin, returned, &origin));
        }
        let mut touched = None;
        let (name, group, bytes, waste, buffers) = match call.operation {
            Operation::Launch { kernel, ref arguments } => {
                let kernel = state.devices.kernel(kernel);
                for (index, &id) in arguments.iter().enumerate().filter(|(_, id)| **id != 0) {
                    state.contents.launch(id, kernel.accesses.get(index).copied().unwrap_or(Access::Unknown));
                    self.claim(state.contents.resolve(id, 0).0, kernel.graph.as_ref(), state, out);
                }
                (kernel.name, kernel.task, None, None, (None, None))
            }
            Operation::Copy { ref transfer } => {
                let waste = state.contents.copy(call.id, transfer, call.is_blocking);
                let [from, to] = [&transfer.from, &transfer.to].map(|place| buffer_at(place, state));
                touched = to.or(from);
                let graph = from.or(to).and_then(|buffer| self.graphs.get(&buffer)).cloned();
                let name = state.devices.name(direction(from.is_none(), to.is_none()));
                (name, graph, Some(transfer.bytes), waste, (to.filter(|_| from.is_none()), destination(transfer)))
            }
            Operation::Fill { ref target, bytes } => {
                state.contents.overwrite(target, bytes);
                touched = buffer_at(target, state);
                (state.devices.name(device::FILL), None, Some(bytes), None, (touched, None))
            }
            Operation::Allocate { device, buffer, bytes, is_shared, is_read_only, is_filled } => {
                let named = state.numbered_buffer(&origin);
                state.allocate(device, buffer, bytes, (begin, &origin, named.clone()), out);
                if !is_shared {
                    state.contents.allocate(buffer, is_read_only);
                }
                if is_filled {
                    // The driver copies them when it likes, and no event says how long that takes.
                    let queue = Queue { device, track: origin.track.clone() };
                    let (name, bytes) = (state.devices.name(device::COPY_IN), Some(bytes));
                    state.emit(
                        Command {
                            origin,
                            called: begin,
                            queue,
                            group: None,
                            name,
                            bytes,
                            waste: None,
                            buffer: Some(named),
                            times: None,
                        },
                        out,
                    );
                }
                return;
            }
            Operation::Build { device, ref task, input } => {
                let (task, name) = (state.devices.task(task), state.devices.name(device::BUILD));
                let path = state.devices.path(device, task.as_ref(), &name);
                let event = DeviceEvent::at(Quantity::CompileTime, begin, 0, &origin).under(&path);
                self.running.insert(call.id, state.build(event, input));
                return;
            }
            Operation::Wait => {
                self.running.insert(call.id, DeviceEvent::at(Quantity::Wait, begin, 0, &origin));
                return;
            }
            Operation::Cuda { .. } => return,
        };
        let (upload, download) = buffers;
        if let Some(buffer) = upload {
            self.unclaimed.entry(buffer).or_default().0.push(call.id);
        }
        let queue = state.devices.queue(call.queue.unwrap_or(0));
        let buffer = touched.and_then(|id| state.buffer(id));
        let command = Command { origin, called: begin, queue, group, name, bytes, waste, buffer, times: None };
        self.queued.insert(call.id, Queued { command, returned, upload, download });
    }

    /// A kernel has got `buffer`.
    fn claim(&mut self, buffer: u64, graph: Option<&Arc<str>>, state: &mut DeviceState<S>, out: &mut Output<S>) {
        if let Some(graph) = graph {
            self.graphs.insert(buffer, graph.clone());
        }
        let Some((calls, finished)) = self.unclaimed.remove(&buffer) else { return };
        for call in calls {
            if let Some(queued) = self.queued.get_mut(&call) {
                queued.command.group = graph.cloned();
                queued.upload = None;
            }
        }
        for command in finished {
            state.emit(Command { group: graph.cloned(), ..command }, out);
        }
    }

    pub fn collected(
        &mut self,
        time: u64,
        returned: Option<[u64; 2]>,
        timings: &[Timing],
        state: &mut DeviceState<S>,
        out: &mut Output<S>,
    ) {
        if let Some([call, end]) = returned
            && let Some(event) = self.running.remove(&call)
        {
            out.events.push(ending(event, end));
        }
        for timing in timings {
            let Some(Queued { mut command, returned, upload, download }) = self.queued.remove(&timing.call) else {
                continue;
            };
            if let Some(address) = download {
                state.contents.complete(timing.call, address, timing.hash);
            }
            let clock = &mut state.devices.device(command.queue.device).clock;
            command.times = timing.times.and_then(|times| clock.align(times, [command.called, returned], time));
            out.untimed += u64::from(command.times.is_none());
            let unclaimed = upload.and_then(|buffer| self.unclaimed.get_mut(&buffer));
            match unclaimed {
                Some((calls, finished)) => {
                    if let Some(at) = calls.iter().position(|&call| call == timing.call) {
                        calls.swap_remove(at);
                    }
                    if finished.len() < MOST_HELD { finished.push(command) } else { state.emit(command, out) }
                }
                None => state.emit(command, out),
            }
        }
    }

    pub fn free(&mut self, buffer: u64, state: &mut DeviceState<S>, out: &mut Output<S>) {
        let graph = self.graphs.get(&buffer).cloned();
        self.claim(buffer, graph.as_ref(), state, out);
        self.graphs.remove(&buffer);
    }

    pub fn release_uploads(&mut self, now: u64, state: &mut DeviceState<S>, out: &mut Output<S>) {
        for (_, finished) in self.unclaimed.values_mut() {
            let is_due = |command: &mut Command<S>| now.saturating_sub(command.called) >= HOLD_UPLOADS;
            for command in finished.extract_if(.., is_due) {
                state.emit(command, out);
            }
        }
    }

    pub fn finish(&mut self, time: u64, state: &mut DeviceState<S>, out: &mut Output<S>) {
        self.release_uploads(u64::MAX, state, out);
        out.events.extend(self.running.drain().map(|(_, event)| ending(event, time)));
        out.unfinished += self.queued.len() as u64;
        for (_, queued) in self.queued.drain() {
            state.emit(queued.command, out);
        }
    }
}

fn ending<S>(event: DeviceEvent<S>, end: u64) -> DeviceEvent<S> {
    let length = end.saturating_sub(event.time);
    DeviceEvent { duration: Some(length), value: length, ..event }
}

/// Nothing on the host.
fn buffer_at<S: Clone>(place: &Place, state: &DeviceState<S>) -> Option<u64> {
    match *place {
        Place::Host { .. } => None,
        Place::Buffer { id, .. } | Place::Within { id } => Some(state.contents.resolve(id, 0).0),
        Place::Pointer { address } => state.shared_allocation_at(address),
    }
}
