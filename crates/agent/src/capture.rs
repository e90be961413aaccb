//! Copies the calling thread's stack into a record. All of it is async-signal-safe.

use ascribe_wire::{Encoder, Head, MAX_STACK, NoteCode, now};

use crate::arch::{self, Registers};
use crate::chain::{ChainCopy, Reader};
use crate::hotspot::frozen::Frozen;
use crate::memory;
use crate::session::Session;

/// A stack pointer further than this from its thread's stack end is on some other stack, such as a coroutine's.
const LARGEST_STACK: usize = 1 << 30;
const FOREIGN_STACK_COPY: usize = 64 << 10;

#[cfg(target_env = "gnu")]
fn first_stack_end() -> usize {
    unsafe extern "C" {
        /// The loader sets it before any code runs.
        safe static __libc_stack_end: usize;
    }
    __libc_stack_end
}

/// The kernel puts its random bytes right above the lists of arguments and variables.
#[cfg(target_env = "musl")]
fn first_stack_end() -> usize {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
}

/// A capture whose size is known, but whose bytes are not copied yet.
pub struct Snapshot<'a> {
    pub time: u64,
    registers: &'a Registers,
    stack_size: usize,
    frozen: Frozen,
    chain: Option<ChainCopy>,
}

/// Calls `work` with a snapshot of the caller.
pub fn here<T>(work: impl FnOnce(&Snapshot) -> T) -> T {
    arch::with_own_registers(|registers| work(&Snapshot::new(registers)))
}

pub fn stack_size(stack_pointer: usize) -> usize {
    // libc keeps every thread's descriptor, but the first's, right above its stack.
    // SAFETY: pthread_self only reads the thread pointer.
    let descriptor = unsafe { libc::pthread_self() } as usize;
    let sizes = [descriptor, first_stack_end()].into_iter().filter_map(|end| end.checked_sub(stack_pointer));
    sizes.min().filter(|&size| size <= LARGEST_STACK).map_or(FOREIGN_STACK_COPY, |size| size.min(MAX_STACK))
}

impl<'a> Snapshot<'a> {
    pub fn new(registers: &'a Registers) -> Snapshot<'a> {
        let stack_size = stack_size(arch::stack_pointer(registers));
        Snapshot { time: now(), registers, stack_size, frozen: Frozen::of_this_thread(), chain: None }
    }

    pub fn with_chain(self, session: &Session) -> Self {
        let pc = Some(arch::program_counter(self.registers));
        let chain = session.control().chain().and_then(|spec| ChainCopy::of_interrupted(&spec, pc, Reader::Samples));
        Self { chain, ..self }
    }

    /// For a snapshot of the caller.
    pub fn with_own_chain(self, session: &Session) -> Self {
        let chain = session.control().chain().and_then(|spec| ChainCopy::of_this_thread(&spec, Reader::Samples));
        Self { chain, ..self }
    }

    pub fn without_stack(self) -> Self {
        Self { stack_size: 0, ..self }
    }

    fn chain(&self) -> &[u8] {
        self.chain.as_ref().map_or(&[], ChainCopy::bytes)
    }

    pub fn size(&self) -> usize {
        Encoder::CAPTURE_SIZE + self.stack_size + self.chain().len() + self.frozen.size()
    }

    pub fn write(&self, session: &Session, encoder: &mut Encoder) {
        encoder.numbers(&[memory::thread_id() as u64, self.time]);
        encoder.numbers(self.registers);
        encoder.bytes(self.stack_size, |buffer| {
            let copied = memory::copy(arch::stack_pointer(self.registers), buffer);
            if copied == 0 && !buffer.is_empty() && !memory::is_permitted() {
                session
                    .note(NoteCode::StackUnreadable, "the program may not call process_vm_readv, so it has no stacks");
            }
            copied
        });
        encoder.numbers(&[self.chain().len() as u64]);
        encoder.raw(self.chain());
        self.frozen.write(encoder);
    }

    pub fn send(&self, session: &Session, head: &Head) -> bool {
        session.send_with(head, self.size(), |encoder| self.write(session, encoder))
    }
}
