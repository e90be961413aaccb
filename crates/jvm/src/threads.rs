//! The JVM's list of Java threads.

use ascribe_native::Memory;

use crate::VmStructs;
use crate::heap::Heap;
use crate::layout::Layout;

const MAX_THREADS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JavaThread {
    /// Of its `JavaThread`, which is there only while the thread lives.
    pub address: u64,
    /// In the JVM's own PID namespace.
    pub tid: u32,
}

fn addresses(structs: &VmStructs, memory: &dyn Memory) -> Option<Vec<u64>> {
    let Some(list) = structs.field("ThreadsSMRSupport::_java_thread_list") else {
        let (first, next) =
            (memory.pointer(structs.field("Threads::_thread_list")?), structs.field("JavaThread::_next")?);
        let threads = std::iter::successors(first, |thread| memory.pointer(thread.wrapping_add(next)));
        return Some(threads.take(MAX_THREADS as usize).collect());
    };
    let list = memory.pointer(list)?;
    let len = memory
        .unsigned(list.wrapping_add(structs.field("ThreadsList::_length")?), 4)
        .filter(|&len| len <= MAX_THREADS)?;
    let array =
        memory.bytes(memory.pointer(list.wrapping_add(structs.field("ThreadsList::_threads")?))?, len as usize * 8)?;
    Some(array.as_chunks().0.iter().map(|pointer| u64::from_le_bytes(*pointer)).collect())
}

pub(crate) fn list(structs: &VmStructs, memory: &dyn Memory) -> Option<Vec<JavaThread>> {
    let follow = |objects: &[u64], field: u64| -> Vec<u64> {
        let fields: Vec<u64> = objects.iter().map(|object| object.wrapping_add(field)).collect();
        memory.words(&fields).into_iter().map(Option::unwrap_or_default).collect()
    };
    let threads = addresses(structs, memory)?;
    let os_threads = follow(&threads, structs.any_field(&["Thread::_osthread", "JavaThread::_osthread"])?);
    let tids = follow(&os_threads, structs.field("OSThread::_thread_id")?);
    Some(threads.into_iter().zip(tids).map(|(address, tid)| JavaThread { address, tid: tid as u32 }).collect())
}

pub(crate) fn name(
    thread: u64,
    structs: &VmStructs,
    layout: &Layout,
    heap: &mut Heap,
    memory: &dyn Memory,
) -> Option<String> {
    let mut root = thread.wrapping_add(structs.field("JavaThread::_threadObj")?);
    if structs.field("OopHandle::_obj").is_some() {
        root = memory.pointer(root)?;
    }
    let mut reader = heap.reader(structs, layout, memory);
    let thread = reader.root(root)?;
    let name = reader.object_field(thread, "java/lang/Thread", "name")?;
    reader.string(name)
}
