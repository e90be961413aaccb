//! Copies the calling thread's stack for a device command.
//!
//! From one launch to the next little of a stack changes. So each thread keeps a mirror of what the recorder has, and
//! sends only the blocks that differ from it. Reading directly, this takes no system call.

use std::cell::RefCell;
use std::ops::Range;
use std::{mem, ptr};

use ascribe_wire::Encoder;
use ascribe_wire::device::{BLOCK_BYTES, Block, Bytes, Call, Message, REFRESH_EVERY, StackDelta};

use super::sender;
use crate::arch::{self, Registers};
use crate::chain::{ChainCopy, Reader};
use crate::hotspot::frozen::Frozen;
use crate::{capture, memory, session};

const BLOCK: usize = BLOCK_BYTES as usize;
type Words = [u64; BLOCK / 8];

#[derive(Default)]
struct Mirror {
    thread: u64,
    /// The thread's own stack, which can be read without a fault.
    bounds: Option<Range<usize>>,
    top: usize,
    /// From the top downwards.
    blocks: Vec<Words>,
    fresh_until: u64,
    /// Kept for its capacity.
    changed: Vec<Block>,
}

thread_local! {
    static MIRROR: RefCell<Mirror> = RefCell::default();
}

/// Where the program has entered the agent.
#[derive(Clone, Copy)]
pub struct Caller<'a>(&'a Registers);

impl Caller<'_> {
    /// The frames of `work` lie below the stack that is sent. They differ from call to call, and would be most of it.
    pub fn with<T>(work: impl FnOnce(Caller) -> T) -> T {
        #[inline(never)]
        fn below<T>(registers: &Registers, work: impl FnOnce(Caller) -> T) -> T {
            work(Caller(registers))
        }
        arch::with_own_registers(|registers| below(registers, work))
    }

    /// Returns whether the recorder has got it.
    pub fn send(self, call: Call) -> bool {
        let mut message = Message::Call { call };
        let with_stack = |mirror: &RefCell<Mirror>| mirror.try_borrow_mut().ok()?.send(&mut message, self.0);
        MIRROR.try_with(with_stack).ok().flatten().unwrap_or_else(|| {
            // The thread is ending.
            if let Message::Call { call } = &mut message {
                call.thread = memory::thread_id() as u64;
            }
            sender::send(&message)
        })
    }
}

fn own_stack() -> Range<usize> {
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        let mut attributes = mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as usize..start as usize + size
}

fn frozen_frames() -> Bytes {
    let Some(frozen) = Frozen::if_mounted() else { return Bytes::default() };
    let mut bytes = vec![0; 8 + frozen.size()];
    frozen.write(&mut Encoder::new(&mut bytes));
    Bytes(bytes)
}

fn chain() -> Bytes {
    let copy = session::with(|session| ChainCopy::of_this_thread(&session.control().chain()?, Reader::Devices));
    Bytes(copy.flatten().map_or_else(Vec::new, |copy| copy.bytes().to_vec()))
}

impl Mirror {
    fn send(&mut self, message: &mut Message, registers: &Registers) -> Option<bool> {
        let Message::Call { call } = message else { return None };
        call.stack = Some(self.update(call.begin, registers));
        call.thread = self.thread;
        let is_sent = sender::send(message);
        if !is_sent {
            self.fresh_until = 0;
        }
        if let Message::Call { call: Call { stack: Some(stack), .. } } = message {
            self.changed = mem::take(&mut stack.blocks);
        }
        Some(is_sent)
    }

    fn update(&mut self, time: u64, registers: &Registers) -> StackDelta {
        let pointer = arch::stack_pointer(registers);
        let (bottom, top) = (pointer / BLOCK * BLOCK, (pointer + capture::stack_size(pointer)).next_multiple_of(BLOCK));
        let is_fresh = top != self.top || time >= self.fresh_until;
        if is_fresh {
            self.thread = memory::thread_id() as u64;
            self.top = top;
            self.fresh_until = time + REFRESH_EVERY;
            self.blocks.clear();
        }
        let bounds = self.bounds.get_or_insert_with(own_stack);
        let blocks = if bounds.start <= bottom && top <= bounds.end {
            // SAFETY: the range is the part of this thread's stack that is in use.
            unsafe { self.changes(bottom as *const Words, (top - bottom) / BLOCK) }
        } else {
            // A coroutine's stack, whose end is unknown.
            let mut copy = vec![0; top - bottom];
            memory::copy(bottom, &mut copy);
            // SAFETY: the range is the copy.
            unsafe { self.changes(copy.as_ptr().cast(), copy.len() / BLOCK) }
        };
        StackDelta { is_fresh, top: top as u64, registers: *registers, blocks, frozen: frozen_frames(), chain: chain() }
    }

    /// # Safety
    /// `count` blocks from `bottom` on must be readable.
    unsafe fn changes(&mut self, bottom: *const Words, count: usize) -> Vec<Block> {
        self.blocks.resize(self.blocks.len().max(count), Words::default());
        let mut changed = mem::take(&mut self.changed);
        changed.clear();
        for (index, known) in self.blocks[..count].iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            if unsafe { arch::update_block(known, bottom.add(count - 1 - index)) } {
                changed.push(Block { index: index as u64, words: *known });
            }
        }
        changed
    }
}
