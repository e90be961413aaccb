//! Frames of the template interpreter.

use std::ops::Range;

use ascribe_model::Mode;
use ascribe_native::arch::{Moment, Recipe, Register, Verdict, simulate};
use ascribe_native::{Cursor, Entered, Failure, Memory, RawFrame, Stack, Step, Walk};

use super::{FrameCache, JavaUnwinder};
use crate::arch::{self, BYTECODE_POINTER, LINK_WORDS, METHOD, METHOD_SLOT, RESERVES_OPERAND_STACK, SENDER_SP_SLOT};
use crate::layout::InterpreterLayout;
use crate::vm_structs::{Struct, text};

const ENTRY_BUDGET: usize = 300;
const EXIT_BUDGET: usize = 16;
const MAX_CODELETS: usize = 2000;

/// How far the interpreter has got with a frame. Only in `Running` does the frame pointer belong to it; elsewhere it is
/// whatever the caller left there, which may be an older interpreted frame's.
pub(super) enum Phase {
    /// The method is in a register.
    Entering(Recipe),
    Running,
    Leaving(Recipe),
    /// In an intrinsic's entry, which makes no frame.
    Frameless(Recipe),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Entry,
    IntrinsicEntry,
    Other,
}

/// The interpreter's pieces of code, in order.
#[derive(Default)]
pub(super) struct Codelets(Vec<(Range<u64>, Purpose)>);

impl Codelets {
    fn read(layout: &InterpreterLayout, memory: &dyn Memory) -> Option<Self> {
        let queue = memory.pointer(layout.queue)?;
        let mut start = memory.pointer(queue.wrapping_add(layout.buffer))?;
        let end = start.checked_add(memory.unsigned(queue.wrapping_add(layout.queue_end), 4)?)?;
        let mut codelets = Vec::new();
        while start < end && codelets.len() < MAX_CODELETS {
            let header = Struct::read(memory, start, 32);
            let next = start.checked_add(header.i32(layout.codelet_size)?.try_into().ok()?)?;
            let description = text(memory, start, layout.codelet_description).unwrap_or_default();
            let purpose = match description.strip_prefix("method entry point (kind = ") {
                Some(kind) if kind.starts_with("zerolocals") || kind.starts_with("native") => Purpose::Entry,
                Some(_) => Purpose::IntrinsicEntry,
                None => Purpose::Other,
            };
            codelets.push((start..next, purpose));
            start = next;
        }
        Some(Self(codelets))
    }

    fn at(&self, pc: u64) -> Option<(Range<u64>, Purpose)> {
        self.0.get(self.0.partition_point(|(code, _)| code.end <= pc)).filter(|(code, _)| code.contains(&pc)).cloned()
    }
}

/// The caller, if the path from `pc` builds the frame.
fn entering(memory: &dyn Memory, code: Range<u64>, pc: u64, sender_sp: Register) -> Option<Recipe> {
    simulate(memory, code, pc, ENTRY_BUDGET, |moment, machine| match moment {
        Moment::Enter => {
            let (pc, bp) = machine.frame_record();
            Verdict::Found(Recipe { pc, sp: machine.get(sender_sp), bp })
        }
        Moment::Leave | Moment::Call { .. } => Verdict::Abandon,
        _ => Verdict::Continue,
    })
}

/// The caller, if the path from `pc` returns without removing a frame first.
fn leaving(memory: &dyn Memory, code: Range<u64>, pc: u64, purpose: Purpose) -> Option<Recipe> {
    // An intrinsic's entry is all without a frame, and may call out on its way.
    let is_intrinsic = purpose == Purpose::IntrinsicEntry;
    simulate(memory, code, pc, if is_intrinsic { ENTRY_BUDGET } else { EXIT_BUDGET }, |moment, machine| match moment {
        Moment::Return => Verdict::Found(machine.frameless()),
        Moment::JumpTo(target) if arch::RETURNS_BY_JUMP || is_intrinsic => Verdict::Found(Recipe {
            pc: machine.get(target),
            sp: machine.get(Register::SP),
            bp: machine.get(Register::BP),
        }),
        Moment::Leave | Moment::Call { .. } if !is_intrinsic => Verdict::Abandon,
        _ => Verdict::Continue,
    })
}

fn caller_by(recipe: &Recipe, cursor: &Cursor, stack: &Stack<'_>) -> Result<Cursor, Failure> {
    let caller = |recipe: &Recipe| recipe.caller(&cursor.registers, stack, Entered::FromManaged);
    match caller(recipe) {
        Err(Failure::BadFrame) if RESERVES_OPERAND_STACK => caller(&Recipe { sp: Recipe::FRAMELESS.sp, ..*recipe }),
        result => result,
    }
}

