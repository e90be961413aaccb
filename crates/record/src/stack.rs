//! What is copied from a thread at one instant.

use ascribe_attach::FrozenChunk;
use ascribe_native::Cursor;
use ascribe_native::arch::Registers;

#[derive(Default)]
pub struct StackSnapshot {
    pub time: u64,
    pub registers: Option<Registers>,
    /// From the stack pointer upwards.
    pub bytes: Vec<u8>,
    /// The kernel's frames, leaf first.
    pub kernel: Vec<u64>,
    /// Under a signal handler on an alternate stack: the start and the bytes of the stack that it interrupted.
    pub interrupted: Option<(u64, Vec<u8>)>,
    /// It was made up to the stack's known end, not to a fixed size.
    pub is_exact: bool,
    /// The frames that a virtual thread had left in the heap.
    pub frozen: Vec<FrozenChunk>,
    /// A copy of an interpreter's [chain](ascribe_wire::chain) of frames, or nothing.
    pub chain: Vec<u8>,
    /// The pc, and the return addresses that the kernel has found by following frame pointers.
    pub frame_pointer_walk: Vec<u64>,
    /// A runtime's last frame, for a thread that is blocked in native code.
    pub resume: Option<Cursor>,
    /// None unless a perf event has interrupted the thread.
    pub cpu: Option<u32>,
    pub scope: Scope,
}

/// What is known of the tagging API's scope before the walk.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// Some process has used the API, so the stack may hold records of scopes.
    pub may_be_on_stack: bool,
    /// The tag that the thread last said it works under.
    pub announced: Option<u64>,
}

impl StackSnapshot {
    /// For a copy that reaches the stack's end.
    pub fn whole(time: u64, registers: Registers, bytes: Vec<u8>) -> Self {
        Self { time, registers: Some(registers), bytes, is_exact: true, ..Self::default() }
    }
}
