//! Joins CUPTI's activity records to the calls that caused them. They come late, in any order, and many for one call
//! if that launched a graph.

use std::collections::VecDeque;

use ascribe_model::{Attributes, device};
use ascribe_wire::device::{Activity, Place, Transfer, Writes};
use ascribe_wire::now;
use rustc_hash::FxHashMap;

use crate::access::Access;
use crate::command::{Command, direction};
use crate::opencl::destination;
use crate::output::{Charge, Origin, Output, Quantity};
use crate::program::Books;

/// No record says that it is a call's last, so this many of the latest calls are kept.
const MOST_CALLS: usize = 1 << 18;
const MOST_OPEN_RANGES: usize = 1 << 16;
/// The buffer that stands for all memory.
const MEMORY: u64 = 0;

struct Caller<S> {
    origin: Origin<S>,
    called: u64,
    waste: Option<&'static str>,
    /// The address that it downloads to.
    download: Option<u64>,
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
    bytes: Option<u64>,
    origin: Origin<S>,
}

pub(crate) struct Cuda<S> {
    /// They are held back, to be put in order.
    changes: Vec<Change<S>>,
    callers: FxHashMap<u64, Caller<S>>,
    order: VecDeque<u64>,
    ranges: FxHashMap<u64, HalfRange<S>>,
}

impl<S> Default for Cuda<S> {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            callers: FxHashMap::default(),
            order: VecDeque::new(),
            ranges: FxHashMap::default(),
        }
    }
}

impl<S: Clone> Cuda<S> {
    pub fn call(&mut self, id: u64, called: u64, writes: &Writes, origin: Origin<S>, books: &mut Books<S>) {
        match writes {
            Writes::Nothing => {}
            Writes::Perhaps => books.contents.launch(MEMORY, Access::Unknown),
            Writes::Somewhere => books.contents.overwrite(&Place::Within { id: MEMORY }, 0),
        }
        if self.callers.insert(id, Caller { origin, called, waste: None, download: None, input: None }).is_none() {
            self.order.push_back(id);
        }
        if self.order.len() > MOST_CALLS {
            self.order.pop_front().map(|oldest| self.callers.remove(&oldest));
        }
    }

    pub fn copied(&mut self, call: u64, transfer: &Transfer, books: &mut Books<S>) {
        let download = destination(transfer);
        let waste = books.contents.copy(call, transfer, download.and(transfer.hash).is_some());
        self.callers.entry(call).and_modify(|caller| (caller.waste, caller.download) = (waste, download));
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
        books: &mut Books<S>,
        out: &mut Output<S>,
    ) {
        let caller = self.callers.get_mut(&call);
        let origin = caller.as_ref().map_or(&books.nobody, |caller| &caller.origin).clone();
        let is_timed = start != 0 && end >= start;
        let (name, bytes) = match *activity {
            Activity::Kernel { ref name } => (books.devices.name_as(name, ascribe_native::demangle), None),
            Activity::Copy { is_from_host, is_to_host, bytes } => {
                (books.devices.name(direction(is_from_host, is_to_host)), Some(bytes))
            }
            Activity::Fill { bytes } => (books.devices.name(device::FILL), Some(bytes)),
            Activity::Allocate { address, bytes } => {
                return self.changes.push(Change { time: start, device, address, bytes: Some(bytes), origin });
            }
            Activity::Free { address } => {
                return self.changes.push(Change { time: start, device, address, bytes: None, origin });
            }
            Activity::Wait | Activity::Compile if !is_timed => {
                out.unfinished += 1;
                return;
            }
            Activity::Wait => return out.charges.push(Charge::lasting(Quantity::Wait, start, end, &origin)),
            Activity::Compile => {
                let path = books.devices.plain_path(device, device::BUILD);
                let charge = Charge::lasting(Quantity::CompileTime, start, end, &origin).under(&path);
                // One load has a record for compiling and one for the cache.
                return out.charges.push(books.build(charge, caller.and_then(|caller| caller.input.take())));
            }
        };
        let (called, waste, download) = caller.map_or_else(
            || (if start == 0 { now() } else { start }, None, None),
            |it| (it.called, it.waste, it.download),
        );
        download.and_then(|address| books.contents.complete(call, address, None));
        out.unfinished += u64::from(!is_timed);
        // CUPTI's conversion of the GPU's clock can put a start slightly before its call.
        let times = is_timed.then(|| [called, start.max(called), start.max(called).saturating_add(end - start)]);
        let queue = books.devices.stream(device, stream);
        books.charge(Command { origin, called, queue, group: None, name, bytes, waste, times }, out);
    }

    /// Books the allocations and releases from before `until`.
    pub fn settle_memory(&mut self, until: u64, books: &mut Books<S>, out: &mut Output<S>) {
        self.changes.sort_by_key(|change| change.time);
        let due = self.changes.partition_point(|change| change.time <= until);
        for Change { time, device, address, bytes, origin } in self.changes.drain(..due) {
            match bytes {
                Some(bytes) => books.allocate(device, address, bytes, (time, &origin), out),
                None => books.free(address, time, out),
            }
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
        out.charges.push(Charge { attribute, ..Charge::lasting(Quantity::Span, start.time, end.time, &start.origin) });
    }
}
