//! What one walker has learnt of one process, and the walk through its native code and its runtimes.

use std::sync::{Arc, Weak};

use ascribe_linux::Pid;
use ascribe_linux::proc::ThreadFiles;
use ascribe_native::{
    Cursor, Entered, Failure, Memory, ModuleId, NativeUnwinder, RawFrame, SiteCache, Stack, Unwinder, Walk,
};
use rustc_hash::FxHashMap;

use super::live_read::LiveReads;
use super::same_mount::LastMount;
use super::signal_stack::Interrupted;
use crate::process::ProcessSnapshot;
use crate::runtime::{FrameWalker, Outcome, Walked};
use crate::stack::StackSnapshot;

/// A walk is repeated when it turns out to have used what was out of date.
const MAX_WALKS: usize = 4;

#[derive(Default)]
pub struct ProcessCaches {
    pub lifetime: Weak<()>,
    native: SiteCache,
    /// By the snapshot's runtimes.
    pub runtimes: Vec<Option<Box<dyn FrameWalker>>>,
    batch: u64,
    /// Whether each module only launches a runtime.
    launchers: FxHashMap<ModuleId, bool>,
    pub live_reads: LiveReads,
    /// Of the threads whose last sample fell into a signal handler on an alternate stack.
    pub interrupted: FxHashMap<Pid, Interrupted>,
    /// By carrier thread.
    pub mounts: FxHashMap<Pid, LastMount>,
    pub has_jit_map: bool,
}

impl ProcessCaches {
    pub fn new(process: &ProcessSnapshot) -> Self {
        Self { lifetime: Arc::downgrade(&process.lifetime), ..Self::default() }
    }

    /// Call it before each sample. All of a batch were taken before its time.
    pub fn update(&mut self, process: &ProcessSnapshot, batch: u64) {
        if self.runtimes.len() < process.runtimes.len() {
            self.runtimes.resize_with(process.runtimes.len(), || None);
        }
        for (walker, runtime) in self.runtimes.iter_mut().zip(&process.runtimes) {
            if let Some(runtime) = runtime
                && (walker.is_none() || self.batch != batch)
            {
                walker.get_or_insert_with(|| runtime.frame_walker()).begin_batch(runtime.unloading(), batch);
            }
        }
        self.batch = batch;
    }

    fn walk_once(
        &mut self,
        process: &ProcessSnapshot,
        memory: &dyn Memory,
        copy: &StackSnapshot,
        bytes: &[u8],
        walk: &mut Walk,
    ) -> Result<(), Failure> {
        let registers = copy.registers.ok_or(Failure::NoRegisters)?;
        let interrupted = copy.interrupted.as_ref().map(|(start, bytes)| (*start, &**bytes));
        let stack = Stack { interrupted, ..Stack::new(registers.sp(), bytes) };
        let mut modules = process.modules_at(copy.time);
        let mut native = NativeUnwinder::new(&process.space, &mut self.native, &mut modules, memory);
        let mut managed: Vec<_> =
            self.runtimes.iter_mut().flatten().filter_map(|it| it.unwinder(copy, memory)).collect();
        let mut unwinders: Vec<&mut dyn Unwinder> = Vec::with_capacity(managed.len() + 1);
        for unwinder in &mut managed {
            unwinders.push(&mut **unwinder);
        }
        unwinders.push(&mut native);
        walk.resume = copy.resume;
        walk.run(Cursor { registers, entered: Entered::Interrupted }, &stack, &mut unwinders)
    }

    fn confirm(&mut self, process: &ProcessSnapshot) -> bool {
        let mut all_hold = true;
        for runtime in self.runtimes.iter_mut().flatten() {
            all_hold &= runtime.confirm(&process.memory);
        }
        all_hold
    }

    /// Walks from the registers of `copy`, over `bytes` in place of its own.
    pub fn walk(
        &mut self,
        process: &ProcessSnapshot,
        memory: &dyn Memory,
        copy: &StackSnapshot,
        bytes: &[u8],
        walk: &mut Walk,
    ) -> Result<(), Failure> {
        let mut result = Ok(());
        for _ in 0..MAX_WALKS {
            result = self.walk_once(process, memory, copy, bytes, walk);
            if self.confirm(process) {
                break;
            }
        }
        // What lies above a runtime's frames cannot be found without knowing them.
        if process.has_unreadable_runtime
            && let Some(generated) = walk.frames.iter().position(|frame| matches!(frame, RawFrame::Anonymous { .. }))
        {
            walk.frames.truncate(generated);
            return Err(Failure::UnknownJvm);
        }
        result
    }

    /// Has each runtime add the frames that lay elsewhere than on the stack.
    pub fn finish(
        &mut self,
        process: &ProcessSnapshot,
        memory: &dyn Memory,
        tid: Pid,
        stack: &StackSnapshot,
        walk: &mut Walk,
        outcome: &mut Outcome,
    ) {
        let thread = ThreadFiles { pid: process.key.pid, tid };
        let (live_memory, chain_source) = (process.memory, process.chain_source);
        for (walker, runtime) in self.runtimes.iter_mut().zip(&process.runtimes) {
            if let (Some(walker), Some(runtime)) = (walker, runtime.as_deref()) {
                walker.finish(&Walked { thread, stack, runtime, memory, live_memory, chain_source }, walk, outcome);
            }
        }
    }

    fn is_launcher(&mut self, process: &ProcessSnapshot, frame: &RawFrame) -> bool {
        let RawFrame::Native { module, .. } = *frame else { return false };
        *self.launchers.entry(module).or_insert_with(|| {
            let name = process.space.loaded().find(|(_, it)| it.id == module).map(|(_, it)| it.name());
            name.is_some_and(|name| self.runtimes.iter().flatten().any(|runtime| runtime.is_launcher(&name)))
        })
    }

    /// Leaves out the native frames that every thread of a runtime starts with. A program that embeds it keeps its own.
    pub fn finished_frames(&mut self, process: &ProcessSnapshot, walk: &Walk) -> Vec<RawFrame> {
        if let Some((own, launching)) = walk.runtime_root.and_then(|root| walk.frames.split_at_checked(root))
            && launching.iter().all(|frame| self.is_launcher(process, frame))
        {
            return own.to_vec();
        }
        walk.frames.clone()
    }
}
