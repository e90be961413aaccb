//! The program that a sampling event runs first.
//!
//! If it knows where the thread's stack ends and the ring has room, it copies from the stack pointer to there and
//! suppresses perf's own sample. In every other case it lets perf take its fragment, so no sample is lost here.
//!
//! Under a signal handler on an alternate stack it writes two records: the stack that the signal interrupted, and then
//! the handler's.

use std::os::fd::BorrowedFd;

use super::assembler::Condition::{Above, AtLeast, Below, Equal, NotEqual};
use super::assembler::Operation::{Add, And, Subtract};
use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::assembler::{Assembler, Helper, Label};
use super::chain_programs::FINDING;
use super::ring::{self, CONTENT, KERNEL, LOCAL_CONTEXT, LOCAL_RING, LOCAL_WORD, PAGE, RingMaps};
use crate::arch::{PT_REGS_POSITIONS, PT_REGS_WORDS, STACK_POINTER};

/// `bpf_perf_event_data` is `pt_regs` and then the period.
const CONTEXT_PERIOD: i16 = PT_REGS_WORDS as i16 * 8;

const LOCAL_THREAD: i16 = -32;
const LOCAL_BOUNDS: i16 = -40;
const LOCAL_NO_BOUNDS: i16 = -72;

/// A thread's entry in the map of stack ends.
const STACK_END: i16 = 0;
const ALTERNATE_START: i16 = 8;
const ALTERNATE_END: i16 = 16;
const INTERRUPTED_SP_SLOT: i16 = 24;

pub struct Inputs<'a> {
    pub maps: &'a RingMaps,
    /// None for a program that leaves all stacks to perf, and is there for the chains.
    pub stack_ends: Option<BorrowedFd<'a>>,
    /// The device and inode of the recorder's PID namespace, unless that is the initial one.
    pub namespace: Option<(u64, u64)>,
}

fn find_thread(code: &mut Assembler, inputs: &Inputs<'_>, missing: Label) {
    if let Some((device, inode)) = inputs.namespace {
        code.set_wide(R1, device);
        code.set_wide(R2, inode);
        code.set_sum(R3, Frame, i32::from(LOCAL_THREAD));
        code.set(R4, 8);
        code.call(Helper::GetNsCurrentPidTgid);
        code.jump_if(R0, NotEqual, 0, missing);
    } else {
        code.call(Helper::GetCurrentPidTgid);
        code.store(Frame, LOCAL_THREAD, R0);
    }
    code.load(R0, Frame, LOCAL_RING);
    code.load(R1, Frame, LOCAL_THREAD);
    code.store(R0, ring::CURRENT_THREAD, R1);
}

/// Gives a thread an empty entry at its first sample, and has the recorder find its stack's end soon.
fn note_new_thread(code: &mut Assembler, maps: &RingMaps, stack_ends: BorrowedFd<'_>, done: Label) {
    const ONLY_IF_NEW: i32 = 1;
    for word in [STACK_END, ALTERNATE_START, ALTERNATE_END, INTERRUPTED_SP_SLOT] {
        code.store_number(Frame, LOCAL_NO_BOUNDS + word, 0);
    }
    code.set_map(R1, stack_ends);
    code.set_sum(R2, Frame, i32::from(LOCAL_THREAD));
    code.set_sum(R3, Frame, i32::from(LOCAL_NO_BOUNDS));
    code.set(R4, ONLY_IF_NEW);
    code.call(Helper::MapUpdateElem);
    code.jump_if(R0, NotEqual, 0, done);
    code.load(R0, Frame, LOCAL_RING);
    code.load(R0, R0, ring::IS_CALM);
    code.jump_if(R0, Equal, 0, done);
    maps.wake_recorder(code);
}

/// Leaves the thread's stack pointer in r7, and its bounds' address in r0.
fn load_stack_pointer(code: &mut Assembler) {
    ring::find_registers(code);
    code.load(R7, R0, PT_REGS_POSITIONS[STACK_POINTER] as i16 * 8);
    code.load(R0, Frame, LOCAL_BOUNDS);
}

/// Leaves in r7 the stack pointer that the kernel saved when it switched to the alternate stack.
fn load_interrupted_stack_pointer(code: &mut Assembler) {
    code.load(R3, R0, INTERRUPTED_SP_SLOT);
    code.read_to_stack(Helper::ProbeReadUser, LOCAL_WORD, 8);
    code.load(R7, Frame, LOCAL_WORD);
}

