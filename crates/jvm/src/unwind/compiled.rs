//! Frames of compiled methods.

use ascribe_model::Mode;
use ascribe_native::x86_64::{Moment, Recipe, Verdict, follows_call, simulate};
use ascribe_native::{Entered, Failure, RawFrame};

use super::{JavaUnwinder, Shape};
use crate::Jvm;
use crate::code_cache::Blob;
use crate::nmethod::Nmethod;

/// Code that has run this long, and has left the stack pointer alone for the last part, is in the method's body: no
/// barrier or intrinsic keeps extra words on the stack for longer.
const SETTLED_AFTER: usize = 64;
const CALM_FOR: usize = 24;
const BUDGET: usize = 400;

/// The frame at an arbitrary pc, which may be in a prologue, an epilogue or a barrier that has pushed registers.
fn simulated(unwinder: &JavaUnwinder<'_>, blob: &Blob, nmethod: &Nmethod, pc: u64) -> Option<Recipe> {
    simulate(unwinder.memory, blob.extent.clone(), pc, BUDGET, |moment, machine| {
        let in_body = match moment {
            Moment::Return | Moment::JumpAway => return Verdict::Found(machine.frameless()),
            // A switch, unless this is a stub or a method handle's linker on its way to another method.
            Moment::JumpTo(_) if pc >= nmethod.stubs_start || blob.frame_bytes == 0 => {
                return Verdict::Found(machine.frameless());
            }
            Moment::JumpTo(_) | Moment::DeadEnd => true,
            Moment::Call { returns_to, unwinds } => {
                !unwinds && nmethod.has_entry_at(returns_to.wrapping_sub(blob.code_start))
            }
            _ => machine.executed >= SETTLED_AFTER && machine.calm >= CALM_FOR,
        };
        if in_body { Verdict::Found(machine.fixed(blob.frame_bytes)) } else { Verdict::Continue }
    })
}

impl JavaUnwinder<'_> {
    /// The frames of the instruction that ends at `offset` or later, or else the method alone.
    fn inlined_frames(&mut self, blob: &Blob, nmethod: &Nmethod, offset: Option<u64>) -> Option<Box<[RawFrame]>> {
        let Jvm { layout, methods, definitions, .. } = &mut *self.jvm;
        // Living code keeps its methods alive, so the newest reading of them is the right one.
        let time = if blob.retired.get() { self.time } else { u64::MAX };
        let mut frame = |method, index, mode| {
            Some(methods.get(layout, self.memory, method, time, definitions)?.frame(index, mode, definitions))
        };
        let frames = offset.and_then(|offset| nmethod.frames(layout, self.memory, offset, &mut frame));
        let frames = frames.or_else(|| Some(vec![frame(nmethod.method, None, Mode::Compiled)?]))?;
        Some(frames.into_iter().map(RawFrame::Named).collect())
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
            return Err(Failure::BadFrame);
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
            recipes.extend((entered == Entered::Interrupted).then_some(Recipe::FRAMELESS));
            // JDK 8's inline x87 code keeps a few words on the stack for longer than any simulation looks.
            recipes.extend([8, 16, 24].map(|pushed| Recipe::fixed(blob.frame_bytes + pushed)));
            // Only a native method's wrapper keeps a frame pointer.
            recipes.extend((!nmethod.has_debug_info()).then_some(Recipe::FRAME_POINTER));
            recipes.dedup();
        }
        let frames = if is_between_methods { Some([].into()) } else { self.inlined_frames(blob, nmethod, described) };
        let frames = frames.ok_or(Failure::UnknownCode)?;
        Ok(Shape::Fixed { frames, recipes: recipes.into(), caller: Entered::FromManaged, on_failure: None })
    }
}
