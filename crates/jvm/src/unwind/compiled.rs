//! Frames of compiled methods.

use std::collections::{BTreeSet, VecDeque};

use ascribe_model::{Diagnostic, Frame, Id, Mode, Symbol, marker};
use ascribe_native::arch::{Moment, Recipe, Verdict, follows_call, simulate};
use ascribe_native::{Entered, Failure, RawFrame};

use super::{FrameCache, JavaUnwinder, Shape};
use crate::arch::PUSHED_BYTES;
use crate::calls::Call;
use crate::code_cache::Blob;
use crate::nmethod::Nmethod;

/// Code that has run this long, and has left the stack pointer alone for the last part, is in the method's body: no
/// barrier or intrinsic keeps extra words on the stack for longer.
const SETTLED_AFTER: usize = 64;
const CALM_FOR: usize = 24;
const BUDGET: usize = 400;
/// In bytecodes: the default of `-XX:FreqInlineSize`.
const LARGEST_INLINED: u64 = 325;
/// The nearest are listed first.
const MOST_CALLEES: usize = 64;

/// The frame at an arbitrary pc, which may be in a prologue, an epilogue or a barrier that has pushed registers.
fn simulated(unwinder: &JavaUnwinder<'_>, blob: &Blob, nmethod: &Nmethod, pc: u64) -> Option<Recipe> {
    let mut at_first_dead_end = None;
    let found = simulate(unwinder.memory, blob.extent.clone(), pc, BUDGET, |moment, machine| {
        let in_body = match moment {
            Moment::Return | Moment::JumpAway => return Verdict::Found(machine.frameless()),
            // A switch, unless this is a stub or a method handle's linker on its way to another method.
            Moment::JumpTo(_) if pc >= nmethod.stubs_start || blob.frame_bytes == 0 => {
                return Verdict::Found(machine.frameless());
            }
            Moment::JumpTo(_) => true,
            // The loops of `String.indexOf` run with words pushed, so only a loop's exits show the frame.
            Moment::DeadEnd => {
                at_first_dead_end.get_or_insert_with(|| machine.fixed(blob.frame_bytes));
                false
            }
            Moment::Call { returns_to, unwinds } => {
                !unwinds && nmethod.has_entry_at(returns_to.wrapping_sub(blob.code_start))
            }
            _ => machine.executed >= SETTLED_AFTER && machine.calm >= CALM_FOR,
        };
        if in_body { Verdict::Found(machine.fixed(blob.frame_bytes)) } else { Verdict::Continue }
    });
    found.or(at_first_dead_end)
}

