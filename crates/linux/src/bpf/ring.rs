//! The layout of a CPU's ring, and the code with which every program writes to it.
//!
//! One interrupt runs a row of programs, each of which hands over to the next. They pass their state in the ring's first
//! bytes, and the last of them publishes all their records at once.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::assembler::Condition::{Above, Below};
use super::assembler::Operation::{Add, And, Subtract};
use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R9};
use super::assembler::{Assembler, Helper, Label, Operand, Register};
use super::syscall::{self, Map};
use crate::arch::PT_REGS_WORDS;

pub const PAGE: i32 = 4096;
const MEMORY_BUDGET: u32 = 32 << 20;
pub const MOST_PROGRAMS: u32 = 32;

/// A ring starts with what its programs write.
pub const HEAD: i16 = 0;
/// The head with the records that are not published yet.
pub const NEXT_HEAD: i16 = 8;
/// What the last program returns: whether perf takes a sample of its own.
pub const VERDICT: i16 = 16;
pub const CURRENT_THREAD: i16 = 24;
/// Room for the state of a chain's copy.
pub const CHAIN_STATE: i16 = 32;
/// What the recorder writes lies on a cache line of its own.
pub const TAIL: i16 = 384;
/// Set while the recorder sleeps long, and so wants to be woken for a new thread.
pub const IS_CALM: i16 = 392;
pub const DATA: i32 = 512;

/// A record is six words, `pt_regs`, room for the kernel's frames, and its content.
const TIME: i16 = 0;
const THREAD: i16 = 8;
/// A sample's period, or one of the kinds below.
pub const PERIOD: i16 = 16;
pub const STACK_START: i16 = 24;
pub const CONTENT_LEN: i16 = 32;
pub const KERNEL_LEN: i16 = 40;
const REGISTERS: i32 = 48;
pub const KERNEL: i32 = REGISTERS + PT_REGS_WORDS as i32 * 8;
pub const CONTENT: i32 = 1024;

/// The stack that a signal has interrupted. The handler's own follows.
pub const INTERRUPTED_STACK: i32 = 0;
pub const CHAIN: i32 = 1;

/// On each program's own stack.
pub const LOCAL_CONTEXT: i16 = -8;
pub const LOCAL_RING: i16 = -16;
pub const LOCAL_WORD: i16 = -24;

/// The maps of some CPUs' programs.
pub struct RingMaps {
    /// A power of two.
    pub ring_bytes: i32,
    /// By CPU, the index of its ring.
    slots: Map<u32, u64>,
    pub rings: OwnedFd,
    /// A record in it wakes the recorder.
    pub wake_ups: OwnedFd,
    /// The descriptors of those that can be handed over to. There are none until a process has chains.
    pub programs: Map<u32, i32>,
}

impl RingMaps {
    pub fn new(cpus: &[u32]) -> io::Result<Self> {
        let count = cpus.len().max(1) as u32;
        let create = |ring_bytes| {
            syscall::create_array(Self::bytes_for(ring_bytes), count, syscall::MMAPABLE).map(|it| (ring_bytes, it))
        };
        let (ring_bytes, rings) = match create(1 << (MEMORY_BUDGET / count).clamp(1 << 20, 4 << 20).ilog2()) {
            // Linux 5.15 allows a value 4 MiB, which a ring of that size passes with its slack.
            Err(error) if error.raw_os_error() == Some(libc::E2BIG) => create(2 << 20),
            result => result,
        }?;
        let slots = Map::new(syscall::MAP_TYPE_ARRAY, cpus.iter().max().map_or(1, |last| last + 1), 0)?;
        for (slot, &cpu) in (0..).zip(cpus) {
            slots.set(cpu, slot)?;
        }
        Ok(Self {
            ring_bytes,
            slots,
            rings,
            wake_ups: syscall::create_ring_buffer(rustix::param::page_size())?,
            programs: Map::new(syscall::MAP_TYPE_PROG_ARRAY, MOST_PROGRAMS, 0)?,
        })
    }

    fn largest_content_for(ring_bytes: i32) -> i32 {
        (ring_bytes / 2).min(1 << 20)
    }

    /// Records do not wrap: the last one runs on into as much slack as a record can take.
    fn bytes_for(ring_bytes: i32) -> usize {
        (DATA + ring_bytes + CONTENT + Self::largest_content_for(ring_bytes) + 2 * PAGE) as usize
    }

    pub fn largest_content(&self) -> i32 {
        Self::largest_content_for(self.ring_bytes)
    }

