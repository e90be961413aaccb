//! The programs that do in the interrupt what [`ascribe_wire::chain::Spec::copy`] does.
//!
//! One finds the thread's youngest frame. Then each layout has one that follows the links, and one that describes new
//! code. The verifier checks each turn of a loop by itself, so the links are followed in short rounds.

use std::os::fd::BorrowedFd;

use ascribe_wire::chain::{self, End, LINK_BYTES, Layout, MOST_DESCRIBED, MOST_LINKS};

use super::assembler::Condition::{Above, AtLeast, Below, Equal, NotEqual};
use super::assembler::Operation::{Add, And, Multiply, Or, ShiftLeft, ShiftRight, Subtract, Xor};
use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::assembler::{Assembler, Helper, Label, Register};
use super::btf::TaskOffsets;
use super::ring::{self, CHAIN_STATE, CONTENT, LOCAL_RING, LOCAL_WORD, PAGE, RingMaps};
use crate::arch::{PROGRAM_COUNTER, PT_REGS_POSITIONS};

/// Its index among the programs. Each layout's two follow.
pub const FINDING: u32 = 0;
/// The kernel allows 32 hand-overs.
const ROUNDS: usize = 30;

/// How much a layout's programs copy. The verifier's time grows with it.
#[derive(Clone, Copy)]
pub struct Reach {
    links: usize,
    described: usize,
}

impl Reach {
    /// It serves during the 50 ms that the whole one takes to load, and covers Python's default recursion limit.
    pub const FIRST: Self = Self { links: 36 * ROUNDS, described: MOST_DESCRIBED / 4 };
    pub const WHOLE: Self = Self { links: MOST_LINKS, described: MOST_DESCRIBED };
}

/// A process's entry: the index of the program that follows its links, its type of code, and its paths.
pub type Entry = [u64; 14];
const ENTRY_PROGRAM: i16 = 0;
const ENTRY_CODE_TYPE: i16 = 8;
const ENTRY_BUILDING: i16 = 16;
const ENTRY_PATH: i16 = 32;
const ENTRY_DETOUR: i16 = ENTRY_PATH + size_of::<chain::Path>() as i16;

const NEXT_FRAME: i16 = CHAIN_STATE;
const LENGTH: i16 = CHAIN_STATE + 8;
const CODE_TYPE: i16 = CHAIN_STATE + 16;
const LAST_CODE: i16 = CHAIN_STATE + 24;
const LAST_IDENTITY: i16 = CHAIN_STATE + 32;
const NEW_COUNT: i16 = CHAIN_STATE + 40;
const MARK: i16 = CHAIN_STATE + 48;
const NEW_CODE: i16 = CHAIN_STATE + 56;
const _: () = assert!(NEW_CODE + 8 * MOST_DESCRIBED as i16 <= ring::TAIL);

const LOCAL_KEY: i16 = -32;
const LOCAL_HEADER: i16 = -32 - chain::LARGEST_HEADER as i16;

/// `destination = *(base + offset)`, or zero.
fn read_word(code: &mut Assembler, helper: Helper, destination: Register, base: Register, offset: u64) {
    code.set_sum(R3, base, offset as i32);
    code.read_to_stack(helper, LOCAL_WORD, 8);
    code.load(destination, Frame, LOCAL_WORD);
}

fn load_from_header(code: &mut Assembler, destination: Register, offset: u64) {
    code.load(destination, Frame, LOCAL_HEADER + offset as i16);
}

/// As [`chain::mix`], with the hash in r0, the word in r1 and the factor in r2.
fn mix(code: &mut Assembler) {
    code.compute(Xor, R0, R1);
    code.compute(Multiply, R0, R2);
    code.set(R1, R0);
    code.compute(ShiftRight, R1, 32);
    code.compute(Xor, R0, R1);
}

