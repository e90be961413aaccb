//! Finds the return addresses of an allocation by `.eh_frame`. Unlike libgcc's unwinder, it reads only words that it
//! knows to be readable, and takes none of the locks that a program can hold while it allocates.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::heap::MAX_PATH;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Reader, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow,
};

use super::real;
use super::thread::Thread;
use crate::arch::{self, Caller};
use crate::elf;
use crate::random::mix;

/// A deep recursion is not followed to its root, or each allocation in it would take microseconds.
const MAX_STEPS: usize = 200;
const CACHE_BITS: u32 = 13;
/// Frames are compared this many at a time, without a branch between them.
const GROUP: usize = 4;
const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Frame {
    /// Where the return address lies, from the stack pointer of the call.
    offset: usize,
    pub return_address: usize,
}

/// Innermost first.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Path {
    len: usize,
    /// How many groups of frames tell it from other paths. A last group is filled up with copies of the first frame.
    groups: usize,
    /// The bytes of stack that its frames lie in.
    extent: usize,
    frames: [Frame; MAX_PATH],
    pub is_whole: bool,
    /// The hash of the interpreter's frames that tell it from others with the same native ones, or zero.
    pub chain: u64,
}

impl Path {
    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.len.min(MAX_PATH)]
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.chain == other.chain && self.frames() == other.frames()
    }

    pub fn hash(&self) -> u64 {
        self.frames()
            .iter()
            .fold(self.chain, |hash, frame| mix(hash.rotate_left(29) ^ (frame.return_address + frame.offset) as u64))
    }

    #[inline(always)]
    pub fn is_on_stack(&self, thread: &Thread, sp: usize) -> bool {
        // SAFETY: it runs only after the check that all of the extent is readable.
        let word =
            |frame: &Frame| arch::code_address(unsafe { ((sp + frame.offset) as *const usize).read_unaligned() });
        let is_there =
            |group: &[Frame; GROUP]| group.iter().fold(0, |bits, it| bits | word(it) ^ it.return_address) == 0;
        // SAFETY: `walk` makes no more groups than there are.
        let groups = unsafe { self.frames.as_chunks().0.get_unchecked(..self.groups) };
        thread.may_read(sp, self.extent) && groups.iter().all(is_there)
    }
}

const _: () = assert!(MAX_PATH.is_multiple_of(GROUP));

/// How a frame's end is found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Unknown,
    /// It is a thread's first frame.
    Root,
    Sp,
    Fp,
    /// The frame has aligned the stack. Its end is saved below the frame pointer, and the caller's frame pointer at it.
    SavedBelowFp,
}

#[derive(Clone, Copy)]
struct Rule {
    base: Base,
    distance: u32,
    /// How far below the frame's end its return address is saved, and the caller's frame pointer or zero.
    saved_pc: u32,
    saved_fp: u32,
    /// Some bits of a hash of where the function starts.
    function: u32,
}

impl Rule {
    const UNKNOWN: Self = Self { base: Base::Unknown, distance: 0, saved_pc: 0, saved_fp: 0, function: 0 };
    const FUNCTION_BITS: u32 = 29;

    fn pack(self) -> [u64; 2] {
        [
            u64::from(self.distance) << 32 | u64::from(self.function) << 3 | self.base as u64,
            u64::from(self.saved_pc) << 32 | u64::from(self.saved_fp),
        ]
    }

    fn unpack([first, slots]: [u64; 2]) -> Self {
        let base = [Base::Unknown, Base::Root, Base::Sp, Base::Fp, Base::SavedBelowFp][(first as usize & 7).min(4)];
        let (distance, function) = ((first >> 32) as u32, first as u32 >> 3);
        Self { base, distance, saved_pc: (slots >> 32) as u32, saved_fp: slots as u32, function }
    }
}

/// Room for the registers that compilers save, on the program's stack.
struct SmallStorage;