    pub fn bytes_per_cpu(&self) -> usize {
        Self::bytes_for(self.ring_bytes)
    }

    /// Starts a program. It leaves the ring's address in r0.
    pub fn begin(&self, code: &mut Assembler) {
        let (missing, found) = (code.label(), code.label());
        code.store(Frame, LOCAL_CONTEXT, R1);
        code.call(Helper::GetSmpProcessorId);
        code.store(Frame, LOCAL_WORD, R0);
        code.look_up(self.slots.as_fd(), LOCAL_WORD, missing);
        code.load(R0, R0, 0);
        code.store(Frame, LOCAL_WORD, R0);
        code.look_up(self.rings.as_fd(), LOCAL_WORD, missing);
        code.jump(found);
        code.place(missing);
        code.exit_with(1);
        code.place(found);
        code.store(Frame, LOCAL_RING, R0);
    }

    pub fn check_room(&self, code: &mut Assembler, content: impl Into<Operand>, full: Label) {
        code.load(R0, Frame, LOCAL_RING);
        code.load(R1, R0, NEXT_HEAD);
        code.load(R2, R0, TAIL);
        code.compute(Add, R1, content);
        code.compute(Subtract, R1, R2);
        code.jump_if(R1, Above, self.ring_bytes - CONTENT - 2 * PAGE, full);
    }

    /// Leaves the next record's address in r9.
    pub fn find_record(&self, code: &mut Assembler) {
        code.load(R0, Frame, LOCAL_RING);
        code.load(R1, R0, NEXT_HEAD);
        code.compute(And, R1, self.ring_bytes - 8);
        code.set_sum(R9, R0, DATA);
        code.compute(Add, R9, R1);
    }

    /// Goes on in the program whose index is in r3, if there is one.
    pub fn hand_over(&self, code: &mut Assembler) {
        code.load(R1, Frame, LOCAL_CONTEXT);
        code.set_map(R2, self.programs.as_fd());
        code.call(Helper::TailCall);
    }

    pub fn wake_recorder(&self, code: &mut Assembler) {
        const FORCE_WAKEUP: i32 = 2;
        code.set_map(R1, self.wake_ups.as_fd());
        code.set_sum(R2, Frame, i32::from(LOCAL_WORD));
        code.set(R3, 8);
        code.set(R4, FORCE_WAKEUP);
        code.call(Helper::RingbufOutput);
    }

    /// Ends the interrupt's last program.
    pub fn publish(&self, code: &mut Assembler) {
        let has_room = code.label();
        code.load(R0, Frame, LOCAL_RING);
        code.load(R1, R0, NEXT_HEAD);
        code.store(R0, HEAD, R1);
        code.load(R2, R0, TAIL);
        code.compute(Subtract, R1, R2);
        code.jump_if(R1, Below, self.ring_bytes / 4, has_room);
        self.wake_recorder(code);
        code.place(has_room);
        code.load(R0, Frame, LOCAL_RING);
        code.load(R0, R0, VERDICT);
        code.exit();
    }
}

/// Leaves in r0 the address of the thread's registers in user mode. The context has the kernel's when the timer has
/// interrupted the kernel.
pub fn find_registers(code: &mut Assembler) {
    code.call(Helper::GetCurrentTaskBtf);
    code.set(R1, R0);
    code.call(Helper::TaskPtRegs);
}

/// Writes the time, the thread and its registers to the record in r9.
pub fn write_header(code: &mut Assembler) {
    code.call(Helper::KtimeGetNs);
    code.store(R9, TIME, R0);
    code.load(R0, Frame, LOCAL_RING);
    code.load(R0, R0, CURRENT_THREAD);
    code.store(R9, THREAD, R0);
    code.store_number(R9, KERNEL_LEN, 0);
    find_registers(code);
    code.set(R3, R0);
    code.set_sum(R1, R9, REGISTERS);
    code.set(R2, KERNEL - REGISTERS);
    code.call(Helper::ProbeReadKernel);
}

/// Ends the record in r9. It changes `len`.
pub fn end_record(code: &mut Assembler, len: Register) {
    code.store(R9, CONTENT_LEN, len);
    code.compute(Add, len, CONTENT + 7);
    code.compute(And, len, -8);
    code.load(R1, Frame, LOCAL_RING);
    code.load(R2, R1, NEXT_HEAD);
    code.compute(Add, R2, len);
    code.store(R1, NEXT_HEAD, R2);
}
