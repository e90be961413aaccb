//! The frames that a virtual thread left in the heap when it last yielded.
//!
//! In a stack chunk, pointers into the stack are distances in words. The oldest frame of one chunk is called by the
//! youngest of the next, whatever its own return slot holds.

use ascribe_model::{Mode, Symbol, SymbolKind};
use ascribe_native::arch::{Registers, code_address};
use ascribe_native::{Cursor, Entered, Failure, RawFrame, Stack, Step, Unwinder, Walk};
use ascribe_wire::FrozenChunk;

use super::{FrameCache, JavaUnwinder, Shape};
use crate::arch::{ENTRY_FRAME_WORDS, LINK_WORDS, LOCALS_SLOT, METHOD_SLOT, SENDER_SP_SLOT};
use crate::code_cache::Kind;

const SEARCHED_WORDS: i64 = 1024;

/// Positions are indexes of words in the chunk's stack.
struct Chunk<'a>(&'a FrozenChunk);

impl Chunk<'_> {
    fn word(&self, position: i64) -> Option<u64> {
        self.0.words.get(usize::try_from(position.checked_add(LINK_WORDS - i64::from(self.0.sp))?).ok()?).copied()
    }

    /// `base` plus the distance that the word at `position` holds.
    fn relative(&self, base: i64, position: i64) -> Option<i64> {
        Some(base + i64::from(i32::try_from(self.word(position)? as i64).ok()?))
    }
}

impl JavaUnwinder<'_> {
    /// Returns the `Method*` of the chunk's oldest frame.
    fn walk_chunk(&mut self, chunk: &FrozenChunk, frames: &mut Vec<RawFrame>) -> Option<u64> {
        let mut oldest_method = 0;
        let bottom = i64::from(chunk.bottom);
        let (mut sp, mut unextended_sp) = (i64::from(chunk.sp), i64::from(chunk.sp));
        let chunk = Chunk(chunk);
        while sp < bottom - LINK_WORDS {
            let pc = chunk.word(sp - 1).map(code_address).filter(|&pc| self.owns(pc))?;
            // A thread that was preempted on a monitor has a stub on top.
            let mut site = self.site(pc, Entered::FromManaged).or_else(|_| self.site(pc, Entered::FromNative)).ok()?;
            if let Shape::Deoptimized(offset) = site.shape {
                site = self.site(chunk.word(unextended_sp + i64::from(offset / 8))?, Entered::FromManaged).ok()?;
            }
            let callers_sp = match &site.shape {
                Shape::Fixed { frames: inlined, .. } => {
                    frames.extend_from_slice(inlined);
                    if let Kind::Compiled(nmethod) = &site.blob.kind {
                        oldest_method = nmethod.method;
                    }
                    unextended_sp += i64::from(site.blob.frame_bytes / 8);
                    unextended_sp
                }
                Shape::Interpreted(_) => {
                    let fp = chunk.relative(sp - LINK_WORDS, sp - LINK_WORDS)?;
                    let pointer = chunk.word(fp + self.cache.layout.interpreter.bytecode_pointer_slot);
                    oldest_method = chunk.word(fp + METHOD_SLOT)?;
                    frames.push(self.interpreted_frame(oldest_method, [pointer, None], true)?);
                    if chunk.relative(fp, fp + LOCALS_SLOT)? + 1 >= bottom {
                        break;
                    }
                    unextended_sp = chunk.relative(fp, fp + SENDER_SP_SLOT)?;
                    fp + LINK_WORDS
                }
                Shape::Deoptimized(_) | Shape::ReturnBarrier => return None,
            };
            sp = Some(callers_sp).filter(|&callers| callers > sp)?;
        }
        Some(oldest_method)
    }

    /// Adds the frozen frames, and goes on with the carrier's.
    pub(super) fn step_over_barrier(
        &mut self,
        cursor: &mut Cursor,
        stack: &Stack<'_>,
        walk: &mut Walk,
    ) -> Result<Step, Failure> {
        let frame = |name: &str| {
            Symbol::new(
                SymbolKind::Java,
                format!("jdk.internal.vm.Continuation.{name}"),
                "",
                "jdk/internal/vm/Continuation.java",
            )
        };
        let thawed = walk.frames.len();
        let chunks = self.frozen;
        let oldest = chunks.iter().try_fold(0, |_, chunk| self.walk_chunk(chunk, &mut walk.frames));
        let FrameCache { layout, methods, definitions, .. } = &mut *self.cache;
        let oldest = oldest.and_then(|method| methods.get(layout, self.memory, method, self.time, definitions));
        // Otherwise the copy was cut, or a collector was moving the chunks.
        if oldest.is_none_or(|method| method.symbol != frame("enter").id) {
            walk.frames.truncate(thawed);
            self.suspicion = Some(Failure::FrozenFrames);
            return Err(Failure::FrozenFrames);
        }
        walk.frames.push(RawFrame::Named(self.cache.definitions.define(frame("enterSpecial"), 0, Mode::Compiled)));

        let above_barrier = cursor.registers.sp().next_multiple_of(16);
        let carrier = |words: i64| {
            let sp = above_barrier.wrapping_add_signed(words * 8);
            let pc = stack.slot(sp, -1).ok().map(code_address).filter(|&pc| self.owns(pc))?;
            Some(Ok(Cursor {
                registers: Registers::frame(pc, sp, stack.slot(sp, -2).ok()),
                entered: Entered::FromManaged,
            }))
        };
        let candidates: Vec<_> = (ENTRY_FRAME_WORDS..SEARCHED_WORDS).step_by(2).filter_map(carrier).take(3).collect();
        walk.choose(cursor, &candidates)
    }
}
