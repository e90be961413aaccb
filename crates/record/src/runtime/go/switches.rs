//! The goroutine's callers, for a sample on its thread's system stack: in the runtime, in the vDSO, or in C.
//!
//! The sample has no copy of the goroutine's stack. But frame pointers lead there, and the kernel has followed them at
//! the interrupt. C code may use that register for something else, and then the goroutine's stack is read afterwards.

use std::hash::BuildHasher;

use ascribe_native::{Failure, GoTable, RawFrame, Stack, Walk};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::runtime::interface::{Outcome, Walked};

const DEEPEST_READ: usize = 4096;
const MOST_REMEMBERED: usize = 50_000;
/// A goroutine's stack stands still while it is in this.
const CALL_OF_C: &[u8] = b"runtime.cgocall";

/// The frame of a function that has left its stack.
#[derive(Clone, Copy)]
pub struct Switch {
    pub frame_pointer: u64,
    /// Otherwise the frame pointer is its caller's, whose pc is then unknown.
    pub has_frame: bool,
}

enum Seen {
    /// The hash of the callers, and the batch in which they were first seen.
    Alike(u64, u64),
    Ambiguous,
}

/// The call may have returned by the time of the read. So callers count only once an earlier batch has found the same
/// for that C function at that place, and none has found others.
#[derive(Default)]
pub struct LateReads {
    pub batch: u64,
    pub was_needed: bool,
    seen: FxHashMap<(u64, RawFrame), Seen>,
}

impl LateReads {
    fn accept(&mut self, call: (u64, RawFrame), returns: &[u64]) -> bool {
        if self.seen.len() >= MOST_REMEMBERED {
            self.seen.clear();
        }
        let hash = FxBuildHasher.hash_one(returns);
        let seen = self.seen.entry(call).or_insert(Seen::Alike(hash, self.batch));
        match *seen {
            Seen::Alike(known, since) if known == hash => since != self.batch,
            _ => {
                *seen = Seen::Ambiguous;
                false
            }
        }
    }
}

/// The function that the goroutine has called, whichever of its instructions the sample is at.
fn called_function(table: &GoTable, walk: &Walk) -> Option<RawFrame> {
    Some(match *walk.frames.iter().nth_back(1)? {
        RawFrame::Native { module, address } if module == table.module().id => {
            RawFrame::Native { module, address: table.module().function_at(address).map_or(address, |it| it.start) }
        }
        RawFrame::Native { module, .. } => RawFrame::Native { module, address: 0 },
        other => other,
    })
}

impl Switch {
    /// The kernel's walk from this frame on, if it has come through here.
    fn kernels_returns<'a>(&self, walked: &Walked<'a>, trail: &[(u64, u64)]) -> Option<&'a [u64]> {
        let registers = walked.stack.registers?;
        let stack = Stack::new(registers.sp(), &walked.stack.bytes);
        let (mut frame_pointer, mut returns) = (registers.bp()?, walked.stack.frame_pointer_walk.get(1..)?);
        while frame_pointer != self.frame_pointer {
            // On aarch64 the youngest frame's record lies below the copy. The next one lies below its caller's frame.
            if frame_pointer == stack.start.wrapping_sub(8) {
                let caller = trail.iter().map(|&(sp, _)| sp).find(|&sp| sp > stack.start)?;
                frame_pointer = if caller == trail.last()?.0 { self.frame_pointer } else { caller.wrapping_sub(8) };
                returns = returns.get(1..)?;
                continue;
            }
            frame_pointer = stack.word(frame_pointer).ok()?;
            returns = returns.get(1..)?;
        }
        Some(returns)
    }

    fn read_returns(&self, walked: &Walked) -> Option<Vec<u64>> {
        let (mut frame_pointer, mut returns) = (self.frame_pointer, Vec::new());
        while frame_pointer != 0 && returns.len() < DEEPEST_READ {
            returns.push(walked.memory.u64(frame_pointer.checked_add(8)?)?);
            frame_pointer = walked.memory.u64(frame_pointer)?;
        }
        Some(returns)
    }

    pub fn add_callers(
        &self,
        table: &GoTable,
        bias: u64,
        walked: &Walked,
        late_reads: &mut LateReads,
        walk: &mut Walk,
        outcome: &mut Outcome,
    ) {
        let call_before = |pc: u64| pc.wrapping_sub(bias).wrapping_sub(1);
        let function_before = |&pc: &u64| table.function_at(call_before(pc));
        let is_whole = |returns: &[u64]| returns.iter().map_while(function_before).any(|function| function.is_first());
        let mut read_late = || {
            let returns = self.read_returns(walked).filter(|returns| is_whole(returns))?;
            // A blocked thread's stack is read while it stands still, and has no walk of the kernel's.
            if walked.stack.cpu.is_none() {
                return Some(returns);
            }
            late_reads.was_needed = true;
            let is_in_c = returns.iter().take(2).filter_map(function_before).any(|it| it.name() == CALL_OF_C);
            let is_accepted =
                is_in_c && late_reads.accept((self.frame_pointer, called_function(table, walk)?), &returns);
            outcome.is_live_read = is_accepted;
            is_accepted.then_some(returns)
        };
        let sampled = self.kernels_returns(walked, &walk.trail).unwrap_or_default();
        let late = if is_whole(sampled) { None } else { read_late() };
        if !self.has_frame {
            walk.frames.push(RawFrame::Gap);
        }
        outcome.failure = Some(Failure::OtherStack);
        for pc in late.as_deref().unwrap_or(sampled) {
            let Some(function) = function_before(pc) else { return };
            walk.frames.push(RawFrame::Native { module: table.module().id, address: call_before(*pc) });
            if function.is_first() {
                outcome.failure = None;
                return;
            }
        }
    }
}