fn write_period_and_kernel_frames(code: &mut Assembler) {
    code.load(R1, Frame, LOCAL_CONTEXT);
    code.load(R0, R1, CONTEXT_PERIOD);
    code.store(R9, ring::PERIOD, R0);
    code.set_sum(R2, R9, KERNEL);
    code.set(R3, CONTENT - KERNEL);
    code.set(R4, 0);
    code.call(Helper::GetStack);
    code.store(R9, ring::KERNEL_LEN, R0);
}

/// Writes a record of the stack from r7 up to the bound at `end`.
fn write_record(code: &mut Assembler, maps: &RingMaps, end: i16, is_sample: bool, decline: Label) {
    code.load(R0, Frame, LOCAL_BOUNDS);
    code.load(R8, R0, end);
    code.compute(Subtract, R8, R7);
    code.jump_if(R8, Above, maps.largest_content(), decline);
    maps.check_room(code, R8, decline);
    maps.find_record(code);
    ring::write_header(code);
    if is_sample {
        write_period_and_kernel_frames(code);
    } else {
        code.store_number(R9, ring::PERIOD, ring::INTERRUPTED_STACK);
    }
    copy_stack(code, maps);
    code.store(R9, ring::STACK_START, R7);
    ring::end_record(code, R8);
}

/// Leaves the copy's start in r7 and its length in r8.
fn copy_stack(code: &mut Assembler, maps: &RingMaps) {
    let (next_page, done) = (code.label(), code.label());
    code.set_sum(R1, R9, CONTENT);
    code.set(R2, R8);
    code.set(R3, R7);
    code.call(Helper::ProbeReadUser);
    code.jump_if(R0, Equal, 0, done);

    // One page that was never touched fails the whole read. Page by page, it reads as the zeros that it holds.
    code.compute(Add, R8, R7);
    code.compute(And, R7, -PAGE);
    code.compute(Subtract, R8, R7);
    code.set(R6, 0);
    code.place(next_page);
    code.set_sum(R1, R9, CONTENT);
    code.compute(Add, R1, R6);
    code.set(R2, PAGE);
    code.set_sum(R3, R7, R6);
    code.call(Helper::ProbeReadUser);
    code.compute(Add, R6, PAGE);
    code.jump_if(R6, AtLeast, R8, done);
    code.jump_if(R6, Below, maps.largest_content() + PAGE, next_page);
    code.place(done);
}

fn take_sample(code: &mut Assembler, maps: &RingMaps, stack_ends: BorrowedFd<'_>) {
    let [is_new, on_own_stack, is_taken, done] = [(); 4].map(|()| code.label());
    code.look_up(stack_ends, LOCAL_THREAD, is_new);
    code.store(Frame, LOCAL_BOUNDS, R0);
    load_stack_pointer(code);
    code.load(R1, R0, ALTERNATE_START);
    code.jump_if(R7, Below, R1, on_own_stack);
    code.load(R1, R0, ALTERNATE_END);
    code.jump_if(R7, AtLeast, R1, on_own_stack);

    load_interrupted_stack_pointer(code);
    write_record(code, maps, STACK_END, false, done);
    load_stack_pointer(code);
    write_record(code, maps, ALTERNATE_END, true, done);
    code.jump(is_taken);

    code.place(on_own_stack);
    write_record(code, maps, STACK_END, true, done);
    code.place(is_taken);
    code.load(R0, Frame, LOCAL_RING);
    code.store_number(R0, ring::VERDICT, 0);
    code.jump(done);

    code.place(is_new);
    note_new_thread(code, maps, stack_ends, done);
    code.place(done);
}

pub fn assemble(inputs: &Inputs<'_>) -> Vec<u64> {
    let mut code = Assembler::default();
    let done = code.label();
    inputs.maps.begin(&mut code);
    code.load(R1, R0, ring::HEAD);
    code.store(R0, ring::NEXT_HEAD, R1);
    code.store_number(R0, ring::VERDICT, 1);
    find_thread(&mut code, inputs, done);
    if let Some(stack_ends) = inputs.stack_ends {
        take_sample(&mut code, inputs.maps, stack_ends);
    }
    code.set(R3, FINDING as i32);
    inputs.maps.hand_over(&mut code);
    code.place(done);
    inputs.maps.publish(&mut code);
    code.finish()
}