impl UnwindContextStorage<usize> for SmallStorage {
    type Rules = [(Register, RegisterRule<usize>); arch::MOST_SAVED];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// The address of the `.eh_frame_hdr` of the object that holds `pc`.
fn unwind_header(pc: usize) -> Option<usize> {
    // glibc 2.35 has a way without the loader's lock. The header is the fifth word of its answer.
    if let Some(find_object) = real::find_object() {
        let mut answer = [0; 12];
        // SAFETY: the answer has the size of a `struct dl_find_object`.
        return (unsafe { find_object(pc, &mut answer) } == 0 && answer[4] != 0).then_some(answer[4]);
    }
    elf::find_object(|object| object.holds(pc).then(|| object.segments(libc::PT_GNU_EH_FRAME, 0).next()))?
        .map(|it| it.start)
}

fn read_rule(pc: usize) -> Option<Rule> {
    /// The tables state no size. They end themselves, long before this.
    const REACH: usize = 1 << 30;
    /// `DW_OP_breg` of the frame pointer, which an offset and `DW_OP_deref` follow.
    const FROM_FP: u8 = gimli::DW_OP_breg0.0 + arch::FRAME_POINTER.0 as u8;
    // SAFETY: only entries that the tables lead to are read, as an exception would. Their object has a frame on this
    // stack, so it stays loaded.
    let table_at = |address: usize| unsafe { std::slice::from_raw_parts(address as *const u8, REACH) };

    let header_address = unwind_header(pc);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_address.unwrap_or(0) as u64);
    let header = header_address.and_then(|it| EhFrameHdr::new(table_at(it), LittleEndian).parse(&bases, 8).ok());
    let start = match &header {
        Some(header) => header.eh_frame_ptr().direct().ok()?,
        // Debian's musl-gcc links without the header.
        None if cfg!(target_env = "musl") => elf::find_object(|it| it.holds(pc).then(|| it.eh_frame()))?? as u64,
        None => return None,
    };
    let (mut section, bases) = (EhFrame::new(table_at(start as usize), LittleEndian), bases.set_eh_frame(start));
    section.set_vendor(arch::UNWIND_VENDOR);
    let pc = pc as u64;
    let entry = match &header {
        Some(header) => header.table()?.fde_for_address(&section, &bases, pc, EhFrame::cie_from_offset).ok()?,
        None => section.fde_for_address(&bases, pc, EhFrame::cie_from_offset).ok()?,
    };
    let mut context = UnwindContext::<usize, SmallStorage>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;
    let saved = |register| row.registers().find(|(saved, _)| *saved == register).map(|(_, rule)| rule);
    let (base, distance) = match *row.cfa() {
        _ if !matches!(saved(arch::RETURN_ADDRESS), Some(RegisterRule::Offset(_))) => (Base::Root, 0),
        CfaRule::RegisterAndOffset { register: arch::STACK_POINTER, offset } => (Base::Sp, offset),
        CfaRule::RegisterAndOffset { register: arch::FRAME_POINTER, offset } => (Base::Fp, offset),
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(expression) => {
            let mut code = expression.get(&section).ok()?.0;
            code.read_u8().ok().filter(|&operation| operation == FROM_FP)?;
            (Base::SavedBelowFp, -code.read_sleb128().ok()?)
        }
    };
    let below_end = |register| match saved(register) {
        Some(RegisterRule::Offset(offset)) => u32::try_from(-offset).ok(),
        _ => Some(0),
    };
    let (saved_pc, saved_fp) = (below_end(arch::RETURN_ADDRESS)?, below_end(arch::FRAME_POINTER)?);
    let function = (mix(entry.initial_address()) >> (64 - Rule::FUNCTION_BITS)) as u32;
    Some(Rule { base, distance: distance.try_into().ok()?, saved_pc, saved_fp, function })
}

fn rule_at(return_address: usize) -> Rule {
    /// A rule, and a check of it and its address, by which a torn entry shows.
    static CACHE: [[AtomicU64; 3]; 1 << CACHE_BITS] = [const { [const { AtomicU64::new(0) }; 3] }; 1 << CACHE_BITS];
    let key = return_address as u64;
    let check_of = |[first, second]: [u64; 2]| first ^ mix(second) ^ key;
    let [first, second, check] = &CACHE[(mix(key) >> (64 - CACHE_BITS)) as usize];
    let mut words = [first.load(Relaxed), second.load(Relaxed)];
    if check.load(Relaxed) != check_of(words) {
        words = read_rule(return_address.wrapping_sub(1)).unwrap_or(Rule::UNKNOWN).pack();
        first.store(words[0], Relaxed);
        second.store(words[1], Relaxed);
        check.store(check_of(words), Relaxed);
    }
    Rule::unpack(words)
}

/// Of a recursion only the innermost call is kept, or a tree would have a path for each node.
pub fn walk(thread: &Thread, Caller { sp: start, mut fp }: Caller) -> Path {
    let mut path =
        Path { len: 0, groups: 0, extent: 0, frames: [Frame::default(); MAX_PATH], is_whole: false, chain: 0 };
    let (mut functions, mut slot, mut sp) = ([0; MAX_PATH], start, start + WORD);
    let word = |address| thread.stack_word(start, address);
    let mut step = || {
        let return_address = word(slot).map(arch::code_address).filter(|&address| address != 0)?;
        let rule = rule_at(return_address);
        match functions[..path.len].iter().position(|&function| function == rule.function) {
            Some(inner) => path.len = inner + 1,
            None => {
                *path.frames.get_mut(path.len)? = Frame { offset: slot - start, return_address };
                functions[path.len] = rule.function;
                path.len += 1;
            }
        }
        path.extent = path.frames[path.len - 1].offset + WORD;
        path.is_whole = rule.base == Base::Root;
        let distance = rule.distance as usize;
        let end = match rule.base {
            Base::Unknown | Base::Root => return None,
            Base::Sp => sp + distance,
            Base::Fp => fp.checked_add(distance)?,
            Base::SavedBelowFp => word(fp.checked_sub(distance)?)?,
        };
        fp = match (rule.base, rule.saved_fp as usize) {
            (Base::SavedBelowFp, _) => word(fp)?,
            (_, 0) => fp,
            (_, bytes) => word(end.checked_sub(bytes)?)?,
        };
        slot = end.checked_sub(rule.saved_pc as usize).filter(|&next| next > slot)?;
        sp = end;
        Some(())
    };
    for _ in 0..MAX_STEPS {
        if step().is_none() {
            break;
        }
    }
    // A thread's first frame follows from the one that it called.
    path.groups = (path.len - usize::from(path.is_whole && path.len > 1)).div_ceil(GROUP);
    let first = path.frames[0];
    path.frames[path.len..].fill(first);
    path
}
