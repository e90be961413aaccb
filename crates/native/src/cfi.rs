//! DWARF call frame information: from `.eh_frame` or `.debug_frame` to a rule, and from a rule to the caller.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use crate::arch::{Register, Registers, UNWIND_VENDOR, code_address, signal};
use crate::symbols::{Section, debug_section};
use crate::{Cursor, Entered, Failure, Module, Stack, Step};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Functions' start addresses in order, with the offsets of their entries.
type Index = Vec<(u64, usize)>;

#[derive(Default)]
pub(crate) struct UnwindTables {
    bases: BaseAddresses,
    header: Range<usize>,
    eh_frame: Range<usize>,
    /// For a file without `.eh_frame_hdr`, such as a static executable.
    eh_frame_index: OnceLock<Index>,
    debug_frame: OnceLock<Option<(Section, Index)>>,
}

#[derive(Clone, Debug)]
enum Place {
    Sum(Register, i64),
    Expression(Box<[u8]>),
}

#[derive(Clone, Debug)]
enum Saved {
    Nowhere,
    /// At this offset from the canonical frame address.
    At(i64),
    AtExpression(Box<[u8]>),
    In(Place),
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub function: Range<u64>,
    frame_address: Place,
    saved: Vec<(Register, Saved)>,
    pub is_signal_frame: bool,
}

fn index<'a>(section: &impl UnwindSection<Slice<'a>>, bases: &BaseAddresses) -> Index {
    let (mut entries, mut index) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(|section, bases, offset| section.cie_from_offset(bases, offset))
        {
            index.push((function.initial_address(), function.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn search(index: &Index, address: u64) -> Option<usize> {
    index[..index.partition_point(|&(start, _)| start <= address)].last().map(|&(_, offset)| offset)
}

fn register(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < Register::COUNT).then_some(Register(register.0 as u8))
}

fn rule_in<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: usize,
    address: u64,
) -> Option<Rule> {
    let entry =
        section.fde_from_offset(bases, entry.into(), S::cie_from_offset).ok().filter(|it| it.contains(address))?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    let code = |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice().into());
    let frame_address = match row.cfa() {
        CfaRule::RegisterAndOffset { register: base, offset } => Place::Sum(register(*base)?, *offset),
        CfaRule::Expression(expression) => Place::Expression(code(expression)?),
    };
    let saved = row.registers().filter_map(|(number, rule)| {
        let saved = match rule {
            RegisterRule::SameValue => return None,
            RegisterRule::Offset(offset) => Saved::At(*offset),
            RegisterRule::Register(other) => Saved::In(Place::Sum(register(*other)?, 0)),
            RegisterRule::Expression(expression) => Saved::AtExpression(code(expression)?),
            RegisterRule::ValExpression(expression) => Saved::In(Place::Expression(code(expression)?)),
            _ => Saved::Nowhere,
        };
        Some((register(*number)?, saved))
    });
    let mut saved: Vec<_> = saved.collect();
    let returns_through = register(entry.cie().return_address_register())?;
    if returns_through != Register::PC {
        match saved.iter_mut().find(|(register, _)| *register == returns_through) {
            Some((register, _)) => *register = Register::PC,
            None => saved.push((Register::PC, Saved::In(Place::Sum(returns_through, 0)))),
        }
    }
    let function = entry.initial_address()..entry.end_address();
    Some(Rule { function, frame_address, saved, is_signal_frame: entry.is_signal_trampoline() })
}

impl UnwindTables {
    pub fn locate(module: &Module) -> Self {
        let mut tables = Self::default();
        let mut eh_frame = module.section(".eh_frame").map(|section| section.start);
        if let Some((address, _)) = module.segment(object::elf::PT_GNU_EH_FRAME) {
            tables.header = module.range_from(address).unwrap_or_default();
            tables.bases = tables.bases.set_eh_frame_hdr(address);
            let header = EhFrameHdr::new(&module.bytes[tables.header.clone()], LittleEndian).parse(&tables.bases, 8);
            eh_frame = eh_frame.or_else(|| header.ok()?.eh_frame_ptr().direct().ok());
        }
        if let Some(address) = eh_frame {
            tables.eh_frame = module.range_from(address).unwrap_or_default();
            tables.bases = tables.bases.set_eh_frame(address);
        }
        tables
    }

    fn in_eh_frame(&self, module: &Module, address: u64) -> Option<Rule> {
        let mut section = EhFrame::new(&module.bytes[self.eh_frame.clone()], LittleEndian);
        section.set_vendor(UNWIND_VENDOR);
        let header = EhFrameHdr::new(&module.bytes[self.header.clone()], LittleEndian).parse(&self.bases, 8).ok();
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let pointer = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                pointer.checked_sub(self.bases.eh_frame.section?)? as usize
            }
            None => search(self.eh_frame_index.get_or_init(|| index(&section, &self.bases)), address)?,
        };
        rule_in(&section, &self.bases, entry, address)
    }

    fn in_debug_frame(&self, module: &Module, address: u64) -> Option<Rule> {
        let loaded = self.debug_frame.get_or_init(|| {
            let bytes = debug_section(&module.bytes, ".debug_frame")?;
            let index = index(&DebugFrame::new(&bytes, LittleEndian), &self.bases);
            Some((bytes, index))
        });
        let (bytes, index) = loaded.as_ref()?;
        let mut section = DebugFrame::new(bytes, LittleEndian);
        section.set_vendor(UNWIND_VENDOR);
        rule_in(&section, &self.bases, search(index, address)?, address)
    }
}

