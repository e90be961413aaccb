//! From a copy of registers and stack to frames.

use std::hash::{Hash, Hasher};
use std::time::SystemTime;

use ascribe_jvm::Chunk;
use ascribe_linux::files::View;
use ascribe_linux::perf::FRAGMENT_BYTES;
use ascribe_linux::{Pid, proc};
use ascribe_model::Diagnostic;
use ascribe_native::x86_64::Registers;
use ascribe_native::{Cursor, Entered, Failure, NativeUnwinder, RawFrame, Stack, Walk};

use super::live_read::Overlap;
use super::modules::Modules;
use super::outbox::{JitMap, Report};
use super::process::Process;
use super::runtime::Runtime;
use crate::{Options, Target};

/// A walk is repeated when it turns out to have used what was out of date.
const MAX_WALKS: usize = 4;

#[derive(Default)]
pub(crate) struct Copy {
    pub time: u64,
    pub registers: Option<Registers>,
    /// From the stack pointer upwards.
    pub stack: Vec<u8>,
    /// It was made up to the stack's known end, not to a fixed size.
    pub is_exact: bool,
    pub frozen: Vec<Chunk>,
    /// The last Java frame, for a thread that is blocked in native code.
    pub resume: Option<Cursor>,
    pub cpu: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Trace {
    pub pid: Pid,
    /// Leaf first.
    pub frames: Vec<RawFrame>,
    /// Leaf first.
    pub kernel: Vec<u64>,
    pub failure: Option<Failure>,
    /// Its older frames were read after the sample was taken.
    pub is_live_read: bool,
    /// The innermost scope of the tagging API.
    pub tag: Option<u64>,
}

impl Hash for Trace {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.frames.hash(state);
    }
}

/// What a walk has shown of where the stack ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Unknown,
    /// The thread's first frame has this stack pointer.
    Root(u64),
    /// The copy that starts at `sp` was too short.
    Beyond {
        sp: u64,
        was_exact: bool,
    },
}

pub(super) struct Tracer {
    pub modules: Modules,
    /// Some process has used the tagging API.
    pub seeks_tags: bool,
    walk: Walk,
    last_copy: Copy,
    audits_live_reads: bool,
    launched_at: Option<SystemTime>,
}

impl Tracer {
    pub fn new(options: &Options) -> Self {
        // File times come from a coarser clock.
        let just_before = SystemTime::now() - std::time::Duration::from_secs(1);
        let launched_at = matches!(options.target, Target::Launch(_)).then_some(just_before);
        Self {
            modules: Modules::default(),
            seeks_tags: false,
            walk: Walk::default(),
            last_copy: Copy::default(),
            audits_live_reads: options.audit_live_reads,
            launched_at,
        }
    }

    pub fn collect_definitions(&self, process: &mut Process, out: &mut Report) {
        if let Some((jvm, _)) = process.jvm() {
            out.batch.symbols.append(&mut jvm.definitions.symbols);
            out.batch.frames.append(&mut jvm.definitions.frames);
        }
    }

    /// The stack pointers and pcs of the last walk.
    pub fn trail(&self) -> &[(u64, u64)] {
        &self.walk.trail
    }

    /// What was traced last, with its walk.
    pub fn last_sample(&mut self) -> (&Copy, &Walk, &mut Modules) {
        (&self.last_copy, &self.walk, &mut self.modules)
    }

    pub fn naming_slots(&self) -> &[u64] {
        &self.walk.naming_slots
    }

    fn first_anonymous(&self) -> Option<usize> {
        self.walk.frames.iter().position(|frame| matches!(frame, RawFrame::Anonymous { .. }))
    }

    /// Also says whether all the compiled Java code that it used was still there.
    fn walk_once(
        &mut self,
        process: &mut Process,
        copy: &Copy,
        start: Cursor,
        stack: &[u8],
    ) -> (Result<(), Failure>, bool) {
        let stack = Stack { start: start.registers.sp(), bytes: stack };
        let Process { space, runtime, memory, pid, .. } = process;
        let mut native = NativeUnwinder { space, modules: &mut self.modules.of(*pid), memory };
        self.walk.resume = copy.resume;
        let Runtime::Hotspot(jvm) = runtime else { return (self.walk.run(start, &stack, &mut [&mut native]), true) };
        let mut java = jvm.unwinder(memory, copy.time, &copy.frozen);
        let result =
            self.walk.run(start, &stack, &mut [&mut java, &mut native]).map_err(|failure| java.explain(failure));
        (result, jvm.confirm(memory))
    }

    fn walk(
        &mut self,
        process: &mut Process,
        copy: &Copy,
        start: Cursor,
        stack: &[u8],
        out: &mut Report,
    ) -> Result<(), Failure> {
        let mut result = Ok(());
        for _ in 0..MAX_WALKS {
            let is_confirmed;
            (result, is_confirmed) = self.walk_once(process, copy, start, stack);
            if !is_confirmed || result == Err(Failure::UnknownCode) && process.read_mappings().is_some() {
                continue;
            }
            let Some(generated) = self.first_anonymous().filter(|_| matches!(process.runtime, Runtime::Unread { .. }))
            else {
                break;
            };
            let mut notes = Vec::new();
            let is_open = process.open_jvm(&mut self.modules, &mut notes, true);
            notes.into_iter().for_each(|note| out.note(note));
            if !is_open {
                // What lies above a JVM's frames cannot be found without knowing them.
                self.walk.frames.truncate(generated);
                return Err(Failure::UnknownJvm);
            }
        }
        result
    }

