//! A JVM as of one batch.

use std::ops::Range;
use std::sync::Arc;

use ascribe_jvm::{FrameCache, Jvm, Member, Operation, Pauses, Unloading};
use ascribe_linux::Pid;
use ascribe_linux::proc::Blocked;
use ascribe_model::marker;
use ascribe_native::Memory;
use rustc_hash::FxHashMap;

use super::frames::JavaFrames;
use crate::runtime::interface::{BlockedThread, FrameWalker, ObjectReader, RuntimeSnapshot};

#[derive(Clone)]
pub struct JvmSnapshot {
    pub jvm: Arc<Jvm>,
    pub unloading: Unloading,
    /// None under -XX:-UsePerfData.
    pub pauses: Option<Pauses>,
    /// The address of each thread's `JavaThread`.
    pub threads: Arc<FxHashMap<Pid, u64>>,
}

impl RuntimeSnapshot for JvmSnapshot {
    fn frame_walker(&self) -> Box<dyn FrameWalker> {
        Box::new(JavaFrames(FrameCache::new(&self.jvm)))
    }

    fn unloading(&self) -> Unloading {
        self.unloading
    }

    fn pauses(&self) -> Option<Pauses> {
        self.pauses
    }

    fn pause_operations(&self, memory: &dyn Memory) -> Vec<Operation> {
        self.jvm.safepoint_operations(memory)
    }

    fn memory_parts(&self, memory: &dyn Memory) -> Vec<(&'static str, Range<u64>)> {
        let code = self.jvm.code_ranges().map(|range| (marker::COMPILED_CODE, range));
        code.chain(self.jvm.heap_range(memory).map(|range| (marker::JAVA_HEAP, range))).collect()
    }

    fn blocked_thread(&self, memory: &dyn Memory, tid: Pid, _: &Blocked) -> Option<BlockedThread> {
        let &thread = self.threads.get(&tid)?;
        Some(BlockedThread {
            last_frame: self.jvm.last_java_frame(memory, thread),
            is_on_monitor: self.jvm.waits_for_monitor(memory, thread),
            ..BlockedThread::default()
        })
    }

    fn object_reader(&self, memory: &dyn Memory) -> Option<Result<Box<dyn ObjectReader>, &'static str>> {
        Some(match ascribe_jvm::ObjectReader::open(self.jvm.clone(), memory) {
            Some(reader) => Ok(Box::new(reader)),
            None => Err("this JVM does not describe its objects, so Java fields have no names; use JDK 8 to 27"),
        })
    }
}

impl ObjectReader for ascribe_jvm::ObjectReader {
    fn member_at(&mut self, memory: &dyn Memory, address: u64, anchors: &[u64], others: &[u64]) -> Option<Member> {
        ascribe_jvm::ObjectReader::member_at(self, memory, address, anchors, others)
    }

    fn referent(&mut self, memory: &dyn Memory, handle: u64) -> Option<u64> {
        ascribe_jvm::ObjectReader::referent(self, memory, handle)
    }
}
