//! Unwinding and naming HotSpot's frames from outside the JVM, by the layout that the JVM describes in VMStructs.
//!
//! Everything is read through [`Memory`] while the JVM runs on, so every value is checked before it is believed.

mod code_cache;
mod flags;
mod heap;
mod layout;
mod method;
mod names;
mod nmethod;
mod objects;
mod perf_data;
mod roles;
mod stream;
mod stub_names;
mod threads;
mod unwind;
mod vm_structs;

use ascribe_model::Batch;
use ascribe_native::{Cursor, Memory};

use code_cache::CodeCache;
pub use flags::Flag;
use heap::Heap;
use layout::Layout;
use method::Methods;
pub use names::class_name;
pub use objects::Member;
pub use perf_data::Pauses;
use perf_data::PerfData;
pub use roles::role_of_thread;
use stub_names::StubNames;
pub use threads::JavaThread;
pub use unwind::{Chunk, JavaUnwinder};
pub use vm_structs::VmStructs;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("the JVM has not started yet")]
    NotReady,
    #[error("it does not describe `{0}`")]
    Missing(String),
}

/// One running JVM, and what has been learnt about its code.
pub struct Jvm {
    structs: VmStructs,
    layout: Layout,
    code: CodeCache,
    methods: Methods,
    stub_names: StubNames,
    frames: unwind::Cache,
    perf_data: PerfData,
    heap: Option<Heap>,
    /// The symbols and frames that walks have named, until the caller takes them.
    pub definitions: Batch,
}

impl Jvm {
    pub fn open(structs: VmStructs, memory: &dyn Memory) -> Result<Self, OpenError> {
        let layout = Layout::resolve(&structs, memory)?;
        Ok(Self {
            code: CodeCache::read(&layout, memory).ok_or(OpenError::NotReady)?,
            stub_names: StubNames::new(&structs),
            structs,
            layout,
            methods: Methods::default(),
            frames: unwind::Cache::default(),
            perf_data: PerfData::default(),
            heap: None,
            definitions: Batch::default(),
        })
    }

    pub fn structs(&self) -> &VmStructs {
        &self.structs
    }

    /// Call before walking samples that were all taken before `now`.
    pub fn begin_batch(&mut self, memory: &dyn Memory, now: u64) {
        self.perf_data.update(&self.structs, memory);
        let collections = || {
            let heap = memory.pointer(self.structs.field("Universe::_collectedHeap")?)?;
            memory.unsigned(heap.wrapping_add(self.structs.field("CollectedHeap::_total_collections")?), 4)
        };
        // Classes unload only in collections, which stand in where -XX:-UsePerfData hides the exact count.
        if let Some(epoch) = self.perf_data.unloaded_classes().or_else(collections) {
            self.methods.observe_unloading(epoch, now);
        }
        self.code.begin_batch(now);
    }

    /// The `now` of the last batch that found fewer classes.
    pub fn unloaded_classes_at(&self) -> u64 {
        self.methods.unloaded_by
    }

    /// The stop-the-world time so far, as of the last batch. None under -XX:-UsePerfData.
    pub fn pauses(&self) -> Option<Pauses> {
        self.perf_data.pauses()
    }

    /// Walks the frames of a sample that was taken at `time`, with what its virtual thread had `frozen` then.
    pub fn unwinder<'a>(&'a mut self, memory: &'a dyn Memory, time: u64, frozen: &'a [Chunk]) -> JavaUnwinder<'a> {
        JavaUnwinder::new(self, memory, time, frozen)
    }

    /// Checks that the compiled methods that walks have used since the last call are still the ones in the JVM. If
    /// one was replaced, those walks must be repeated.
    pub fn confirm(&mut self, memory: &dyn Memory) -> bool {
        self.code.confirm(&self.layout, memory)
    }

    pub fn threads(&self, memory: &dyn Memory) -> Vec<JavaThread> {
        threads::list(&self.structs, memory).unwrap_or_default()
    }

    /// The thread's whole name, of which Linux keeps only 15 bytes.
    pub fn thread_name(&mut self, memory: &dyn Memory, thread: JavaThread) -> Option<String> {
        self.has_readable_objects(memory);
        thread.name(&self.structs, &self.layout, self.heap.as_mut()?, memory)
    }

    pub fn has_readable_objects(&mut self, memory: &dyn Memory) -> bool {
        if self.heap.is_none() {
            self.heap = Heap::open(&self.structs, memory);
        }
        self.heap.is_some()
    }

    /// What lies at `address`. Its object starts at one of `anchors`, or is an array that one of `others` refers to.
    pub fn member_at(&mut self, memory: &dyn Memory, address: u64, anchors: &[u64], others: &[u64]) -> Option<Member> {
        self.has_readable_objects(memory);
        self.heap.as_mut()?.reader(&self.structs, &self.layout, memory).member_near(address, anchors, others)
    }

    /// The last Java frame of a thread that is blocked outside Java code.
    pub fn last_java_frame(&self, memory: &dyn Memory, thread: JavaThread) -> Option<Cursor> {
        let anchor = thread.address.wrapping_add(self.structs.field("JavaThread::_anchor")?);
        self.layout.anchor.cursor(anchor, |address| memory.u64(address))?
    }

    /// Whether a blocked thread waits to enter a monitor.
    pub fn waits_for_monitor(&self, memory: &dyn Memory, thread: JavaThread) -> bool {
        let field =
            self.structs.any_field(&["JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"]);
        field.and_then(|field| memory.pointer(thread.address.wrapping_add(field))).is_some()
    }

    /// The name of the class whose `Klass` lies at `klass`.
    pub fn class_at(&self, memory: &dyn Memory, klass: u64) -> Option<String> {
        Some(class_name(&self.layout.class.name_of(memory, klass)?))
    }
}