impl JavaUnwinder<'_> {
    /// Of coarse code, only the compiled method itself is sure, and not its line.
    fn sure_frames(&mut self, blob: &Blob, nmethod: &Nmethod) -> Option<Vec<Id>> {
        let FrameCache { layout, methods, definitions, .. } = &mut *self.cache;
        let time = if blob.retired.get() { self.time } else { u64::MAX };
        let method = methods.get(layout, self.memory, nmethod.method, time, definitions)?;
        let own = Frame::new(method.symbol, 0, Mode::Compiled);
        definitions.frames.push(own);
        if !method.may_call(self.memory) {
            return Some(vec![own.id]);
        }
        let mut get = |address| methods.get(layout, self.memory, address, time, definitions);
        let mut callers = VecDeque::from([method.clone()]);
        callers.extend(nmethod.metadata(self.memory).into_iter().filter_map(&mut get));
        let mut inlined: BTreeSet<String> = callers.iter().map(|it| it.name.to_string()).collect();
        while let Some(caller) = callers.pop_front().filter(|_| inlined.len() < MOST_CALLEES) {
            for Call { name, target } in caller.calls(layout, self.memory) {
                match get(target).filter(|callee| !callee.bytecodes.is_empty()) {
                    Some(callee) if callee.bytecodes.end - callee.bytecodes.start > LARGEST_INLINED => {}
                    Some(callee) => {
                        if inlined.insert(callee.name.to_string()) {
                            callers.push_back(callee);
                        }
                    }
                    None => _ = inlined.insert(name),
                }
            }
        }
        inlined.remove(&*method.name);
        if !inlined.is_empty() {
            let message = format!("{}: {}", method.name, Vec::from_iter(inlined).join(", "));
            definitions.diagnostics.push(Diagnostic::info(Diagnostic::INLINED_METHODS, message));
        }
        Some(vec![definitions.define(Symbol::marker(marker::INLINED_CODE), 0, Mode::Plain), own.id])
    }

    /// The frames of the instruction that ends at `offset` or later, or else the method alone.
    fn inlined_frames(&mut self, blob: &Blob, nmethod: &Nmethod, offset: Option<u64>) -> Option<Box<[RawFrame]>> {
        let FrameCache { layout, methods, definitions, .. } = &mut *self.cache;
        // Living code keeps its methods alive, so the newest reading of them is the right one.
        let time = if blob.retired.get() { self.time } else { u64::MAX };
        let mut frame = |method, index, mode| {
            Some(methods.get(layout, self.memory, method, time, definitions)?.frame(index, mode, definitions))
        };
        let frames = offset.and_then(|offset| nmethod.frames(layout, self.memory, offset, &mut frame));
        let frames = frames.or_else(|| Some(vec![frame(nmethod.method, None, Mode::Compiled)?]))?;
        Some(frames.into_iter().map(RawFrame::Named).collect())
    }

    fn skip_strays(&mut self, nmethod: &Nmethod, offset: u64) -> u64 {
        let FrameCache { layout, methods, definitions, .. } = &mut *self.cache;
        nmethod.skip_strays(layout, self.memory, offset, |method, index| {
            let method = methods.get(layout, self.memory, method, self.time, definitions);
            method.is_some_and(|method| method.calls_at(index, self.memory))
        })
    }

    pub(super) fn study_compiled(
        &mut self,
        blob: &Blob,
        nmethod: &Nmethod,
        pc: u64,
        entered: Entered,
    ) -> Result<Shape, Failure> {
        if nmethod.has_debug_info() && nmethod.deopt_handlers.contains(&pc) {
            return Ok(Shape::Deoptimized(nmethod.original_pc_offset));
        }
        let offset = pc.checked_sub(blob.code_start).ok_or(Failure::BadFrame)?;
        let is_possible = match entered {
            Entered::Interrupted => true,
            Entered::FromManaged if nmethod.has_debug_info() => nmethod.has_entry_at(offset),
            _ => nmethod.has_entry_at(offset) || follows_call(self.memory, pc),
        };
        if !is_possible {
            return Err(Failure::BadFrame.because("a return address in a compiled method follows no call"));
        }

        let whole = Recipe::fixed(blob.frame_bytes);
        let mut recipes = vec![whole];
        let mut is_between_methods = false;
        let mut described = Some(offset + u64::from(entered == Entered::Interrupted));
        if entered != Entered::FromManaged {
            let simulated = simulated(self, blob, nmethod, pc);
            // While the frame is missing, the next debug entry may belong to any inlined method.
            if simulated.is_some_and(|recipe| recipe.has_smaller_frame_than(&whole)) {
                described = None;
                // The stub of one of its calls, which its own frame has made.
                is_between_methods = pc >= nmethod.stubs_start && nmethod.has_debug_info();
            }
            recipes = simulated.into_iter().chain([whole]).collect();
            if entered == Entered::Interrupted {
                recipes.push(Recipe::FRAMELESS);
            }
            recipes.extend(PUSHED_BYTES.map(|pushed| Recipe::fixed(blob.frame_bytes + pushed)));
            // Only a native method's wrapper keeps a frame pointer.
            if !nmethod.has_debug_info() {
                recipes.push(Recipe::FRAME_POINTER);
            }
            recipes.dedup();
        }
        let is_at_call = entered != Entered::Interrupted && nmethod.has_entry_at(offset);
        let frames = if is_between_methods {
            Some([].into())
        } else if nmethod.is_coarse && described.is_some() && !is_at_call {
            let frames = nmethod.sure_frames.get_or_init(|| self.sure_frames(blob, nmethod));
            frames.as_ref().map(|frames| frames.iter().copied().map(RawFrame::Named).collect())
        } else {
            let described = described.map(|offset| if is_at_call { offset } else { self.skip_strays(nmethod, offset) });
            self.inlined_frames(blob, nmethod, described)
        };
        let frames = frames.ok_or_else(|| Failure::UnknownCode.because("a compiled method's name is unreadable"))?;
        Ok(Shape::Fixed { frames, recipes: recipes.into(), caller: Entered::FromManaged, on_failure: None })
    }
}
