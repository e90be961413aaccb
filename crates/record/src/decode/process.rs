//! One program in one process: an `exec` starts another.

use ascribe_jvm::{JavaThread, Jvm};
use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::proc::{self, Mapping};
use ascribe_linux::{Pid, clock};
use ascribe_native::{AddressSpace, Memory, Region};
use rustc_hash::FxHashMap;

use super::access::Accesses;
use super::agents::Agent;
use super::heap::ProcessHeap;
use super::live_read::LiveReads;
use super::runtime::Runtime;
use super::tags::TaggedCode;
use super::thread::Thread;
use crate::MILLISECOND;

#[derive(Clone, Copy)]
pub(crate) struct LiveMemory(pub ProcessMemory);

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer).unwrap_or(0)
    }

    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        self.0.read_words(addresses)
    }
}

/// Lets a chore whose cost grows with the target take a small share of the decoder's time, however often it is asked for.
#[derive(Default)]
pub(crate) struct Pace {
    next: u64,
}

impl Pace {
    const REST_PER_WORK: u64 = 20;
    const SHORTEST_REST: u64 = 5 * MILLISECOND;

    pub fn run<T>(&mut self, chore: impl FnOnce() -> T) -> Option<T> {
        let start = clock::monotonic();
        let result = (start >= self.next).then(chore)?;
        let end = clock::monotonic();
        // Most of a long time was spent waiting for a CPU.
        self.next = end + ((end - start) * Self::REST_PER_WORK).clamp(Self::SHORTEST_REST, 200 * MILLISECOND);
        Some(result)
    }
}

pub(crate) struct Process {
    pub pid: Pid,
    pub name: String,
    pub started_at: u64,
    pub ended_at: Option<u64>,
    pub threads: FxHashMap<Pid, Thread>,
    pub memory: LiveMemory,
    pub(super) space: AddressSpace,
    pub(super) runtime: Runtime,
    /// An address in `libjvm.so`.
    pub(super) jvm_library: Option<u64>,
    pub(super) agent: Option<Agent>,
    pub(super) live_reads: LiveReads,
    pub(super) tagged_code: TaggedCode,
    pub(super) heap: ProcessHeap,
    pub(super) accesses: Accesses,
    /// It compiled code before we could ask for exact inlining data.
    pub(super) has_older_code: bool,
    pub(super) has_jit_map: bool,
    pub has_opencl_driver: bool,
    /// Empty unless it has a PID namespace of its own: our ids of its threads, by its ids.
    outer_ids: Option<FxHashMap<Pid, Pid>>,
    mappings_pace: Pace,
    ids_pace: Pace,
    java_threads_pace: Pace,
}

impl Process {
    pub fn new(pid: Pid, name: String, started_at: u64) -> Self {
        Self {
            pid,
            name,
            started_at,
            ended_at: None,
            threads: FxHashMap::default(),
            memory: LiveMemory(ProcessMemory::new(pid)),
            space: AddressSpace::default(),
            runtime: Runtime::Native,
            jvm_library: None,
            agent: None,
            live_reads: LiveReads::default(),
            tagged_code: TaggedCode::default(),
            heap: ProcessHeap::default(),
            accesses: Accesses::default(),
            has_older_code: false,
            has_jit_map: false,
            has_opencl_driver: false,
            outer_ids: None,
            mappings_pace: Pace::default(),
            ids_pace: Pace::default(),
            java_threads_pace: Pace::default(),
        }
    }

    pub fn has_jvm(&self) -> bool {
        !matches!(self.runtime, Runtime::Native)
    }

    pub fn jvm(&mut self) -> Option<(&mut Jvm, &LiveMemory)> {
        match &mut self.runtime {
            Runtime::Hotspot(jvm) => Some((jvm, &self.memory)),
            _ => None,
        }
    }

    pub(super) fn map(&mut self, mapping: Mapping) {
        let Mapping { start, end, file_offset, inode, path, .. } = mapping;
        if path.ends_with("/libjvm.so") && !self.has_jvm() {
            (self.runtime, self.jvm_library) = (Runtime::unread(), Some(start));
        }
        self.has_opencl_driver |= super::devices::is_opencl_driver(&path);
        self.space.map(Region { start, end, file_offset, inode, path });
    }

    /// Returns all of them, unless they were read a moment ago.
    pub(super) fn read_mappings(&mut self) -> Option<Vec<Mapping>> {
        let mappings = self.mappings_pace.run(|| proc::mappings(self.pid))?.ok()?;
        mappings.iter().filter(|mapping| mapping.executable).for_each(|mapping| self.map(mapping.clone()));
        Some(mappings)
    }

    /// Our id of the thread that the process calls `inner`.
    pub(super) fn outer_id(&mut self, inner: Pid) -> Pid {
        let pid = self.pid;
        let ids = self.outer_ids.get_or_insert_with(|| {
            proc::inner_id(pid, pid).filter(|&own| own != pid).map(|own| (own, pid)).into_iter().collect()
        });
        if !ids.is_empty() && !ids.contains_key(&inner) {
            self.ids_pace.run(|| {
                let known: FxHashMap<Pid, Pid> = ids.iter().map(|(&inner, &outer)| (outer, inner)).collect();
                let pair = |tid| Some((known.get(&tid).copied().or_else(|| proc::inner_id(pid, tid))?, tid));
                let current: FxHashMap<_, _> = proc::threads(pid).into_iter().filter_map(pair).collect();
                if !current.is_empty() {
                    *ids = current;
                }
            });
        }
        ids.get(&inner).copied().unwrap_or(inner)
    }

    pub fn java_thread(&mut self, tid: Pid) -> Option<JavaThread> {
        if let (None, Runtime::Hotspot(jvm)) = (self.threads.get(&tid)?.java, &self.runtime) {
            for java in self.java_threads_pace.run(|| jvm.threads(&self.memory))? {
                let tid = self.outer_id(java.tid);
                self.threads.entry(tid).and_modify(|thread| thread.java = Some(java));
            }
        }
        self.threads.get(&tid)?.java
    }
}
