//! What the process manager hands on, in the order of time.

use std::ops::Range;
use std::sync::Arc;

use ascribe_attach::VirtualChange;
use ascribe_attach::heap::HeapRecord;
use ascribe_attach::tags::TagFact;
use ascribe_linux::Pid;
use ascribe_model::{Diagnostic, Symbol, Track};
use ascribe_wire::device::Message;

use super::snapshot::{ProcessKey, ProcessSnapshot};
use crate::capture::Measure;
use crate::stack::StackSnapshot;

pub struct Observation {
    pub process: Arc<ProcessSnapshot>,
    pub what: Observed,
}

pub enum Observed {
    Sample(Box<Sample>),
    /// The track is the process's own unless the event is about one thread.
    Event {
        time: u64,
        track: Arc<Track>,
        event: Event,
    },
}

/// A stack that has yet to be walked.
pub struct Sample {
    pub time: u64,
    pub tid: Pid,
    pub track: Arc<Track>,
    pub cause: Cause,
    pub is_from_agent: bool,
    pub stack: StackSnapshot,
}

/// Why a sample was taken, and what it stands for.
pub enum Cause {
    /// The weight is zero for the agent's answer to a signal of ours.
    Cpu {
        weight: u64,
    },
    /// `source` is its index in the options.
    Counter {
        source: usize,
        count: u64,
    },
    /// A sampled page fault, which stands for `faults` of them.
    FirstTouch {
        address: u64,
        faults: u64,
    },
    /// An access that the hardware sampled.
    Load {
        instruction: u64,
        address: u64,
        cycles: u64,
        data_source: u64,
    },
    /// With the id by which [`Event::Live`] and [`Event::Freed`] name the `object`, and the live bytes it stands for.
    Alloc {
        class: String,
        bytes: u64,
        object: Option<(u64, u64)>,
    },
    /// `handle` is the address of a weak reference to it. `field` may be empty.
    LargeArray {
        object: u64,
        handle: u64,
        field: String,
    },
    NativeAlloc {
        kind: String,
        address: u64,
        bytes: u64,
    },
    /// A virtual thread begins a wait, which stands for `weight` of them.
    Parked {
        key: u64,
        weight: u64,
    },
    /// Python calls a JVM from this port.
    JvmCall {
        port: u16,
    },
    /// A breakpoint that a source has asked for.
    Breakpoint,
    Lock {
        class: String,
        duration: u64,
        weight: u64,
    },
}

/// The kind of samples that found a ring full, or were skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Of(Measure),
    Allocations,
    NativeAllocations,
    Locks,
}

/// What needs no walk.
pub enum Event {
    /// `during` is empty unless the recorder was not running.
    Lost {
        kind: Loss,
        samples: u64,
        weight: u64,
        during: Range<u64>,
    },
    ThreadStarted {
        parent: Pid,
    },
    /// It has ended or run another program, and its stack is gone.
    ThreadEnded,
    /// The agent samples the thread's time in user mode from now on.
    Timed,
    Forked {
        parent: ProcessKey,
    },
    /// The process or the recording has ended. No later snapshot need have its code.
    Ended,
    /// Changes of the native heap, ahead of their time. All before the event's time has been handed on.
    Heap {
        records: Vec<HeapRecord>,
        /// Of the threads that the allocation samples name, by the process's own ids.
        tracks: Vec<(u32, Arc<Track>)>,
        sampled_since: Option<u64>,
    },
    Live {
        object: u64,
        bytes: u64,
    },
    Freed {
        object: u64,
    },
    /// `length` is zero unless a range was unmapped.
    NativeFreed {
        address: u64,
        length: u64,
    },
    /// The track is the carrier's.
    Virtual {
        change: VirtualChange,
        key: u64,
    },
    Holder {
        class: String,
        thread: String,
        /// The oldest first, with their lines.
        frames: Vec<(Symbol, u32)>,
        weight: u64,
    },
    /// Some of the agent's records will never come.
    AgentRecordsLost,
    /// The agent has said its last of what is live.
    AgentFinished,
    /// The runtime has no sampler of allocations. With what to tell the user if there is no other way.
    AllocUnsupported(Diagnostic),
    Span {
        name: String,
        duration: u64,
        virtual_thread: Option<u64>,
    },
    Device(Box<Message>),
    /// The agent has warned that it cannot follow CUDA.
    CudaUnavailable,
    Tag {
        tag: u64,
        fact: TagFact,
    },
    Engine {
        tid: Pid,
        text: String,
    },
}
