//! Follows native heaps, and the call paths of their sites. `-e alloc` and `-e data` each have a copy.

use std::sync::Arc;

use ascribe_attach::heap::{HeapRecord, MAX_PATH};
use ascribe_data::{Heap, Holder};
use ascribe_linux::clock;
use ascribe_native::{Failure, RawFrame, starts_musl_thread};
use rustc_hash::FxHashMap;

use crate::process::{Event, ProcessKey, ProcessSnapshot};
use crate::sink::{Place, Sink};
use crate::unwind::{StackWalker, Trace, WalkerSetup};

#[derive(Default)]
pub struct ProcessHeap {
    pub blocks: Heap,
    traces: FxHashMap<u16, Arc<Trace>>,
}

fn native_trace(addresses: &[u64], is_whole: bool, process: &ProcessSnapshot) -> Trace {
    let now = clock::monotonic();
    let frame = |return_address: &u64| {
        let call = return_address.wrapping_sub(1);
        match process.locate(call, now) {
            Some((module, address)) => RawFrame::Native { module, address },
            None => RawFrame::Anonymous { address: call },
        }
    };
    let is_root = |&pc: &u64| {
        process.module_at(pc, now).is_some_and(|(module, bias)| starts_musl_thread(module, pc.wrapping_sub(*bias)))
    };
    let failure = if is_whole || addresses.last().is_some_and(is_root) {
        None
    } else if addresses.len() >= MAX_PATH {
        Some(Failure::Cut)
    } else {
        Some(Failure::NoUnwindInfo)
    };
    Trace { pid: process.key.pid, frames: addresses.iter().map(frame).collect(), failure, ..Trace::default() }
}

impl ProcessHeap {
    /// None for a site whose record was lost, or that the shim had no room for.
    pub fn trace_of_site(&mut self, number: u16, process: &ProcessSnapshot) -> Option<Arc<Trace>> {
        if let Some(known) = self.traces.get(&number) {
            return Some(known.clone());
        }
        let site = self.blocks.site(number)?;
        let trace = Arc::new(native_trace(&site.addresses, site.is_whole, process));
        self.traces.insert(number, trace.clone());
        Some(trace)
    }

    pub fn place_of(&mut self, holder: Holder, process: &ProcessSnapshot) -> Place {
        Place::Block { site: self.trace_of_site(holder.site, process), holder }
    }
}

pub struct Heaps {
    pub by_process: FxHashMap<ProcessKey, ProcessHeap>,
    walker: StackWalker,
}

impl Heaps {
    pub fn new(walker: WalkerSetup) -> Self {
        Self { by_process: FxHashMap::default(), walker: StackWalker::new(walker) }
    }

    /// Takes in changes and forks. The caller removes the heap of a process that has ended.
    pub fn apply(&mut self, time: u64, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        match event {
            Event::Heap { records, .. } => {
                let heap = self.by_process.entry(process.key).or_default();
                for record in records {
                    // A chain describes only the code that no earlier one has, so each is read as it comes.
                    if let HeapRecord::Site { site, is_whole, addresses, chain } = record
                        && !chain.is_empty()
                    {
                        let native = native_trace(addresses, *is_whole, process);
                        heap.traces.insert(*site, Arc::new(self.walker.with_chain(process, native, chain.clone())));
                    }
                    heap.blocks.take_in(record.clone());
                }
                heap.blocks.advance(time);
                sink.discoveries.append(self.walker.take_discoveries());
            }
            Event::Forked { parent } => {
                if let Some(parent) = self.by_process.get_mut(parent) {
                    let child = ProcessHeap { blocks: parent.blocks.for_child(time), traces: parent.traces.clone() };
                    self.by_process.insert(process.key, child);
                }
            }
            _ => {}
        }
    }
}
