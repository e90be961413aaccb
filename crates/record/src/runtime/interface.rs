//! What the recorder asks of a runtime. The process manager owns a [`Runtime`], everyone else reads a
//! [`RuntimeSnapshot`] of it, and each unwinding worker has a [`FrameWalker`] with caches of its own.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use ascribe_jvm::{Member, Operation, Pauses, Unloading};
use ascribe_linux::Pid;
use ascribe_linux::proc::{Blocked, ThreadFiles};
use ascribe_model::{Batch, Role};
use ascribe_native::{AddressSpace, Cursor, Failure, Memory, Module, Region, Unwinder, Walk};
use ascribe_wire::chain::Spec;

use crate::memory::LiveMemory;
use crate::module_cache::ModuleCache;
use crate::notes::Notes;
use crate::stack::StackSnapshot;
use crate::thread_ids::ThreadIds;

/// What may show that a process has a runtime.
#[derive(Clone, Copy)]
pub enum Clue<'a> {
    Mapped(&'a Region),
    /// The program of a process that has been sampled, or a library that a sample lay in.
    Running {
        module: &'a Arc<Module>,
        start: u64,
        bias: u64,
        is_program: bool,
    },
}

/// How a process's samples get their threads' chains.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ChainSource {
    #[default]
    NotYet,
    /// BPF or the agent copies them.
    Interrupt,
    LateRead,
}

/// The process that a runtime runs in.
pub struct Target<'a> {
    pub pid: Pid,
    pub memory: LiveMemory,
    pub space: &'a AddressSpace,
    pub modules: &'a ModuleCache,
    pub thread_ids: &'a mut ThreadIds,
    /// It ran before the recording, and so generated code without our knowledge.
    pub has_older_code: bool,
    pub chain_source: ChainSource,
}

#[derive(Clone, Copy, Default)]
pub struct RuntimeProperties {
    /// Its collector moves objects, so they do not stay on the pages that they first touch.
    pub moves_objects: bool,
    /// It can load the agent while it runs.
    pub accepts_agent: bool,
    /// Its frames are those of code that it generates, so no walk gets past such code while it cannot be read.
    pub generates_code: bool,
    /// Its threads run on ever other stacks, so there is no one end to copy up to.
    pub switches_stacks: bool,
}

impl RuntimeProperties {
    pub fn or(self, other: Self) -> Self {
        Self {
            moves_objects: self.moves_objects || other.moves_objects,
            accepts_agent: self.accepts_agent || other.accepts_agent,
            generates_code: self.generates_code || other.generates_code,
            switches_stacks: self.switches_stacks || other.switches_stacks,
        }
    }
}

/// One runtime in one process.
pub trait Runtime {
    fn properties(&self) -> RuntimeProperties;

    /// Called before each batch. With `has_started`, a sample has been seen in generated code, so a runtime that cannot
    /// be read now never will be.
    fn update(&mut self, target: &mut Target, has_started: bool, notes: &mut Notes);

    /// As of the last update. None while it cannot be read.
    fn snapshot(&self) -> Option<Arc<dyn RuntimeSnapshot>>;

    /// What goes on in a child of `fork`.
    fn forked(&self) -> Option<Box<dyn Runtime>> {
        None
    }

    fn role_of_thread(&self, _name: &str) -> Role {
        Role::Application
    }

    /// Looks for threads that it does not know yet.
    fn list_threads(&mut self, _target: &mut Target) {}

    /// The whole name, of which Linux keeps only 15 bytes.
    fn thread_name(&mut self, _target: &mut Target, _tid: Pid) -> Option<String> {
        None
    }
}

#[derive(Clone, Default)]
pub struct BlockedThread {
    /// Where the walk goes on if it is lost in the native frames that the thread waits in.
    pub last_frame: Option<Cursor>,
    pub is_on_monitor: bool,
    /// A state that only the runtime can tell.
    pub state: Option<&'static str>,
    /// As [`StackSnapshot::chain`].
    pub chain: Vec<u8>,
}