    /// Completes a cut walk from the stack as it is now, if that is surely the same stack.
    fn complete(&mut self, process: &mut Process, copy: &Copy, start: Cursor, stack: &[u8], out: &mut Report) -> bool {
        let Some(overlap) =
            Overlap::of(&self.walk, &Stack { start: start.registers.sp(), bytes: stack }, &process.memory)
        else {
            return false;
        };
        let cut = self.walk.frames.clone();
        let is_whole = overlap
            .extensions(stack, process.memory)
            .map(|it| self.walk(process, copy, start, &it, out))
            .find(|it| *it != Err(Failure::Cut));
        let is_accepted = is_whole == Some(Ok(())) && process.live_reads.accept(&overlap, &cut, &self.walk.frames);
        if !is_accepted {
            self.walk.frames = cut;
        }
        is_accepted
    }

    /// Leaves out the native frames that every Java thread starts with. A program that embeds the JVM keeps its own.
    fn finished_frames(&self) -> Vec<RawFrame> {
        let frames = &self.walk.frames;
        let launches_java =
            |frame: &RawFrame| matches!(frame, RawFrame::Native { module, .. } if self.modules.launches_java(*module));
        let java = self
            .walk
            .runtime_root
            .filter(|&java| frames.get(java..).is_some_and(|native| native.iter().all(launches_java)));
        frames[..java.unwrap_or(frames.len())].to_vec()
    }

    /// Compares what a live read makes of a fragment of `copy` with the `whole` stack.
    fn audit(&mut self, process: &mut Process, copy: &Copy, start: Cursor, whole: &[RawFrame], out: &mut Report) {
        let Some(fragment) = copy.stack.get(..FRAGMENT_BYTES) else { return };
        if self.walk(process, copy, start, fragment, out) == Err(Failure::Cut) {
            let (code, message) = match self.complete(process, copy, start, fragment, out) {
                false => ("audit-refused", "cut stacks that a live read would not have completed"),
                true if self.finished_frames() == whole => {
                    ("audit-right", "cut stacks that a live read would have completed rightly")
                }
                true => ("audit-wrong", "cut stacks that a live read would have given a wrong method or line"),
            };
            out.note(Diagnostic::info(code, message));
        }
    }

    fn announce_jit(&self, process: &mut Process, out: &mut Report) {
        let pid = process.pid;
        let inner = proc::inner_id(pid, pid).unwrap_or(pid);
        let (view, path) = (View::of(pid).unwrap_or_else(View::ours), format!("/tmp/perf-{inner}.map").into());
        out.jit_maps.push(JitMap { pid, view, path, not_before: self.launched_at });
        process.has_jit_map = true;
    }

    pub fn trace(&mut self, process: &mut Process, copy: Copy, kernel: Vec<u64>, out: &mut Report) -> (Trace, Extent) {
        let mut trace = Trace { pid: process.pid, kernel, ..Trace::default() };
        let Some(registers) = copy.registers else {
            (trace.failure, self.last_copy) = (Some(Failure::NoRegisters), copy);
            return (trace, Extent::Unknown);
        };
        let start = Cursor { registers, entered: Entered::Interrupted };
        trace.failure = self.walk(process, &copy, start, &copy.stack, out).err();
        let extent = match (trace.failure, self.walk.trail.last()) {
            (Some(Failure::Cut), _) => Extent::Beyond { sp: registers.sp(), was_exact: copy.is_exact },
            (None, Some(&(sp, _))) => Extent::Root(sp),
            _ => Extent::Unknown,
        };
        if self.seeks_tags {
            let end = if let Extent::Root(sp) = extent { sp } else { u64::MAX };
            let stack = Stack { start: registers.sp(), bytes: &copy.stack };
            trace.tag = process.tagged_code.youngest(&stack, end, &self.walk.trail);
        }
        if trace.failure == Some(Failure::Cut)
            && !copy.is_exact
            && self.complete(process, &copy, start, &copy.stack, out)
        {
            (trace.failure, trace.is_live_read) = (None, true);
            out.note(Diagnostic::info(
                "live-read",
                "stacks were deeper than their copy, and were completed from the running thread",
            ));
        }
        if self.walk.guessed {
            out.note(Diagnostic::info("no-unwind-table", "stacks passed through code without unwind information"));
            if !process.has_jit_map && self.first_anonymous().is_some() {
                self.announce_jit(process, out);
            }
        }
        trace.frames = self.finished_frames();
        if self.audits_live_reads && copy.is_exact && trace.failure.is_none() {
            self.audit(process, &copy, start, &trace.frames, out);
        }
        self.last_copy = copy;
        (trace, extent)
    }
}
