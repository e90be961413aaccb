//! Follows one process's interpreter, from when its file is mapped.

use std::ops::Range;
use std::sync::Arc;

use ascribe_linux::proc::{self, Blocked};
use ascribe_linux::{Pid, clock};
use ascribe_model::state;
use ascribe_native::arch::THREAD_ID_OFFSETS;
use ascribe_native::{Memory, Region};
use ascribe_wire::chain::Spec;
use rustc_hash::FxHashMap;

use super::frames::PythonFrames;
use super::interpreter::{Interpreter, is_interpreter, is_named_like_python};
use super::late_reads::read_chain;
use crate::notes::Notes;
use crate::runtime::interface::{
    BlockedThread, ChainSource, Clue, FrameWalker, Runtime, RuntimeProperties, RuntimeSnapshot, Target,
};
use crate::time::RateLimiter;

#[derive(Default)]
struct Python {
    /// The mappings that may be the interpreter's, and have been looked at.
    examined: Vec<u64>,
    /// A program that the interpreter is linked into.
    host: Option<u64>,
    state: Option<PythonSnapshot>,
    has_given_up: bool,
    /// The dictionary that has the threads' names.
    running_threads: Option<u64>,
    listing: RateLimiter,
}

#[derive(Clone)]
struct PythonSnapshot {
    interpreter: Arc<Interpreter>,
    /// None until it has started.
    spec: Option<Spec>,
    /// From a thread's descriptor to its thread pointer.
    pointer_distance: u64,
    descriptors: Arc<FxHashMap<Pid, u64>>,
    locks: Vec<Range<u64>>,
}

fn may_be_interpreter(region: &Region) -> bool {
    region.path.rsplit('/').next().is_some_and(is_named_like_python)
}

pub fn detect(clue: Clue) -> Option<Box<dyn Runtime>> {
    match clue {
        Clue::Mapped(region) if may_be_interpreter(region) => Some(Box::new(Python::default())),
        Clue::Running { module, start, is_program: true, .. } if is_interpreter(module) => {
            Some(Box::new(Python { host: Some(start), ..Python::default() }))
        }
        _ => None,
    }
}

impl Python {
    /// A program named python may only start the library.
    fn open(&mut self, target: &Target, notes: &mut Notes) {
        let mut modules = target.modules.finder(target.pid, clock::monotonic());
        for start in target.space.regions().filter(|it| may_be_interpreter(it)).map(|it| it.start).chain(self.host) {
            if self.examined.contains(&start) {
                continue;
            }
            self.examined.push(start);
            let Some((module, bias)) = target.space.module_at(start, &mut modules).filter(|it| is_interpreter(&it.0))
            else {
                continue;
            };
            let program = target.space.first_module(&mut modules).map(|(program, bias)| (&**program, *bias));
            match Interpreter::open(module, *bias, program) {
                Ok(interpreter) => {
                    let interpreter = Arc::new(interpreter);
                    self.state = Some(PythonSnapshot {
                        interpreter,
                        spec: None,
                        pointer_distance: 0,
                        descriptors: Arc::default(),
                        locks: Vec::new(),
                    });
                }
                Err(reason) => {
                    notes.warn("unknown-python", &format!("only native frames are shown, because {reason}"));
                    self.has_given_up = true;
                }
            }
            return;
        }
    }
}

impl Runtime for Python {
    fn properties(&self) -> RuntimeProperties {
        RuntimeProperties::default()
    }

    fn update(&mut self, target: &mut Target, _: bool, notes: &mut Notes) {
        if self.state.is_none() && !self.has_given_up {
            self.open(target, notes);
        }
        let Some(PythonSnapshot { interpreter, spec, pointer_distance, .. }) = &mut self.state else { return };
        if spec.is_none() {
            if let Some((found, distance)) = interpreter.find_paths(&target.memory) {
                (*spec, *pointer_distance) = (Some(found), distance);
            }
            let error = target.memory.0.read(interpreter.runtime, &mut [0]).err();
            if error.is_some_and(|error| matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS))) {
                let message = "there are no Python frames, because the interpreter's memory may not be read; run as its user with CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0";
                notes.warn("unknown-python", message);
                self.state = None;
                self.has_given_up = true;
            }
        }
        if target.chain_source == ChainSource::LateRead {
            self.list_threads(target);
        }
    }

    fn snapshot(&self) -> Option<Arc<dyn RuntimeSnapshot>> {
        Some(Arc::new(self.state.clone()?))
    }

    fn forked(&self) -> Option<Box<dyn Runtime>> {
        let state = self.state.clone().map(|state| PythonSnapshot { descriptors: Arc::default(), ..state });
        Some(Box::new(Self { host: self.host, state, has_given_up: self.has_given_up, ..Self::default() }))
    }

    fn list_threads(&mut self, target: &mut Target) {
        let Some(state) = &mut self.state else { return };
        let Some(threads) = self.listing.run(|| state.interpreter.threads(&target.memory)) else { return };
        let mut pointers = FxHashMap::default();
        let known: FxHashMap<u64, Pid> = state.descriptors.iter().map(|(&tid, &pointer)| (pointer, tid)).collect();
        for pointer in threads.iter().map(|thread| thread.descriptor) {
            let ids =
                THREAD_ID_OFFSETS.iter().filter_map(|offset| target.memory.unsigned(pointer.wrapping_add(*offset), 4));
            let mut ids = ids.map(|id| target.thread_ids.outer(id as Pid));
            if let Some(tid) = ids.find(|&tid| known.get(&pointer) == Some(&tid) || proc::has_thread(target.pid, tid)) {
                pointers.insert(tid, pointer);
            }
        }
        state.descriptors = Arc::new(pointers);
        state.locks = state.interpreter.locks(&target.memory);
    }

    fn thread_name(&mut self, target: &mut Target, tid: Pid) -> Option<String> {
        if !self.state.as_ref()?.descriptors.contains_key(&tid) {
            self.list_threads(target);
        }
        let PythonSnapshot { interpreter, descriptors, .. } = self.state.as_ref()?;
        let &pointer = descriptors.get(&tid)?;
        if self.running_threads.is_none() {
            self.running_threads = interpreter.running_threads(&target.memory);
        }
        match self.running_threads {
            Some(threads) => interpreter.thread_name(&target.memory, threads, pointer),
            None => (tid == target.pid).then(|| "MainThread".into()),
        }
    }
}

impl RuntimeSnapshot for PythonSnapshot {
    fn frame_walker(&self) -> Box<dyn FrameWalker> {
        Box::new(PythonFrames::new(self.interpreter.clone()))
    }

    fn blocked_thread(&self, memory: &dyn Memory, tid: Pid, blocked: &Blocked) -> Option<BlockedThread> {
        let chain = read_chain(&self.spec?, self.thread_pointer(tid)?, memory);
        let is_on_gil = blocked.system_call == Some(libc::SYS_futex)
            && self.locks.iter().any(|lock| lock.contains(&blocked.first_argument));
        Some(BlockedThread {
            state: is_on_gil.then_some(state::GIL),
            chain: chain.unwrap_or_default(),
            ..BlockedThread::default()
        })
    }

    fn chain(&self) -> Option<Spec> {
        self.spec
    }

    fn thread_pointer(&self, tid: Pid) -> Option<u64> {
        Some(self.descriptors.get(&tid)?.wrapping_add(self.pointer_distance))
    }
}
