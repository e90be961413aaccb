//! One walk from a sample's registers to the root, across runtimes, with backtracking where a frame's shape is unsure.

use ascribe_model::Id;

use crate::arch::{Registers, StackSwitch};
use crate::{ModuleId, Stack};

/// A guess is trusted once this many frames above it have been valid.
const FRAMES_TO_TRUST: usize = 4;
const MAX_RETRIES: usize = 24;
const MAX_STEPS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RawFrame {
    /// To be named later, from the file. `address` lies inside the instruction, at the file's own addresses.
    Native { module: ModuleId, address: u64 },
    /// Generated code that only a perf map can name.
    Anonymous { address: u64 },
    /// A frame that had to be named while the target's memory still held its name.
    Named(Id),
    /// Native frames that could not be followed, between frames that could.
    Gap,
}

/// Why a walk ended before the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Cut,
    NoRegisters,
    UnknownCode,
    NoUnwindInfo,
    BadFrame,
    UnknownJvm,
    Deoptimizing,
    FrozenFrames,
    AlternateStack,
    /// An interpreter was running, and no copy of its frames came with the sample.
    NoChain,
    /// A runtime had switched stacks, and nothing says what was on the one that it had left.
    OtherStack,
}

impl Failure {
    /// Logs which check a step has failed. The walk may still find another way.
    #[cold]
    pub fn because(self, check: &'static str) -> Self {
        tracing::trace!(failure = ?self, "a step failed: {check}");
        self
    }

    pub fn marker(self) -> &'static str {
        match self {
            Self::Cut => "[stack deeper than its copy]",
            Self::NoRegisters => "[no 64-bit user stack]",
            Self::UnknownCode => "[unknown code]",
            Self::NoUnwindInfo => "[no unwind information]",
            Self::BadFrame => "[invalid frame]",
            Self::UnknownJvm => "[unreadable JVM]",
            Self::Deoptimizing => "[deoptimizing]",
            Self::FrozenFrames => "[frozen frames]",
            Self::AlternateStack => "[alternate signal stack]",
            Self::NoChain => "[Python frames not copied]",
            Self::OtherStack => "[callers on another stack]",
        }
    }
}

/// How the thread came to be at a cursor's pc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entered {
    /// It was interrupted there, so the frame may be half built.
    Interrupted,
    /// The pc is where a function or stub returns to.
    FromNative,
    /// The pc is where a method of a managed runtime returns to, which that runtime can check exactly.
    FromManaged,
}

/// A frame that has not been looked at yet.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub registers: Registers,
    pub entered: Entered,
}

pub enum Step {
    /// The cursor now holds the caller.
    Caller,
    Root,
}

/// Knows the frames of one kind of code.
pub trait Unwinder {
    fn owns(&self, pc: u64) -> bool;

    /// Checks the frame at `cursor`, adds its frames to `walk`, and moves `cursor` to its caller.
    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure>;

    /// A better reason for a failed walk than that some frame was invalid.
    fn explain(&self, failure: Failure) -> Failure {
        failure
    }
}

struct Alternative {
    cursor: Cursor,
    frames: usize,
    steps: usize,
    guessed: bool,
}

/// A walk's result. It is reused from sample to sample for its buffers.
#[derive(Default)]
pub struct Walk {
    /// Leaf first.
    pub frames: Vec<RawFrame>,
    /// The stack pointer and pc of each frame that was stepped to.
    pub trail: Vec<(u64, u64)>,
    /// The addresses of the words, other than return addresses, that have told which code a frame was running.
    pub naming_slots: Vec<u64>,
    /// A frame without unwind information was passed by reading its code, or by its frame pointer.
    pub guessed: bool,
    /// Set at a runtime's outermost frame: the count of frames up to there. The walk is whole even if the native
    /// frames that started the runtime cannot be followed.
    pub runtime_root: Option<usize>,
    /// Where a runtime noted its last frame before it called native code. The walk goes on from there if it is lost in
    /// that code. The runtime clears it when the walk comes back by itself.
    pub resume: Option<Cursor>,
    /// The frame at which the last attempt failed, and the stack pointer that its step had got to.
    unfinished: Option<((u64, u64), u64)>,
    /// The walk began in a signal handler on an alternate stack.
    pub switch: Option<StackSwitch>,
    alternatives: Vec<Alternative>,
}

