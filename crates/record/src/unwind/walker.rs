//! Walks one stack after another, and completes those that their copies do not hold whole.

use std::time::{Duration, SystemTime};

use ascribe_linux::bpf::AlternateStack;
use ascribe_linux::files::View;
use ascribe_linux::perf::FRAGMENT_BYTES;
use ascribe_linux::{Pid, clock, proc};
use ascribe_native::{Failure, RawFrame, Stack, Walk};
use rustc_hash::FxHashMap;

use super::block_cache::{BlockCache, CachedMemory};
use super::caches::ProcessCaches;
use super::live_read::Overlap;
use super::same_mount::LastMount;
use super::signal_stack::Interrupted;
use super::trace::{Discoveries, Extent, JitMap, Trace};
use crate::notes::Notes;
use crate::options::{Options, Target};
use crate::process::{ProcessKey, ProcessSnapshot};
use crate::runtime::Outcome;
use crate::stack::StackSnapshot;

/// What is kept of a thread's last sample would otherwise stay for good when the thread ends.
const MOST_THREADS: usize = 256;

#[derive(Clone, Copy)]
pub struct WalkerSetup {
    audits_live_reads: bool,
    launched_at: Option<SystemTime>,
}

impl WalkerSetup {
    /// Call it as the recording begins.
    pub fn new(options: &Options) -> Self {
        // File times come from a coarser clock.
        let just_before = SystemTime::now() - Duration::from_secs(1);
        let launched_at = matches!(options.target, Target::Launch(_)).then_some(just_before);
        Self { audits_live_reads: options.audit_live_reads, launched_at }
    }
}

/// Each worker has one, and so has each source that copies stacks itself.
pub struct StackWalker {
    processes: FxHashMap<ProcessKey, ProcessCaches>,
    walk: Walk,
    batch: u64,
    blocks: BlockCache,
    discoveries: Discoveries,
    setup: WalkerSetup,
}

/// One sample's walks.
struct Walking<'a> {
    process: &'a ProcessSnapshot,
    memory: CachedMemory<'a>,
    caches: &'a mut ProcessCaches,
    walk: &'a mut Walk,
    sp: u64,
}