/// `processes` are by the start of their stack and the end of their code, which a child of `fork` shares at once.
pub fn finding(maps: &RingMaps, processes: BorrowedFd<'_>, offsets: &TaskOffsets) -> Vec<u64> {
    let mut assembler = Assembler::default();
    let code = &mut assembler;
    let [chosen, found, done] = [(); 3].map(|()| code.label());
    maps.begin(code);
    code.call(Helper::GetCurrentTask);
    code.set(R6, R0);
    read_word(code, Helper::ProbeReadKernel, R7, R6, offsets.memory);
    for (place, offset) in [(LOCAL_KEY - 8, offsets.stack_start), (LOCAL_KEY, offsets.code_end)] {
        code.set_sum(R3, R7, offset as i32);
        code.read_to_stack(Helper::ProbeReadKernel, place, 8);
    }
    code.look_up(processes, LOCAL_KEY - 8, done);
    code.set(R8, R0);
    read_word(code, Helper::ProbeReadKernel, R7, R6, offsets.thread_pointer);
    ring::find_registers(code);
    code.load(R0, R0, PT_REGS_POSITIONS[PROGRAM_COUNTER] as i16 * 8);
    code.set_sum(R9, R8, i32::from(ENTRY_PATH));
    code.load(R1, R8, ENTRY_BUILDING);
    code.jump_if(R0, Below, R1, chosen);
    code.load(R1, R8, ENTRY_BUILDING + 8);
    code.jump_if(R0, AtLeast, R1, chosen);
    code.set_sum(R9, R8, i32::from(ENTRY_DETOUR));
    code.place(chosen);
    for step in (0..size_of::<chain::Path>() as i16).step_by(8) {
        code.load(R6, R9, step);
        code.jump_if(R6, Equal, chain::NO_STEP as i32, found);
        code.compute(Add, R6, R7);
        read_word(code, Helper::ProbeReadUser, R7, R6, 0);
        code.jump_if(R7, Equal, 0, done);
    }

    code.place(found);
    maps.check_room(code, chain::LARGEST_COPY as i32, done);
    maps.find_record(code);
    ring::write_header(code);
    code.store_number(R9, ring::PERIOD, ring::CHAIN);
    code.load(R0, Frame, LOCAL_RING);
    code.store(R0, NEXT_FRAME, R7);
    code.load(R1, R8, ENTRY_CODE_TYPE);
    code.store(R0, CODE_TYPE, R1);
    for word in [LENGTH, LAST_CODE, LAST_IDENTITY, NEW_COUNT, MARK] {
        code.store_number(R0, word, 0);
    }
    code.load(R3, R8, ENTRY_PROGRAM);
    maps.hand_over(code);
    code.place(done);
    maps.publish(code);
    assembler.finish()
}

/// Sets the state's last identity for the code at r3, and notes that code if the thread has not described it yet.
fn identify(code: &mut Assembler, layout: &Layout, reach: Reach, described: BorrowedFd<'_>, done: Label) {
    code.store(R8, LAST_CODE, R3);
    code.store_number(R8, LAST_IDENTITY, 0);
    code.read_to_stack(Helper::ProbeReadUser, LOCAL_HEADER, layout.code_bytes());
    load_from_header(code, R1, layout.code_type);
    code.load(R2, R8, CODE_TYPE);
    code.jump_if(R1, NotEqual, R2, done);
    load_from_header(code, R1, layout.identity[0]);
    read_word(code, Helper::ProbeReadUser, R1, R1, layout.length + 8);
    code.load(R0, R8, LAST_CODE);
    code.set_wide(R2, chain::HASH_FACTOR);
    mix(code);
    for offset in layout.identity {
        load_from_header(code, R1, offset);
        mix(code);
    }
    code.compute(Or, R0, 1);
    code.store(R8, LAST_IDENTITY, R0);

    code.load(R1, R8, ring::CURRENT_THREAD);
    mix(code);
    code.set(R1, R0);
    code.compute(ShiftRight, R1, 64 - chain::DESCRIBED_BITS as i32);
    code.compute(ShiftLeft, R1, 3);
    code.set_map_value(R2, described);
    code.compute(Add, R2, R1);
    code.load(R1, R2, 0);
    code.jump_if(R1, Equal, R0, done);
    code.load(R3, R8, NEW_COUNT);
    code.jump_if(R3, AtLeast, reach.described as i32, done);
    code.store(R2, 0, R0);
    code.set_sum(R1, R3, 1);
    code.store(R8, NEW_COUNT, R1);
    code.compute(ShiftLeft, R3, 3);
    code.compute(Add, R3, R8);
    code.load(R1, R8, LAST_CODE);
    code.store(R3, NEW_CODE, R1);
}

/// Leaves in r7 where the copy goes on, if it is no longer than `longest`.
fn find_end(code: &mut Assembler, longest: usize, too_long: Label) {
    code.load(R7, R8, LENGTH);
    code.jump_if(R7, Above, longest as i32, too_long);
    code.compute(Add, R7, R9);
    code.compute(Add, R7, CONTENT);
}

fn lengthen(code: &mut Assembler, bytes: i32) {
    code.load(R1, R8, LENGTH);
    code.compute(Add, R1, bytes);
    code.store(R8, LENGTH, R1);
}