pub trait RuntimeSnapshot: Any + Send + Sync {
    fn frame_walker(&self) -> Box<dyn FrameWalker>;

    /// Unloaded code takes its names along, and others reuse its memory.
    fn unloading(&self) -> Unloading {
        Unloading::default()
    }

    /// The stop-the-world time so far.
    fn pauses(&self) -> Option<Pauses> {
        None
    }

    /// The last few things that it stopped the world for.
    fn pause_operations(&self, _memory: &dyn Memory) -> Vec<Operation> {
        Vec::new()
    }

    /// The ranges of addresses that it has reserved, each with a marker for what it holds.
    fn memory_parts(&self, _memory: &dyn Memory) -> Vec<(&'static str, Range<u64>)> {
        Vec::new()
    }

    /// None for a thread that is not the runtime's.
    fn blocked_thread(&self, _memory: &dyn Memory, _tid: Pid, _blocked: &Blocked) -> Option<BlockedThread> {
        None
    }

    /// How to copy the frames that lie outside the stack, once that is known.
    fn chain(&self) -> Option<Spec> {
        None
    }

    /// Where the way to a thread's chain starts.
    fn thread_pointer(&self, _tid: Pid) -> Option<u64> {
        None
    }

    /// The error says to the user why its objects have no names. None for a runtime whose memory is named like C's.
    fn object_reader(&self, _memory: &dyn Memory) -> Option<Result<Box<dyn ObjectReader>, &'static str>> {
        None
    }
}

/// A sample whose walk has ended.
pub struct Walked<'a> {
    pub thread: ThreadFiles,
    pub stack: &'a StackSnapshot,
    pub runtime: &'a dyn RuntimeSnapshot,
    /// It may answer with what was read earlier in the batch.
    pub memory: &'a dyn Memory,
    pub live_memory: LiveMemory,
    pub chain_source: ChainSource,
}

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub failure: Option<Failure>,
    /// Frames were read after the sample was taken.
    pub is_live_read: bool,
    /// None of the frames are the sample's own, so the kernel's do not belong under them.
    pub is_replaced: bool,
}

pub trait FrameWalker {
    /// Called before samples that were all taken before `now`.
    fn begin_batch(&mut self, _unloading: Unloading, _now: u64) {}

    /// Steps through the runtime's frames on the stack of one sample, and names them.
    fn unwinder<'a>(
        &'a mut self,
        _stack: &'a StackSnapshot,
        _memory: &'a dyn Memory,
    ) -> Option<Box<dyn Unwinder + 'a>> {
        None
    }

    /// Whether all that walks have taken from caches since the last call still holds. If not, they are repeated.
    fn confirm(&mut self, _memory: &dyn Memory) -> bool {
        true
    }

    /// Adds the frames that lay elsewhere than on the stack.
    fn finish(&mut self, _walked: &Walked, _walk: &mut Walk, _outcome: &mut Outcome) {}

    /// Whether frames of this library, between a thread's start and the runtime's first frame, only start the runtime.
    fn is_launcher(&self, _file_name: &str) -> bool {
        false
    }

    /// The symbols and frames that walks have named since the last call.
    fn take_definitions(&mut self) -> Batch {
        Batch::default()
    }

    /// Whether walks since the last call have met code whose names may soon be gone.
    fn take_urgency(&mut self) -> bool {
        false
    }
}

pub trait ObjectReader {
    /// What lies at `address`. Its object starts at one of `anchors`, or is an array that one of `others` refers to.
    fn member_at(&mut self, memory: &dyn Memory, address: u64, anchors: &[u64], others: &[u64]) -> Option<Member>;

    /// Where the object is now that a weak reference of the agent's leads to.
    fn referent(&mut self, memory: &dyn Memory, handle: u64) -> Option<u64>;
}