impl Walk {
    /// A large local is often why a walk fails, and then the last frame's end is known all the same.
    pub fn last_frame_end(&self) -> Option<u64> {
        self.unfinished.filter(|(frame, _)| Some(frame) == self.trail.last()).map(|(_, end)| end)
    }

    /// Offers another caller for the current frame, to be tried if the chosen one fails. The last offer goes first.
    pub fn or_else(&mut self, cursor: Cursor) {
        let (frames, steps, guessed) = (self.frames.len(), self.trail.len(), self.guessed);
        self.alternatives.push(Alternative { cursor, frames, steps, guessed });
    }

    /// Moves `cursor` to the first of `candidates`, and offers the others.
    pub fn choose(&mut self, cursor: &mut Cursor, candidates: &[Result<Cursor, Failure>]) -> Result<Step, Failure> {
        let Some(first) = candidates.iter().position(Result::is_ok) else {
            return Err(candidates.first().and_then(|candidate| candidate.err()).unwrap_or(Failure::BadFrame));
        };
        for &other in candidates[first + 1..].iter().rev().flatten() {
            self.or_else(other);
        }
        *cursor = candidates[first]?;
        Ok(Step::Caller)
    }

    fn follow(
        &mut self,
        mut cursor: Cursor,
        stack: &Stack<'_>,
        unwinders: &mut [&mut dyn Unwinder],
    ) -> Result<(), Failure> {
        while self.trail.len() < MAX_STEPS {
            let here = (cursor.registers.sp(), cursor.registers.pc());
            let Some(unwinder) = unwinders.iter_mut().find(|unwinder| unwinder.owns(here.1)) else {
                return Err(Failure::UnknownCode.because("the pc lies in no mapping of code"));
            };
            self.trail.push(here);
            let step = unwinder.step(&mut cursor, stack, self);
            self.unfinished = step.is_err().then(|| (here, cursor.registers.sp()));
            match step? {
                Step::Root => return Ok(()),
                Step::Caller if (cursor.registers.sp(), cursor.registers.pc()) == here => break,
                Step::Caller => {}
            }
        }
        Err(Failure::BadFrame.because("the walk goes round in a circle"))
    }

    /// Walks from `start`, with [`Self::resume`] as it stands. The first unwinder that owns a pc gets it.
    /// After a failure, the frames are those of the first attempt, unless another went clearly further.
    pub fn run(
        &mut self,
        start: Cursor,
        stack: &Stack<'_>,
        unwinders: &mut [&mut dyn Unwinder],
    ) -> Result<(), Failure> {
        self.frames.clear();
        self.trail.clear();
        self.naming_slots.clear();
        self.alternatives.clear();
        (self.guessed, self.runtime_root, self.switch) = (false, None, None);

        let mut cursor = start;
        let mut furthest = (Failure::BadFrame, Vec::new(), Vec::new());
        for _ in 0..MAX_RETRIES {
            let Err(failure) = self.follow(cursor, stack, unwinders) else { return Ok(()) };
            if let Some(frames) = self.runtime_root {
                self.frames.truncate(frames);
                return Ok(());
            }
            if let Some(resume) = self.resume.take().filter(|_| failure != Failure::Cut) {
                self.frames.push(RawFrame::Gap);
                self.alternatives.clear();
                cursor = resume;
                continue;
            }
            if furthest.2.is_empty() || self.trail.len() > furthest.2.len() + FRAMES_TO_TRUST {
                furthest = (failure, self.frames.clone(), self.trail.clone());
            }
            let untrusted = |other: &Alternative| self.trail.len() - other.steps <= FRAMES_TO_TRUST;
            let Some(other) = self.alternatives.pop().filter(untrusted) else { break };
            self.frames.truncate(other.frames);
            self.trail.truncate(other.steps);
            (cursor, self.guessed) = (other.cursor, other.guessed);
        }
        let (failure, frames, trail) = furthest;
        self.frames = frames;
        self.trail = trail;
        Err(unwinders.iter().fold(failure, |failure, unwinder| unwinder.explain(failure)))
    }
}