impl Walking<'_> {
    fn run(&mut self, copy: &StackSnapshot, bytes: &[u8]) -> Result<(), Failure> {
        self.caches.walk(self.process, &self.memory, copy, bytes, self.walk)
    }

    fn extent(&self, failure: Option<Failure>, was_exact: bool) -> Extent {
        match (failure, self.walk.trail.last(), &self.walk.switch) {
            (None, Some(&(sp, _)), _) => Extent::Root(sp),
            (Some(Failure::Cut | Failure::BadFrame), _, Some(switch)) => {
                let to = AlternateStack {
                    start: switch.alternate.start,
                    end: switch.alternate.end,
                    interrupted_sp_slot: switch.interrupted_sp_slot,
                };
                Extent::Switched { sp: switch.interrupted_sp, to }
            }
            (Some(Failure::Cut), ..) => Extent::Beyond { sp: self.sp, was_exact },
            _ => Extent::Unknown,
        }
    }

    /// Completes a cut walk from the stack as it is now, if that is surely the same stack.
    fn complete(&mut self, copy: &StackSnapshot, fragment: &[u8]) -> bool {
        let memory = self.process.memory;
        let Some(overlap) = Overlap::of(self.walk, &Stack::new(self.sp, fragment), &memory) else { return false };
        let cut = self.walk.frames.clone();
        let mut result = Err(Failure::Cut);
        for longer in overlap.extensions(fragment, memory) {
            result = self.run(copy, &longer);
            if result != Err(Failure::Cut) {
                break;
            }
        }
        let is_accepted = result.is_ok() && self.caches.live_reads.accept(&overlap, &cut, &self.walk.frames);
        if !is_accepted {
            self.walk.frames = cut;
        }
        is_accepted
    }

    /// Completes a walk that ended under a signal handler on an alternate stack, if the handler surely still runs.
    fn complete_under_handler(&mut self, tid: Pid, copy: &mut StackSnapshot, previous: Option<Interrupted>) -> bool {
        let Some(switch) = self.walk.switch.clone() else { return false };
        let (thread, handler) = ((self.process.key.pid, tid), Stack::new(self.sp, &copy.bytes));
        let Some(interrupted) = Interrupted::read(thread, &self.process.memory, &switch, &handler, previous) else {
            return false;
        };
        let cut = self.walk.frames.clone();
        copy.interrupted = Some((switch.interrupted_sp, interrupted.bytes.clone()));
        let is_whole = self.run(copy, &copy.bytes).is_ok();
        let older = self.walk.frames.get(cut.len()..).unwrap_or_default();
        if !is_whole || !self.caches.live_reads.accept_interrupted(interrupted.context(), older) {
            self.walk.frames = cut;
            return false;
        }
        if self.caches.interrupted.len() >= MOST_THREADS {
            self.caches.interrupted.clear();
        }
        self.caches.interrupted.insert(tid, interrupted);
        true
    }

    fn remember_mount(&mut self, tid: Pid, copy: &StackSnapshot) {
        if self.caches.mounts.len() >= MOST_THREADS && !self.caches.mounts.contains_key(&tid) {
            self.caches.mounts.clear();
        }
        self.caches.mounts.insert(tid, LastMount::of(copy, self.sp));
    }

    /// Completes a walk that ended at a virtual thread's frozen frames, if they are surely those of its last sample.
    fn complete_frozen(&mut self, tid: Pid, copy: &mut StackSnapshot) -> bool {
        let (last, stack) = (self.caches.mounts.get(&tid), Stack::new(self.sp, &copy.bytes));
        let Some(frozen) = last.and_then(|last| last.frozen_frames(copy.time, &stack, self.walk)) else { return false };
        copy.frozen = frozen.to_vec();
        let cut = self.walk.frames.clone();
        let is_whole = self.run(copy, &copy.bytes).is_ok();
        if !is_whole {
            self.walk.frames = cut;
        }
        is_whole
    }

    /// Compares what a live read makes of a fragment of `copy` with the `whole` stack.
    fn audit(&mut self, copy: &StackSnapshot, whole: &[RawFrame], notes: &mut Notes) {
        let Some(fragment) = copy.bytes.get(..FRAGMENT_BYTES) else { return };
        if self.run(copy, fragment) != Err(Failure::Cut) {
            return;
        }
        if !self.complete(copy, fragment) {
            notes.info("audit-refused", "cut stacks that a live read would not have completed");
        } else if self.caches.finished_frames(self.process, self.walk) == whole {
            notes.info("audit-right", "cut stacks that a live read would have completed rightly");
        } else {
            notes.info("audit-wrong", "cut stacks that a live read would have given a wrong method or line");
        }
    }

    fn log_failure(&self, tid: Pid, failure: Failure) {
        let (_, pc) = self.walk.trail.last().copied().unwrap_or_default();
        tracing::debug!(
            pid = self.process.key.pid,
            tid,
            frames = self.walk.frames.len(),
            pc = format_args!("{pc:#x}"),
            mapping = self.process.space.region_at(pc).map(|region| &*region.path),
            "a walk stopped: {}",
            failure.marker()
        );
    }
}

fn jit_map(process: ProcessKey, not_before: Option<SystemTime>) -> JitMap {
    let inner = proc::inner_id(process.pid, process.pid).unwrap_or(process.pid);
    let view = View::of(process.pid).unwrap_or_else(View::ours);
    JitMap { process, view, path: format!("/tmp/perf-{inner}.map").into(), not_before }
}

impl StackWalker {
    pub fn new(setup: WalkerSetup) -> Self {
        Self {
            processes: FxHashMap::default(),
            walk: Walk::default(),
            batch: clock::monotonic(),
            blocks: BlockCache::new(),
            discoveries: Discoveries::default(),
            setup,
        }
    }

    /// What is cached of a runtime's code is checked once in each batch.
    pub fn begin_batch(&mut self) {
        self.batch = clock::monotonic();
        self.blocks.clear();
    }

    pub fn last_walk(&self) -> &Walk {
        &self.walk
    }

