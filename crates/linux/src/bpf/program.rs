//! The program that runs in the timer interrupt, and the layout of the rings that it fills.
//!
//! If it knows where the thread's stack ends and the ring has room, it copies from the stack pointer to there and
//! suppresses perf's own sample. In every other case it lets perf take its fragment, so no sample is lost here.

use std::os::fd::BorrowedFd;

use super::assembler::Condition::{Above, AtLeast, Below, Equal, NotEqual};
use super::assembler::Operation::{Add, And, Subtract};
use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::assembler::{Assembler, Label};
use crate::x86_64::{PT_REGS_POSITIONS, PT_REGS_WORDS, STACK_POINTER};

pub const PAGE: i32 = 4096;

/// A ring starts with its two counters, on cache lines of their own.
pub const HEAD: i16 = 0;
pub const TAIL: i16 = 128;
pub const DATA: i32 = 256;

/// A record is six words, `pt_regs`, room for the kernel's frames, and the stack.
const TIME: i16 = 0;
const THREAD: i16 = 8;
const PERIOD: i16 = 16;
const STACK_START: i16 = 24;
const STACK_LEN: i16 = 32;
const KERNEL_LEN: i16 = 40;
const REGISTERS: i32 = 48;
const KERNEL: i32 = REGISTERS + PT_REGS_WORDS as i32 * 8;
pub const STACK: i32 = 1024;

/// `bpf_perf_event_data` is `pt_regs` and then the period.
const CONTEXT_PERIOD: i16 = PT_REGS_WORDS as i16 * 8;

/// The program's own stack.
const LOCAL_THREAD: i16 = -8;
const LOCAL_CPU: i16 = -16;
const LOCAL_RING: i16 = -24;
const LOCAL_REGISTERS: i16 = -32;

mod helper {
    pub const MAP_LOOKUP_ELEM: i32 = 1;
    pub const KTIME_GET_NS: i32 = 5;
    pub const GET_SMP_PROCESSOR_ID: i32 = 8;
    pub const GET_CURRENT_PID_TGID: i32 = 14;
    pub const GET_STACK: i32 = 67;
    pub const PROBE_READ_USER: i32 = 112;
    pub const PROBE_READ_KERNEL: i32 = 113;
    pub const GET_NS_CURRENT_PID_TGID: i32 = 120;
    pub const GET_CURRENT_TASK_BTF: i32 = 158;
    pub const TASK_PT_REGS: i32 = 175;
}

#[derive(Clone, Copy)]
pub struct Geometry {
    /// A power of two.
    pub ring: i32,
    pub largest_stack: i32,
}

impl Geometry {
    /// The most that one record can take. Records do not wrap: the last one runs on into this much slack.
    fn largest_record(self) -> i32 {
        STACK + self.largest_stack + 2 * PAGE
    }

    pub fn bytes_per_cpu(self) -> i32 {
        DATA + self.ring + self.largest_record()
    }
}

pub struct Inputs<'a> {
    pub geometry: Geometry,
    pub stack_ends: BorrowedFd<'a>,
    pub rings: BorrowedFd<'a>,
    /// The device and inode of the recorder's PID namespace, unless that is the initial one.
    pub namespace: Option<(u64, u64)>,
}

/// Leaves the value's address in r0.
fn look_up(code: &mut Assembler, map: BorrowedFd<'_>, key: i16, missing: Label) {
    code.set_map(R1, map);
    code.set_sum(R2, Frame, i32::from(key));
    code.call(helper::MAP_LOOKUP_ELEM);
    code.jump_if(R0, Equal, 0, missing);
}

/// Leaves the stack pointer in r7 and the stack's length in r8.
fn measure_stack(code: &mut Assembler, inputs: &Inputs<'_>, decline: Label) {
    if let Some((device, inode)) = inputs.namespace {
        code.set_wide(R1, device);
        code.set_wide(R2, inode);
        code.set_sum(R3, Frame, i32::from(LOCAL_THREAD));
        code.set(R4, 8);
        code.call(helper::GET_NS_CURRENT_PID_TGID);
        code.jump_if(R0, NotEqual, 0, decline);
    } else {
        code.call(helper::GET_CURRENT_PID_TGID);
        code.store(Frame, LOCAL_THREAD, R0);
    }
    look_up(code, inputs.stack_ends, LOCAL_THREAD, decline);
    code.load(R8, R0, 0);

    // The context holds the kernel's registers when the timer interrupted the kernel.
    code.call(helper::GET_CURRENT_TASK_BTF);
    code.set(R1, R0);
    code.call(helper::TASK_PT_REGS);
    code.store(Frame, LOCAL_REGISTERS, R0);
    code.load(R7, R0, PT_REGS_POSITIONS[STACK_POINTER] as i16 * 8);
    code.compute(Subtract, R8, R7);
    code.jump_if(R8, Above, inputs.geometry.largest_stack, decline);
}

