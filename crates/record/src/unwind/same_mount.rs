//! Gives a virtual thread's sample in the kernel the frozen frames that the agent has just copied.
//!
//! Only the agent's signal copies them, and it strikes in user mode alone. They stay as they are until the thread yields
//! or its oldest thawed frame returns. The evidence against both is that not a byte of that frame has changed, nor of
//! the record above it, which names the continuation.

use ascribe_native::{Stack, Walk};
use ascribe_wire::FrozenChunk;

use crate::stack::StackSnapshot;
use crate::time::MILLISECOND;

const LONGEST_GAP: u64 = 10 * MILLISECOND;
/// HotSpot's `ContinuationEntry`, or the start of it after a few arguments.
const ENTRY_BYTES: u64 = 64;

/// The last sample of a carrier that had frozen frames.
pub struct LastMount {
    time: u64,
    sp: u64,
    bytes: Vec<u8>,
    frozen: Vec<FrozenChunk>,
}

impl LastMount {
    pub fn of(copy: &StackSnapshot, sp: u64) -> Self {
        Self { time: copy.time, sp, bytes: copy.bytes.clone(), frozen: copy.frozen.clone() }
    }

    /// `walk` has stopped at the return barrier of `stack`, which was copied at `time`.
    pub fn frozen_frames(&self, time: u64, stack: &Stack<'_>, walk: &Walk) -> Option<&[FrozenChunk]> {
        let &[(oldest_thawed, _), (barrier, _)] = walk.trail.last_chunk()?;
        let evidence = oldest_thawed..barrier + ENTRY_BYTES;
        let then = Stack::new(self.sp, &self.bytes).bytes_at(evidence.clone())?;
        let is_same = time.abs_diff(self.time) <= LONGEST_GAP && stack.bytes_at(evidence)? == then;
        is_same.then_some(&self.frozen)
    }
}