    /// It takes the kernel's frames out of `copy`.
    pub fn trace(&mut self, process: &ProcessSnapshot, tid: Pid, copy: &mut StackSnapshot) -> (Trace, Extent) {
        let kernel = std::mem::take(&mut copy.kernel);
        let mut trace = Trace { pid: process.key.pid, kernel, tag: copy.scope.announced, ..Trace::default() };
        let Some(registers) = copy.registers else {
            self.walk = Walk::default();
            return (Trace { failure: Some(Failure::NoRegisters), ..trace }, Extent::Unknown);
        };
        let caches = self.processes.entry(process.key).or_insert_with(|| ProcessCaches::new(process));
        caches.update(process, self.batch);
        let previous = caches.interrupted.remove(&tid);
        if copy.time > self.batch {
            self.blocks.clear();
        }
        let memory = self.blocks.over(process.memory);
        let mut walking = Walking { process, memory, caches, walk: &mut self.walk, sp: registers.sp() };
        let Discoveries { notes, jit_maps, .. } = &mut self.discoveries;

        trace.failure = walking.run(copy, &copy.bytes).err();
        let extent = walking.extent(trace.failure, copy.is_exact);
        if let Extent::Switched { .. } = extent {
            trace.is_live_read = walking.complete_under_handler(tid, copy, previous);
            trace.failure = if trace.is_live_read { None } else { Some(Failure::AlternateStack) };
        }
        if !copy.frozen.is_empty() {
            walking.remember_mount(tid, copy);
        } else if trace.failure == Some(Failure::FrozenFrames) && walking.complete_frozen(tid, copy) {
            trace.failure = None;
            trace.is_live_read = true;
        }
        if copy.scope.may_be_on_stack {
            let end = if let Extent::Root(sp) = extent { sp } else { u64::MAX };
            let stack = Stack::new(registers.sp(), &copy.bytes);
            trace.tag = process.tagged_code.youngest(&stack, end, &walking.walk.trail).or(trace.tag);
        }
        if trace.failure == Some(Failure::Cut) && !copy.is_exact && walking.complete(copy, &copy.bytes) {
            trace.failure = None;
            trace.is_live_read = true;
            notes.info("live-read", "stacks were deeper than their copy, and were completed from the running thread");
        }
        let mut outcome = Outcome { failure: trace.failure, is_live_read: trace.is_live_read, is_replaced: false };
        walking.caches.finish(process, &walking.memory, tid, copy, walking.walk, &mut outcome);
        trace.failure = outcome.failure;
        trace.is_live_read = outcome.is_live_read;
        if outcome.is_replaced {
            trace.kernel.clear();
            let message = "samples' Python frames were read some milliseconds late, and lack the native frames below them; launch the program under ascribe, or attach as root";
            notes.warn("late-python", message);
        }
        trace.frames = walking.caches.finished_frames(process, walking.walk);

        if walking.walk.guessed && trace.failure != Some(Failure::UnknownJvm) {
            notes.info("no-unwind-table", "stacks passed through code without unwind information");
            if !walking.caches.has_jit_map && trace.frames.iter().any(|it| matches!(it, RawFrame::Anonymous { .. })) {
                walking.caches.has_jit_map = true;
                jit_maps.push(jit_map(process.key, self.setup.launched_at));
            }
        }
        match trace.failure {
            Some(failure) => walking.log_failure(tid, failure),
            None if self.setup.audits_live_reads && copy.is_exact => walking.audit(copy, &trace.frames, notes),
            None => {}
        }
        (trace, extent)
    }

    /// For native frames that the agent has found, with its copy of the thread's chain.
    pub fn with_chain(&mut self, process: &ProcessSnapshot, native: Trace, chain: Vec<u8>) -> Trace {
        let caches = self.processes.entry(process.key).or_insert_with(|| ProcessCaches::new(process));
        caches.update(process, self.batch);
        self.walk = Walk::default();
        self.walk.frames = native.frames;
        let stack = StackSnapshot { chain, ..StackSnapshot::default() };
        let mut outcome = Outcome { failure: native.failure, ..Outcome::default() };
        caches.finish(process, &process.memory, process.key.pid, &stack, &mut self.walk, &mut outcome);
        Trace { frames: caches.finished_frames(process, &self.walk), failure: outcome.failure, ..native }
    }

    /// It also forgets the processes that the manager has.
    pub fn take_discoveries(&mut self) -> Discoveries {
        for (&key, caches) in &mut self.processes {
            for runtime in caches.runtimes.iter_mut().flatten() {
                self.discoveries.is_urgent |= runtime.take_urgency();
                let definitions = runtime.take_definitions();
                if !definitions.is_empty() {
                    self.discoveries.definitions.push((key, definitions));
                }
            }
        }
        self.processes.retain(|_, caches| caches.lifetime.strong_count() > 0);
        std::mem::take(&mut self.discoveries)
    }
}