impl Module {
    pub(crate) fn unwind_rule(&self, address: u64) -> Option<Rule> {
        self.unwind_tables.in_eh_frame(self, address).or_else(|| self.unwind_tables.in_debug_frame(self, address))
    }
}

fn evaluate(code: &[u8], pushed: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Result<u64, Failure> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Evaluation::new(Slice::new(code, LittleEndian), encoding);
    evaluation.set_max_iterations(100);
    if let Some(value) = pushed {
        evaluation.set_initial_value(value);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| Failure::NoUnwindInfo)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register: number, .. } => {
                let value = register(number).and_then(|register| registers.get(register)).ok_or(Failure::BadFrame)?;
                evaluation.resume_with_register(gimli::Value::Generic(value))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(gimli::Value::Generic(stack.word(address)?))
            }
            _ => return Err(Failure::NoUnwindInfo),
        };
    }
    match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(gimli::Location::Address { address }) => Ok(*address),
        _ => Err(Failure::NoUnwindInfo),
    }
}

impl Place {
    fn value(&self, pushed: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Result<u64, Failure> {
        match self {
            Self::Sum(base, offset) => Ok(registers.get(*base).ok_or(Failure::BadFrame)?.wrapping_add_signed(*offset)),
            Self::Expression(code) => evaluate(code, pushed, registers, stack),
        }
    }
}

impl Rule {
    /// Of a signal trampoline at `address`, where the kernel has saved the registers in the order of their numbers.
    pub fn of_bare_signal_return(address: u64) -> Self {
        let slot = |number: u8| (Register(number), Saved::At(signal::REGISTERS as i64 + 8 * i64::from(number)));
        let saved = (0..Register::COUNT as u8).map(slot).collect();
        Self {
            function: address..address + 1,
            frame_address: Place::Sum(Register::SP, 0),
            saved,
            is_signal_frame: true,
        }
    }

    /// Whether the return address is in a register whose value is not known.
    pub fn lacks_return_address(&self, registers: &Registers) -> bool {
        self.saved.iter().any(|saved| match saved {
            (Register::PC, Saved::In(Place::Sum(link, _))) => registers.get(*link).is_none(),
            _ => false,
        })
    }

    /// The stack pointer of a frame whose frame pointer is `bp`. A frame that is found by that needs no exact one.
    pub fn stack_pointer_from(&self, bp: u64) -> Option<u64> {
        let Place::Sum(Register::SP, size) = self.frame_address else { return Some(bp) };
        self.saved.iter().find_map(|saved| match saved {
            (Register::BP, Saved::At(offset)) => Some(bp.wrapping_add_signed(-offset - size)),
            _ => None,
        })
    }

    pub fn needs_frame_pointer(&self) -> bool {
        matches!(self.frame_address, Place::Sum(Register::BP, _))
    }

    /// The register that the frame is found by, if callees are free to change it.
    pub fn scratch_base(&self) -> Option<Register> {
        let Place::Sum(base, _) = self.frame_address else { return None };
        (base != Register::SP && !base.survives_calls()).then_some(base)
    }

    pub fn apply(&self, cursor: &mut Cursor, stack: &Stack<'_>) -> Result<Step, Failure> {
        let callee = cursor.registers;
        // A thread's first function says that it has no return address.
        if !self.saved.iter().any(|(register, saved)| *register == Register::PC && !matches!(saved, Saved::Nowhere)) {
            return Ok(Step::Root);
        }
        let frame_address = self.frame_address.value(None, &callee, stack)?;
        let caller = &mut cursor.registers;
        caller.keep_callee_saved();
        caller.set(Register::SP, Some(frame_address));
        for (register, saved) in &self.saved {
            // An epilogue's rule still names the slots that it has popped, which lie below the copy.
            let load = |slot: u64| match callee.get(*register) {
                Some(popped) if slot < callee.sp() && *register != Register::PC => Ok(popped),
                _ => stack.word(slot),
            };
            let value = match saved {
                Saved::Nowhere => Err(Failure::BadFrame),
                Saved::At(offset) => load(frame_address.wrapping_add_signed(*offset)),
                Saved::AtExpression(code) => evaluate(code, Some(frame_address), &callee, stack).and_then(load),
                Saved::In(place) => place.value(Some(frame_address), &callee, stack),
            };
            caller.set(*register, if *register == Register::PC { Some(code_address(value?)) } else { value.ok() });
        }
        if caller.sp() < callee.sp() && !self.is_signal_frame {
            return Err(Failure::BadFrame);
        }
        cursor.entered = if self.is_signal_frame { Entered::Interrupted } else { Entered::FromNative };
        Ok(if caller.pc() == 0 { Step::Root } else { Step::Caller })
    }
}
