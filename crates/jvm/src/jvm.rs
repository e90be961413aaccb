//! What never changes of one running JVM, and so may be shared between threads.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ascribe_native::{Cursor, Memory};

use crate::code_cache::CodeHeap;
use crate::heap::Heap;
use crate::layout::{Layout, OpenError};
use crate::names::class_name;
use crate::objects::Member;
use crate::operations::{Operation, OperationLog};
use crate::threads::{self, JavaThread};
use crate::vm_structs::VmStructs;

pub struct Jvm {
    structs: VmStructs,
    pub(crate) layout: Arc<Layout>,
    pub(crate) code_heaps: Vec<CodeHeap>,
    operation_log: OnceLock<Option<OperationLog>>,
}

impl Jvm {
    pub fn open(structs: VmStructs, memory: &dyn Memory) -> Result<Self, OpenError> {
        let layout = Layout::resolve(&structs, memory)?;
        let code_heaps = CodeHeap::read_all(&layout, memory).ok_or(OpenError::NotReady)?;
        Ok(Self { structs, layout: Arc::new(layout), code_heaps, operation_log: OnceLock::new() })
    }

    pub fn structs(&self) -> &VmStructs {
        &self.structs
    }

    /// How many collections there have been.
    pub fn collections(&self, memory: &dyn Memory) -> Option<u64> {
        let heap = memory.pointer(self.structs.field("Universe::_collectedHeap")?)?;
        memory.unsigned(heap.wrapping_add(self.structs.field("CollectedHeap::_total_collections")?), 4)
    }

    /// The last few. None in a `libjvm.so` without symbols, or under `-XX:-LogEvents`.
    pub fn safepoint_operations(&self, memory: &dyn Memory) -> Vec<Operation> {
        let log = self.operation_log.get_or_init(|| OperationLog::find(&self.structs, memory));
        log.map(|log| log.read(memory)).unwrap_or_default()
    }

    /// The addresses that are reserved for objects. ZGC has no one range.
    pub fn heap_range(&self, memory: &dyn Memory) -> Option<Range<u64>> {
        let heap = memory.pointer(self.structs.field("Universe::_collectedHeap")?)?;
        let region = heap.wrapping_add(self.structs.field("CollectedHeap::_reserved")?);
        let field = |name| memory.u64(region.wrapping_add(self.structs.field(name)?));
        let start = field("MemRegion::_start")?;
        Some(start..start.checked_add(field("MemRegion::_word_size")?.checked_mul(8)?)?)
    }

    pub fn code_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.code_heaps.iter().map(|heap| heap.extent.clone())
    }

    pub fn threads(&self, memory: &dyn Memory) -> Vec<JavaThread> {
        threads::list(&self.structs, memory).unwrap_or_default()
    }

    /// The last Java frame of a thread that is blocked outside Java code.
    pub fn last_java_frame(&self, memory: &dyn Memory, thread: u64) -> Option<Cursor> {
        let anchor = thread.wrapping_add(self.structs.field("JavaThread::_anchor")?);
        self.layout.anchor.cursor(anchor, |address| memory.u64(address))?
    }

    /// Whether a blocked thread waits to enter a monitor.
    pub fn waits_for_monitor(&self, memory: &dyn Memory, thread: u64) -> bool {
        let field =
            self.structs.any_field(&["JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"]);
        field.and_then(|field| memory.pointer(thread.wrapping_add(field))).is_some()
    }

    /// The name of the class whose `Klass` lies at `klass`.
    pub fn class_at(&self, memory: &dyn Memory, klass: u64) -> Option<String> {
        Some(class_name(&self.layout.class.name_of(memory, klass)?))
    }
}

/// Reads a JVM's objects, and remembers their classes.
pub struct ObjectReader {
    jvm: Arc<Jvm>,
    heap: Heap,
}

impl ObjectReader {
    /// None if the JVM does not describe its objects.
    pub fn open(jvm: Arc<Jvm>, memory: &dyn Memory) -> Option<Self> {
        let heap = Heap::open(&jvm.structs, memory)?;
        Some(Self { jvm, heap })
    }

    /// The thread's whole name, of which Linux keeps only 15 bytes.
    pub fn thread_name(&mut self, memory: &dyn Memory, thread: u64) -> Option<String> {
        threads::name(thread, &self.jvm.structs, &self.jvm.layout, &mut self.heap, memory)
    }

    /// The object of a JNI reference, whose low bits say its kind.
    pub fn referent(&mut self, memory: &dyn Memory, handle: u64) -> Option<u64> {
        self.heap.reader(&self.jvm.structs, &self.jvm.layout, memory).root(handle & !3)
    }

    /// What lies at `address`. Its object starts at one of `anchors`, or is an array that one of `others` refers to.
    pub fn member_at(&mut self, memory: &dyn Memory, address: u64, anchors: &[u64], others: &[u64]) -> Option<Member> {
        self.heap.reader(&self.jvm.structs, &self.jvm.layout, memory).member_near(address, anchors, others)
    }
}
