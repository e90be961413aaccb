//! Joins CUPTI's activity records to the calls that caused them. They come late, in any order, and many for one call
//! if that launched a graph.

use std::collections::VecDeque;
use std::sync::Arc;

use ascribe_model::{Attributes, Id, device};
use ascribe_wire::device::{Activity, Place, Transfer, Writes};
use ascribe_wire::now;
use rustc_hash::FxHashMap;

use crate::access::Access;
use crate::command::{Command, destination, direction};
use crate::event::{Buffer, DeviceEvent, Origin, Quantity};
use crate::output::Output;
use crate::state::DeviceState;

/// No record says that it is a call's last, so this many of the latest calls are kept.
const MOST_CALLS: usize = 1 << 18;
const MOST_OPEN_RANGES: usize = 1 << 16;
/// The buffer that stands for all memory.
const MEMORY: u64 = 0;

struct Caller<S> {
    origin: Origin<S>,
    called: u64,
    /// It is a command of which no record has come.
    is_awaited: bool,
    waste: Option<&'static str>,
    /// The address that it downloads to.
    download: Option<u64>,
    /// The address on the device that it copies to or from.
    touched: Option<u64>,
    /// The hash of the source that it loads.
    input: Option<u64>,
}

/// The end of a range that has come first.
struct HalfRange<S> {
    time: u64,
    name: Option<String>,
    origin: Origin<S>,
}

/// An allocation of some bytes, or without them a release.
struct Change<S> {
    time: u64,
    device: u64,
    address: u64,
    allocation: Option<(u64, Arc<Buffer<S>>)>,
    origin: Origin<S>,
}

impl<S: Clone> Change<S> {
    fn apply(self, state: &mut DeviceState<S>, out: &mut Output<S>) {
        let Self { time, device, address, allocation, origin } = self;
        match allocation {
            Some((bytes, buffer)) => state.allocate(device, address, bytes, (time, &origin, buffer), out),
            None => state.free(address, time, out),
        }
    }
}

pub(crate) struct Cuda<S> {
    /// They are held back, to be put in order.
    changes: Vec<Change<S>>,
    /// Copies, with the address that they touch, whose allocation's record may be yet to come.
    without_buffer: Vec<(u64, Command<S>)>,
    callers: FxHashMap<u64, Caller<S>>,
    order: VecDeque<u64>,
    /// By thread: its latest command that has a record.
    answered_until: FxHashMap<Id, u64>,
    pub flushed_at: u64,
    ranges: FxHashMap<u64, HalfRange<S>>,
}

impl<S> Default for Cuda<S> {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            without_buffer: Vec::new(),
            callers: FxHashMap::default(),
            order: VecDeque::new(),
            answered_until: FxHashMap::default(),
            flushed_at: 0,
            ranges: FxHashMap::default(),
        }
    }
}

impl<S: Clone> Cuda<S> {
    pub fn call(
        &mut self,
        id: u64,
        called: u64,
        writes: &Writes,
        is_command: bool,
        origin: Origin<S>,
        state: &mut DeviceState<S>,
    ) {
        match writes {
            Writes::Nothing => {}
            Writes::Perhaps => state.contents.launch(MEMORY, Access::Unknown),
            Writes::Somewhere => state.contents.overwrite(&Place::Within { id: MEMORY }, 0),
        }
        let caller =
            Caller { origin, called, is_awaited: is_command, waste: None, download: None, touched: None, input: None };
        if self.callers.insert(id, caller).is_none() {
            self.order.push_back(id);
        }
        if self.order.len() > MOST_CALLS
            && let Some(oldest) = self.order.pop_front()
        {
            self.callers.remove(&oldest);
        }
    }

    pub fn copied(&mut self, call: u64, transfer: &Transfer, state: &mut DeviceState<S>) {
        let download = destination(transfer);
        let waste = state.contents.copy(call, transfer, download.and(transfer.hash).is_some());
        if let Some(caller) = self.callers.get_mut(&call) {
            caller.waste = waste;
            caller.download = download;
            caller.touched = [&transfer.to, &transfer.from].into_iter().find_map(|place| match *place {
                Place::Buffer { offset: address, .. } | Place::Pointer { address } => Some(address),
                Place::Host { .. } | Place::Within { .. } => None,
            });
        }
    }

    pub fn loading(&mut self, call: u64, input: u64) {
        self.callers.entry(call).and_modify(|caller| caller.input = Some(input));
    }

