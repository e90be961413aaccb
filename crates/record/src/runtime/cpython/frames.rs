//! Python frames, for one unwinding worker.

use std::sync::Arc;

use ascribe_model::Batch;
use ascribe_native::{Failure, Memory, RawFrame, Walk};
use ascribe_wire::chain::{Chain, End};
use rustc_hash::FxHashSet;

use super::code::{CodeCache, Named};
use super::interpreter::{Interpreter, is_named_like_python};
use super::late_reads::LateReads;
use super::merge::{self, Call};
use crate::runtime::interface::{ChainSource, FrameWalker, Outcome, Unloading, Walked};

/// How the libraries start whose frames lie between a thread's start and the interpreter.
const LAUNCHERS: [&str; 6] = ["libc.", "libc-", "libpthread", "ld-musl", "ld-linux", "libascribe-agent-"];
/// From this owner on, a frame runs no code, and only marks where native code has called the interpreter.
const OWNED_BY_NATIVE_CODE: u8 = 3;

pub struct PythonFrames {
    interpreter: Arc<Interpreter>,
    code: CodeCache,
    late_reads: LateReads,
}

/// A chain's frames, youngest first, up to where it has failed.
struct Frames {
    all: Vec<RawFrame>,
    calls: Vec<Call>,
    failure: Option<Failure>,
}

fn name_frames(interpreter: &Interpreter, code: &mut CodeCache, memory: &dyn Memory, chain: &Chain) -> Frames {
    let layout = &interpreter.layout;
    let failure = match chain.end {
        End::Root => None,
        End::TooLong => Some(Failure::Cut),
        End::Unreadable => Some(Failure::BadFrame),
    };
    let mut frames = Frames { all: Vec::new(), calls: Vec::new(), failure };
    let mut first = 0;
    code.learn(interpreter, memory, chain);
    let mut seen = FxHashSet::default();
    for link in chain.links() {
        if chain.end == End::Unreadable && !seen.insert(link.frame) {
            break;
        }
        let mark = (link.words[2] >> (layout.entry_mark % 8 * 8)) as u8;
        let entry = (layout.minor >= 12 && mark >= OWNED_BY_NATIVE_CODE).then_some(link.frame);
        if entry.is_none() {
            if link.identity == 0 {
                frames.failure = Some(Failure::BadFrame.because("a Python frame has no code"));
                break;
            }
            match code.name(interpreter, memory, &link) {
                Named::Frame(id) => frames.all.push(RawFrame::Named(id)),
                Named::Unknown => frames.all.push(RawFrame::Gap),
                Named::Internal => {}
            }
        }
        if entry.is_some() || layout.minor <= 10 || layout.minor == 11 && mark != 0 {
            frames.calls.push(Call { frames: first..frames.all.len(), entry });
            first = frames.all.len();
        }
    }
    if first < frames.all.len() {
        frames.calls.push(Call { frames: first..frames.all.len(), entry: None });
    }
    frames
}

impl PythonFrames {
    pub fn new(interpreter: Arc<Interpreter>) -> Self {
        Self { interpreter, code: CodeCache::default(), late_reads: LateReads::default() }
    }

    fn add_copied(&mut self, walked: &Walked, chain: &Chain, walk: &mut Walk, outcome: &mut Outcome) {
        let interpreter = &*self.interpreter;
        let frames = name_frames(interpreter, &mut self.code, walked.memory, chain);
        // Of an allocation's path the agent keeps only the youngest call of each function, the loop's too.
        let youngest = merge::evaluations(interpreter, &walk.frames).next();
        if let Some(youngest) = youngest.filter(|_| walk.trail.is_empty()) {
            walk.frames.truncate(youngest + 1);
            outcome.failure = None;
        }
        let is_whole = outcome.failure.is_none();
        if frames.calls.is_empty() {
            walk.frames = merge::below_python(interpreter, &walk.frames);
        } else {
            // A chain that has failed can only be matched from its youngest frame.
            merge::merge(interpreter, walk, &frames.all, &frames.calls, is_whole && frames.failure.is_none());
        }
        if frames.failure.is_some() {
            walk.frames.truncate(walk.runtime_root.take().unwrap_or(usize::MAX));
        }
        outcome.failure = frames.failure;
    }

    fn add_late(&mut self, walked: &Walked, walk: &mut Walk, outcome: &mut Outcome) -> Option<()> {
        let (spec, thread_pointer) = (walked.runtime.chain()?, walked.runtime.thread_pointer(walked.thread.tid)?);
        let read = self.late_reads.of(walked.thread, &spec, thread_pointer, &walked.live_memory)?;
        let frames = name_frames(&self.interpreter, &mut self.code, &walked.live_memory, &Chain::parse(&read.chain)?);
        if frames.failure.is_some() || frames.all.is_empty() {
            return None;
        }
        walk.frames =
            if read.has_stood_still { merge::below_python(&self.interpreter, &walk.frames) } else { Vec::new() };
        walk.frames.extend(frames.all);
        walk.runtime_root = None;
        *outcome = Outcome { failure: None, is_live_read: true, is_replaced: !read.has_stood_still };
        Some(())
    }
}

impl FrameWalker for PythonFrames {
    fn begin_batch(&mut self, _: Unloading, now: u64) {
        self.late_reads.begin_batch(now);
    }

    fn finish(&mut self, walked: &Walked, walk: &mut Walk, outcome: &mut Outcome) {
        if let Some(chain) = Chain::parse(&walked.stack.chain) {
            return self.add_copied(walked, &chain, walk, outcome);
        }
        if merge::evaluations(&self.interpreter, &walk.frames).next().is_none() {
            return;
        }
        let may_read_late = walked.chain_source == ChainSource::LateRead && walked.stack.cpu.is_some();
        if !may_read_late || self.add_late(walked, walk, outcome).is_none() {
            walk.frames = merge::below_python(&self.interpreter, &walk.frames);
            walk.runtime_root = None;
            outcome.failure = Some(Failure::NoChain);
        }
    }

    fn is_launcher(&self, file_name: &str) -> bool {
        is_named_like_python(file_name) || LAUNCHERS.iter().any(|start| file_name.starts_with(start))
    }

    fn take_definitions(&mut self) -> Batch {
        std::mem::take(&mut self.code.definitions)
    }
}
