//! Finds the return addresses of an allocation by `.eh_frame`. Unlike libgcc's unwinder, it reads only words that it
//! knows to be readable, and takes none of the locks that a program can hold while it allocates.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::heap::MAX_PATH;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Reader, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

use super::thread::{Caller, Thread};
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
}

impl Path {
    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.len.min(MAX_PATH)]
    }

    pub fn hash(&self) -> u64 {
        self.frames()
            .iter()
            .fold(0, |hash, frame| mix(hash.rotate_left(29) ^ (frame.return_address + frame.offset) as u64))
    }

    #[inline(always)]
    pub fn is_on_stack(&self, thread: &Thread, sp: usize) -> bool {
        // SAFETY: it runs only after the check that all of the extent is readable.
        let word = |frame: &Frame| unsafe { ((sp + frame.offset) as *const usize).read_unaligned() };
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
    Bp,
    /// The frame has aligned the stack. Its end is saved below `rbp`, and the caller's `rbp` at it.
    SavedBelowBp,
}

#[derive(Clone, Copy)]
struct Rule {
    base: Base,
    distance: u32,
    /// How many words below the frame's end the caller's `rbp` is saved, or zero.
    saved_bp: u8,
    /// Some bits of a hash of where the function starts.
    function: u32,
}

impl Rule {
    const UNKNOWN: Self = Self { base: Base::Unknown, distance: 0, saved_bp: 0, function: 0 };
    const FUNCTION_BITS: u32 = 21;

    fn pack(self) -> u64 {
        u64::from(self.distance) << 32
            | u64::from(self.function) << 11
            | u64::from(self.saved_bp) << 3
            | self.base as u64
    }

    fn unpack(bits: u64) -> Self {
        let base = [Base::Unknown, Base::Root, Base::Sp, Base::Bp, Base::SavedBelowBp][(bits as usize & 7).min(4)];
        Self { base, distance: (bits >> 32) as u32, saved_bp: (bits >> 3) as u8, function: bits as u32 >> 11 }
    }
}

/// Room for the registers that compilers save, on the program's stack.
struct SmallStorage;

impl UnwindContextStorage<usize> for SmallStorage {
    type Rules = [(Register, RegisterRule<usize>); 8];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// The address of the `.eh_frame_hdr` of the object that holds `pc`.
fn unwind_header(pc: usize) -> Option<usize> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object with its program headers, and `search` is the pair below.
        let (bias, segments, (pc, found)) = unsafe {
            let object = &*object;
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr, segments, &mut *search.cast::<(u64, Option<usize>)>())
        };
        let holds =
            |it: &libc::Elf64_Phdr| it.p_type == libc::PT_LOAD && pc.wrapping_sub(bias + it.p_vaddr) < it.p_memsz;
        if !segments.iter().any(holds) {
            return 0;
        }
        *found = segments.iter().find(|it| it.p_type == libc::PT_GNU_EH_FRAME).map(|it| (bias + it.p_vaddr) as usize);
        1
    }

    // glibc 2.35 has a way without the loader's lock. The header is the fifth word of its answer.
    if let Some(find_object) = super::hooks::find_object() {
        let mut answer = [0; 12];
        // SAFETY: the answer has the size of a `struct dl_find_object`.
        return (unsafe { find_object(pc, &mut answer) } == 0 && answer[4] != 0).then_some(answer[4]);
    }
    let mut search = (pc as u64, None::<usize>);
    // SAFETY: `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

fn read_rule(pc: usize) -> Option<Rule> {
    /// The tables state no size. They end themselves, long before this.
    const REACH: usize = 1 << 30;
    /// `DW_OP_breg6`, which an offset and `DW_OP_deref` follow.
    const FROM_BP: u8 = 0x76;
    // SAFETY: only entries that the tables lead to are read, as an exception would. Their object has a frame on this
    // stack, so it stays loaded.
    let table_at = |address: usize| unsafe { std::slice::from_raw_parts(address as *const u8, REACH) };

    let (header_address, pc) = (unwind_header(pc)?, pc as u64);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_address as u64);
    let header = EhFrameHdr::new(table_at(header_address), LittleEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let (section, bases) = (EhFrame::new(table_at(start as usize), LittleEndian), bases.set_eh_frame(start));
    let entry = header.table()?.fde_for_address(&section, &bases, pc, EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::<usize, SmallStorage>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;
    let saved = |register| row.registers().find(|(saved, _)| *saved == register).map(|(_, rule)| rule);
    let (base, distance) = match *row.cfa() {
        _ if !matches!(saved(X86_64::RA), Some(RegisterRule::Offset(_))) => (Base::Root, 0),
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (Base::Sp, offset),
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (Base::Bp, offset),
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(expression) => {
            let mut code = expression.get(&section).ok()?.0;
            code.read_u8().ok().filter(|&operation| operation == FROM_BP)?;
            (Base::SavedBelowBp, -code.read_sleb128().ok()?)
        }
    };
    let saved_bp = match saved(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => (-offset / WORD as i64).try_into().ok()?,
        _ => 0,
    };
    let function = (mix(entry.initial_address()) >> (64 - Rule::FUNCTION_BITS)) as u32;
    Some(Rule { base, distance: distance.try_into().ok()?, saved_bp, function })
}

fn rule_at(return_address: usize) -> Rule {
    /// A rule, and the rule xor its address, by which a torn entry shows.
    static CACHE: [[AtomicU64; 2]; 1 << CACHE_BITS] = [const { [const { AtomicU64::new(0) }; 2] }; 1 << CACHE_BITS];
    let key = return_address as u64;
    let [rule, check] = &CACHE[(mix(key) >> (64 - CACHE_BITS)) as usize];
    let mut bits = rule.load(Relaxed);
    if bits ^ check.load(Relaxed) != key {
        bits = read_rule(return_address.wrapping_sub(1)).unwrap_or(Rule::UNKNOWN).pack();
        rule.store(bits, Relaxed);
        check.store(bits ^ key, Relaxed);
    }
    Rule::unpack(bits)
}

/// Of a recursion only the innermost call is kept, or a tree would have a path for each node.
pub fn walk(thread: &Thread, Caller { sp: start, mut bp }: Caller) -> Path {
    let mut path = Path { len: 0, groups: 0, extent: 0, frames: [Frame::default(); MAX_PATH], is_whole: false };
    let (mut functions, mut slot) = ([0; MAX_PATH], start);
    let word = |address| thread.stack_word(start, address);
    let mut step = || {
        let return_address = word(slot).filter(|&address| address != 0)?;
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
            Base::Sp => slot + WORD + distance,
            Base::Bp => bp.checked_add(distance)?,
            Base::SavedBelowBp => word(bp.checked_sub(distance)?)?,
        };
        bp = match (rule.base, usize::from(rule.saved_bp)) {
            (Base::SavedBelowBp, _) => word(bp)?,
            (_, 0) => bp,
            (_, words) => word(end.checked_sub(words * WORD)?)?,
        };
        slot = end.checked_sub(WORD).filter(|&next| next > slot)?;
        Some(())
    };
    (0..MAX_STEPS).try_for_each(|_| step());
    // A thread's first frame follows from the one that it called.
    path.groups = (path.len - usize::from(path.is_whole && path.len > 1)).div_ceil(GROUP);
    let first = path.frames[0];
    path.frames[path.len..].fill(first);
    path
}