    pub fn activity(
        &mut self,
        call: u64,
        (device, stream): (u64, u64),
        [start, end]: [u64; 2],
        activity: &Activity,
        state: &mut DeviceState<S>,
        out: &mut Output<S>,
    ) {
        let mut caller = self.callers.get_mut(&call);
        if let Some(caller) = &mut caller
            && std::mem::take(&mut caller.is_awaited)
        {
            let answered = self.answered_until.entry(caller.origin.track.id).or_default();
            *answered = caller.called.max(*answered);
        }
        let origin = caller.as_ref().map_or(&state.unknown_origin, |caller| &caller.origin).clone();
        let is_timed = start != 0 && end >= start;
        let (name, bytes) = match *activity {
            Activity::Kernel { ref name } => (state.devices.name_as(name, ascribe_native::demangle), None),
            Activity::Copy { is_from_host, is_to_host, bytes } => {
                (state.devices.name(direction(is_from_host, is_to_host)), Some(bytes))
            }
            Activity::Fill { bytes } => (state.devices.name(device::FILL), Some(bytes)),
            Activity::Allocate { address, bytes } => {
                let allocation = Some((bytes, Arc::new(Buffer { stack: origin.stack.clone(), number: None })));
                return self.changes.push(Change { time: start, device, address, allocation, origin });
            }
            Activity::Free { address } => {
                return self.changes.push(Change { time: start, device, address, allocation: None, origin });
            }
            Activity::Wait | Activity::Compile if !is_timed => {
                out.unfinished += 1;
                return;
            }
            Activity::Wait => return out.events.push(DeviceEvent::lasting(Quantity::Wait, start, end, &origin)),
            Activity::Compile => {
                let path = state.devices.plain_path(device, device::BUILD);
                let event = DeviceEvent::lasting(Quantity::CompileTime, start, end, &origin).under(&path);
                // One load has a record for compiling and one for the cache.
                return out.events.push(state.build(event, caller.and_then(|caller| caller.input.take())));
            }
        };
        let touched = caller.as_ref().and_then(|caller| caller.touched);
        let (called, waste, download) = caller.map_or_else(
            || (if start == 0 { now() } else { start }, None, None),
            |it| (it.called, it.waste, it.download),
        );
        if let Some(address) = download {
            state.contents.complete(call, address, None);
        }
        out.unfinished += u64::from(!is_timed);
        // CUPTI's conversion of the GPU's clock can put a start slightly before its call.
        let times = is_timed.then(|| [called, start.max(called), start.max(called).saturating_add(end - start)]);
        let queue = state.devices.stream(device, stream);
        let buffer = touched.and_then(|address| self.buffer_at(address, called, state));
        let command = Command { origin, called, queue, group: None, name, bytes, waste, buffer, times };
        match touched.filter(|_| command.buffer.is_none()) {
            Some(address) => self.without_buffer.push((address, command)),
            None => state.emit(command, out),
        }
    }

    fn buffer_at(&self, address: u64, time: u64, state: &DeviceState<S>) -> Option<Arc<Buffer<S>>> {
        const MOST_SEARCHED: usize = 1024;
        let recent = self.changes.iter().rev().take(MOST_SEARCHED).filter(|change| change.time <= time);
        let mut allocations = recent.filter_map(|change| Some((change.address, change.allocation.as_ref()?)));
        match allocations.find(|(start, (bytes, _))| address.wrapping_sub(*start) < *bytes) {
            Some((_, (_, buffer))) => Some(buffer.clone()),
            None => state.buffer(state.shared_allocation_at(address)?),
        }
    }

    /// How many commands' records CUPTI still had at the end. An earlier command without one has failed, or was only
    /// captured into a graph.
    pub fn withheld(&self) -> u64 {
        let is_withheld = |caller: &&Caller<S>| {
            let answered_until = self.answered_until.get(&caller.origin.track.id).copied().unwrap_or(0);
            caller.is_awaited && caller.called > answered_until.max(self.flushed_at)
        };
        self.callers.values().filter(is_withheld).count() as u64
    }

    /// Emits the allocations and releases from before `until`, and the copies that have waited for them.
    pub fn settle_memory(&mut self, until: u64, state: &mut DeviceState<S>, out: &mut Output<S>) {
        self.changes.sort_by_key(|change| change.time);
        self.without_buffer.sort_by_key(|(_, command)| command.called);
        let due_changes = self.changes.partition_point(|change| change.time <= until);
        let due_copies = self.without_buffer.partition_point(|(_, command)| command.called <= until);
        let mut changes = self.changes.drain(..due_changes).peekable();
        for (address, command) in self.without_buffer.drain(..due_copies) {
            while let Some(change) = changes.next_if(|change| change.time <= command.called) {
                change.apply(state, out);
            }
            let buffer = state.shared_allocation_at(address).and_then(|start| state.buffer(start));
            state.emit(Command { buffer, ..command }, out);
        }
        for change in changes {
            change.apply(state, out);
        }
    }

    pub fn range(&mut self, id: u64, time: u64, name: Option<&str>, origin: Origin<S>, out: &mut Output<S>) {
        let half = HalfRange { time, name: name.map(String::from), origin };
        let Some(other) = self.ranges.remove(&id) else {
            if self.ranges.len() < MOST_OPEN_RANGES {
                _ = self.ranges.insert(id, half)
            } else {
                out.dropped += 1
            }
            return;
        };
        let (start, end) = if half.name.is_some() { (half, other) } else { (other, half) };
        let attribute = Some((Attributes::SPAN, start.name.unwrap_or_default().into()));
        out.events.push(DeviceEvent {
            attribute,
            ..DeviceEvent::lasting(Quantity::Span, start.time, end.time, &start.origin)
        });
    }
}