impl JavaUnwinder<'_> {
    pub(super) fn study_interpreter(&mut self, pc: u64, entered: Entered) -> Option<Phase> {
        let codelets = &mut self.cache.codelets;
        if codelets.0.is_empty() {
            *codelets = Codelets::read(&self.cache.layout.interpreter, self.memory)?;
        }
        let (code, purpose) = codelets.at(pc)?;
        let phase = match (purpose, entered) {
            (Purpose::IntrinsicEntry, _) => {
                Some(Phase::Frameless(leaving(self.memory, code, pc, purpose).unwrap_or(Recipe::FRAMELESS)))
            }
            (_, Entered::Interrupted) => {
                let sender_sp = arch::sender_sp(self.cache.layout.version);
                let entering =
                    (purpose == Purpose::Entry).then(|| entering(self.memory, code.clone(), pc, sender_sp)).flatten();
                entering.map(Phase::Entering).or_else(|| leaving(self.memory, code, pc, purpose).map(Phase::Leaving))
            }
            _ => None,
        };
        Some(phase.unwrap_or(Phase::Running))
    }

    /// `bytecode_pointers` are candidates, of which the first inside the method counts. With `strict`, one must be.
    pub(super) fn interpreted_frame(
        &mut self,
        address: u64,
        bytecode_pointers: [Option<u64>; 2],
        strict: bool,
    ) -> Option<RawFrame> {
        let FrameCache { layout, methods, definitions, .. } = &mut *self.cache;
        for _ in 0..2 {
            let method = methods.get(layout, self.memory, address, self.time, definitions)?;
            let pointer = bytecode_pointers.into_iter().flatten().find(|pointer| method.bytecodes.contains(pointer));
            if pointer.is_some() || !strict || method.bytecodes.is_empty() {
                let index = pointer.map(|pointer| (pointer - method.bytecodes.start) as u16);
                return Some(RawFrame::Named(method.frame(index, Mode::Interpreted, definitions)));
            }
            methods.forget(address, self.time);
        }
        None
    }

    fn step_running(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        let registers = &cursor.registers;
        let bp = registers.bp().filter(|&bp| bp >= registers.sp()).ok_or(Failure::BadFrame)?;
        let is_interrupted = cursor.entered == Entered::Interrupted;
        // A slot that has not been pushed yet is still in its register.
        let slot = |index: i64, register| match bp.wrapping_add_signed(index * 8) {
            address if is_interrupted && address < registers.sp() => registers.get(register).ok_or(Failure::BadFrame),
            address => stack.word(address),
        };
        let (method, sender_sp) =
            (slot(METHOD_SLOT, METHOD)?, slot(SENDER_SP_SLOT, arch::sender_sp(self.cache.layout.version))?);
        let saved = slot(self.cache.layout.interpreter.bytecode_pointer_slot, BYTECODE_POINTER).ok();
        let pointers = [registers.get(BYTECODE_POINTER).filter(|_| is_interrupted), saved];
        let strict = cursor.entered == Entered::FromManaged;
        let Some(frame) = self.interpreted_frame(method, pointers, strict) else {
            return Err(Failure::BadFrame.because("an interpreted frame's method is unreadable, or lacks its bytecode"));
        };
        walk.frames.push(frame);
        let slots = [METHOD_SLOT, self.cache.layout.interpreter.bytecode_pointer_slot];
        walk.naming_slots.extend(slots.map(|index| bp.wrapping_add_signed(index * 8)));
        let frame_end = bp.wrapping_add_signed(LINK_WORDS * 8);
        let sender_sp = if RESERVES_OPERAND_STACK { sender_sp.max(frame_end) } else { sender_sp };
        if sender_sp <= bp {
            return Err(Failure::BadFrame.because("an interpreted frame's caller would lie below it"));
        }
        cursor.registers.forget();
        cursor.registers.place(stack.slot(bp, 1)?, sender_sp, Some(stack.word(bp)?));
        cursor.entered = Entered::FromManaged;
        Ok(Step::Caller)
    }

    pub(super) fn step_interpreted(
        &mut self,
        phase: &Phase,
        cursor: &mut Cursor,
        stack: &Stack<'_>,
        walk: &mut Walk,
    ) -> Result<Step, Failure> {
        match phase {
            Phase::Running => return self.step_running(cursor, stack, walk),
            Phase::Entering(recipe) => {
                let method = cursor.registers.get(METHOD);
                walk.frames.extend(method.and_then(|method| self.interpreted_frame(method, [None; 2], false)));
                *cursor = caller_by(recipe, cursor, stack)?;
            }
            Phase::Frameless(recipe) => *cursor = caller_by(recipe, cursor, stack)?,
            Phase::Leaving(recipe) => {
                // The same instructions also end calls into the JVM, under a frame that is still there.
                let still_running = Cursor { entered: Entered::FromNative, ..*cursor };
                let caller = caller_by(recipe, cursor, stack);
                let Ok(caller) = caller else { return self.step_running(cursor, stack, walk) };
                walk.or_else(still_running);
                *cursor = caller;
            }
        }
        Ok(Step::Caller)
    }
}