/// Leaves the record's address in r9.
fn reserve(code: &mut Assembler, inputs: &Inputs<'_>, decline: Label) {
    code.call(helper::GET_SMP_PROCESSOR_ID);
    code.store(Frame, LOCAL_CPU, R0);
    look_up(code, inputs.rings, LOCAL_CPU, decline);
    code.store(Frame, LOCAL_RING, R0);
    code.load(R1, R0, HEAD);
    code.load(R2, R0, TAIL);
    code.set_sum(R3, R1, R8);
    code.compute(Subtract, R3, R2);
    code.jump_if(R3, Above, inputs.geometry.ring - STACK - 2 * PAGE, decline);
    code.compute(And, R1, inputs.geometry.ring - 8);
    code.set_sum(R9, R0, DATA);
    code.compute(Add, R9, R1);
}

fn write_header(code: &mut Assembler) {
    code.call(helper::KTIME_GET_NS);
    code.store(R9, TIME, R0);
    code.load(R0, Frame, LOCAL_THREAD);
    code.store(R9, THREAD, R0);
    code.load(R0, R6, CONTEXT_PERIOD);
    code.store(R9, PERIOD, R0);
    code.set_sum(R1, R9, REGISTERS);
    code.set(R2, KERNEL - REGISTERS);
    code.load(R3, Frame, LOCAL_REGISTERS);
    code.call(helper::PROBE_READ_KERNEL);
    code.set(R1, R6);
    code.set_sum(R2, R9, KERNEL);
    code.set(R3, STACK - KERNEL);
    code.set(R4, 0);
    code.call(helper::GET_STACK);
    code.store(R9, KERNEL_LEN, R0);
}

/// Leaves the copy's start in r7 and its length in r8.
fn copy_stack(code: &mut Assembler, geometry: Geometry) {
    let (next_page, done) = (code.label(), code.label());
    code.set_sum(R1, R9, STACK);
    code.set(R2, R8);
    code.set(R3, R7);
    code.call(helper::PROBE_READ_USER);
    code.jump_if(R0, Equal, 0, done);

    // One page that was never touched fails the whole read. Page by page, it reads as the zeros that it holds.
    code.compute(Add, R8, R7);
    code.compute(And, R7, -PAGE);
    code.compute(Subtract, R8, R7);
    code.set(R6, 0);
    code.place(next_page);
    code.set_sum(R1, R9, STACK);
    code.compute(Add, R1, R6);
    code.set(R2, PAGE);
    code.set_sum(R3, R7, R6);
    code.call(helper::PROBE_READ_USER);
    code.compute(Add, R6, PAGE);
    code.jump_if(R6, AtLeast, R8, done);
    code.jump_if(R6, Below, geometry.largest_stack + PAGE, next_page);
    code.place(done);
}

fn commit(code: &mut Assembler) {
    code.store(R9, STACK_START, R7);
    code.store(R9, STACK_LEN, R8);
    code.compute(Add, R8, STACK + 7);
    code.compute(And, R8, -8);
    code.load(R1, Frame, LOCAL_RING);
    code.load(R2, R1, HEAD);
    code.compute(Add, R2, R8);
    code.store(R1, HEAD, R2);
}

pub fn assemble(inputs: &Inputs<'_>) -> Vec<u64> {
    let mut code = Assembler::default();
    let decline = code.label();
    code.set(R6, R1);
    measure_stack(&mut code, inputs, decline);
    reserve(&mut code, inputs, decline);
    write_header(&mut code);
    copy_stack(&mut code, inputs.geometry);
    commit(&mut code);
    code.exit_with(0);
    code.place(decline);
    code.exit_with(1);
    code.finish()
}