/// `index` is the program's own.
pub fn following(maps: &RingMaps, layout: &Layout, reach: Reach, described: BorrowedFd<'_>, index: u32) -> Vec<u64> {
    let mut assembler = Assembler::default();
    let code = &mut assembler;
    let [next, marked, identified, at_root, too_long, unreadable, ended, done] = [(); 8].map(|()| code.label());
    maps.begin(code);
    code.set(R8, R0);
    maps.find_record(code);
    code.set(R6, 0);

    code.place(next);
    code.load(R3, R8, NEXT_FRAME);
    code.jump_if(R3, Equal, 0, at_root);
    code.load(R1, R8, MARK);
    code.jump_if(R3, Equal, R1, unreadable);
    code.set(R1, R6);
    code.compute(And, R1, chain::MARK_EVERY as i32 - 1);
    code.jump_if(R1, NotEqual, 0, marked);
    code.store(R8, MARK, R3);
    code.place(marked);
    find_end(code, (MOST_LINKS - 1) * LINK_BYTES, too_long);
    code.store(R7, 0, R3);
    code.read_to_stack(Helper::ProbeReadUser, LOCAL_HEADER, layout.frame_bytes());
    code.jump_if(R0, NotEqual, 0, unreadable);
    lengthen(code, LINK_BYTES as i32);
    for (place, offset) in [24, 32, 40].into_iter().zip(layout.words) {
        load_from_header(code, R1, offset);
        code.store(R7, place, R1);
    }
    load_from_header(code, R1, layout.previous);
    code.store(R8, NEXT_FRAME, R1);
    load_from_header(code, R3, layout.code);
    code.compute(And, R3, !chain::TAG_BITS as i32);
    code.store(R7, 8, R3);
    code.load(R1, R8, LAST_CODE);
    code.jump_if(R3, Equal, R1, identified);
    identify(code, layout, reach, described, identified);
    code.place(identified);
    code.load(R1, R8, LAST_IDENTITY);
    code.store(R7, 16, R1);
    code.compute(Add, R6, 1);
    code.jump_if(R6, Below, (reach.links / ROUNDS) as i32, next);
    code.load(R1, R8, LENGTH);
    code.jump_if(R1, AtLeast, (reach.links * LINK_BYTES) as i32, too_long);
    code.set(R3, index as i32);
    maps.hand_over(code);

    for (label, end) in [(too_long, End::TooLong), (unreadable, End::Unreadable), (at_root, End::Root)] {
        code.place(label);
        code.set(R4, end as i32);
        code.jump(ended);
    }
    code.place(ended);
    find_end(code, MOST_LINKS * LINK_BYTES, done);
    code.store(R7, 0, R4);
    lengthen(code, 8);
    code.set(R3, index as i32 + 1);
    maps.hand_over(code);
    code.load(R6, R8, LENGTH);
    ring::end_record(code, R6);
    code.place(done);
    maps.publish(code);
    assembler.finish()
}

/// Appends the piece whose address is in r3, and whose length is in r2 and at most `most`.
fn append_piece(code: &mut Assembler, most: usize) {
    let (is_read, done) = (code.label(), code.label());
    find_end(code, chain::LARGEST_COPY - 16 - most, done);
    code.store(R7, 0, R3);
    code.store(R7, 8, R2);
    code.set_sum(R1, R7, 16);
    code.call(Helper::ProbeReadUser);
    code.jump_if(R0, Equal, 0, is_read);
    // It may reach past its object, into a page that is not there.
    code.load(R3, R7, 0);
    code.set(R1, R3);
    code.compute(And, R1, PAGE - 1);
    code.set(R2, PAGE);
    code.compute(Subtract, R2, R1);
    code.jump_if(R2, Above, most as i32, done);
    code.store(R7, 8, R2);
    code.set_sum(R1, R7, 16);
    code.call(Helper::ProbeReadUser);
    code.jump_if(R0, NotEqual, 0, done);
    code.place(is_read);
    code.load(R2, R7, 8);
    code.compute(Add, R2, 16 + 7);
    code.compute(And, R2, -8);
    code.load(R1, R8, LENGTH);
    code.compute(Add, R1, R2);
    code.store(R8, LENGTH, R1);
    code.place(done);
}

pub fn describing(maps: &RingMaps, layout: &Layout, reach: Reach) -> Vec<u64> {
    let mut assembler = Assembler::default();
    let code = &mut assembler;
    let (next, done) = (code.label(), code.label());
    maps.begin(code);
    code.set(R8, R0);
    maps.find_record(code);
    code.set(R6, 0);

    code.place(next);
    code.load(R1, R8, NEW_COUNT);
    code.compute(ShiftLeft, R1, 3);
    code.jump_if(R6, AtLeast, R1, done);
    code.set_sum(R1, R8, R6);
    code.load(R7, R1, NEW_CODE);
    code.set(R3, R7);
    code.read_to_stack(Helper::ProbeReadUser, LOCAL_HEADER, layout.code_bytes());
    code.set(R3, R7);
    code.set(R2, layout.code_bytes() as i32);
    append_piece(code, layout.code_bytes());
    for (offset, (scale, most)) in layout.identity.into_iter().zip(chain::TEXTS) {
        load_from_header(code, R7, offset);
        read_word(code, Helper::ProbeReadUser, R2, R7, layout.length);
        code.compute(Multiply, R2, scale as i32);
        code.compute(Add, R2, chain::TEXT_HEADER as i32);
        code.limit(R2, most as i32);
        code.set(R3, R7);
        append_piece(code, most);
    }
    code.compute(Add, R6, 8);
    code.jump_if(R6, Below, 8 * reach.described as i32, next);

    code.place(done);
    code.load(R6, R8, LENGTH);
    ring::end_record(code, R6);
    maps.publish(code);
    assembler.finish()
}
