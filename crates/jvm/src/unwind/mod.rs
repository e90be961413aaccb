//! The step from one frame of the JVM's generated code to its caller.

mod compiled;
mod frozen;
mod interpreted;
mod stub;

use std::rc::Rc;

use ascribe_native::x86_64::Recipe;
use ascribe_native::{Cursor, Entered, Failure, Memory, RawFrame, Stack, Step, Unwinder, Walk};
use rustc_hash::FxHashMap;

use crate::Jvm;
use crate::code_cache::{Blob, Kind};
pub use frozen::Chunk;

const MAX_CACHED_CALLS: usize = 100_000;
/// These take several times the room, and most are never met again.
const MAX_CACHED_OTHERS: usize = 14_000;

/// What is known about one pc, reached in one way.
struct Site {
    blob: Rc<Blob>,
    shape: Shape,
    /// The size of a compiled frame that has made a call, and has only that one way to its caller.
    calling_frame: Option<u32>,
}

enum Shape {
    /// Frames that the pc alone decides, innermost first, and the ways to the caller, the likeliest first.
    Fixed {
        frames: Box<[RawFrame]>,
        recipes: Box<[Recipe]>,
        caller: Entered,
        on_failure: Option<Failure>,
    },
    /// The return address was replaced, and the real one lies this far above the stack pointer.
    Deoptimized(i32),
    Interpreted(interpreted::Phase),
    /// The return address of a virtual thread's oldest thawed frame.
    ReturnBarrier,
}

#[derive(Default)]
pub(crate) struct Cache {
    /// By how the pc was reached.
    sites: [FxHashMap<u64, Rc<Site>>; 3],
    codelets: interpreted::Codelets,
}

pub struct JavaUnwinder<'a> {
    jvm: &'a mut Jvm,
    memory: &'a dyn Memory,
    time: u64,
    frozen: &'a [Chunk],
    /// Why the walk is likely to fail, if it does.
    suspicion: Option<Failure>,
}

impl<'a> JavaUnwinder<'a> {
    pub(crate) fn new(jvm: &'a mut Jvm, memory: &'a dyn Memory, time: u64, frozen: &'a [Chunk]) -> Self {
        Self { jvm, memory, time, frozen, suspicion: None }
    }

    /// A better reason for a failed walk than that some frame was invalid.
    pub fn explain(&self, failure: Failure) -> Failure {
        self.suspicion.filter(|_| failure != Failure::Cut).unwrap_or(failure)
    }

    fn study(&mut self, pc: u64, entered: Entered) -> Result<Site, Failure> {
        let blob = self.jvm.code.blob_at(&self.jvm.layout, self.memory, pc).ok_or(Failure::UnknownCode)?;
        // Even a pc that does not fit the blob may only show that the blob is out of date.
        self.jvm.code.rely_on(&blob);
        let shape = match &blob.kind {
            Kind::Compiled(nmethod) => self.study_compiled(&blob, nmethod, pc, entered)?,
            Kind::Interpreter => Shape::Interpreted(self.study_interpreter(pc, entered).ok_or(Failure::UnknownCode)?),
            Kind::Stub(name) => self.study_stub(&blob, name, pc, entered)?,
        };
        let is_plain = matches!(&shape, Shape::Fixed { recipes, caller: Entered::FromManaged, on_failure: None, .. }
            if **recipes == [Recipe::fixed(blob.frame_bytes)]);
        let calling_frame = (is_plain && blob.frame_bytes >= 16).then_some(blob.frame_bytes as u32);
        Ok(Site { blob, shape, calling_frame })
    }

    #[inline]
    fn site(&mut self, pc: u64, entered: Entered) -> Result<Rc<Site>, Failure> {
        if let Some(site) = self.jvm.frames.sites[entered as usize].get(&pc).filter(|site| !site.blob.retired.get()) {
            self.jvm.code.rely_on(&site.blob);
            return Ok(site.clone());
        }
        let site = Rc::new(self.study(pc, entered)?);
        let sites = &mut self.jvm.frames.sites[entered as usize];
        if sites.len() >= if entered == Entered::FromManaged { MAX_CACHED_CALLS } else { MAX_CACHED_OTHERS } {
            sites.clear();
        }
        sites.insert(pc, site.clone());
        Ok(site)
    }

    /// Does what `step` would for as long as the frames are compiled ones that it has seen before, which most are.
    fn pass_known_calls(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) {
        if cursor.entered != Entered::FromManaged {
            return;
        }
        let Jvm { frames: Cache { sites, .. }, code, .. } = &mut *self.jvm;
        let (mut pc, mut sp) = (cursor.registers.pc(), cursor.registers.sp());
        while let Some(site) = sites[Entered::FromManaged as usize].get(&pc)
            && let Site { blob, shape: Shape::Fixed { frames, .. }, calling_frame: Some(bytes) } = &**site
            && !blob.retired.get()
            && let Some(caller_sp) = sp.checked_add((*bytes).into())
            && let Ok(caller_pc) = stack.slot(caller_sp, -1)
        {
            code.rely_on(blob);
            walk.trail.push((sp, pc));
            frames.iter().for_each(|&frame| walk.frames.push(frame));
            (pc, sp) = (caller_pc, caller_sp);
        }
        let bp = if sp == cursor.registers.sp() { cursor.registers.bp() } else { stack.slot(sp, -2).ok() };
        cursor.registers.place(pc, sp, bp);
    }

    /// The frame through which native code called Java. It notes where the Java frames before that native code are.
    fn leave_java(&self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        const CALL_WRAPPER_SLOT: i64 = -6;
        const LARGEST_WRAPPER_DISTANCE: u64 = 4096;
        let anchors = &self.jvm.layout.anchor;
        let bp = cursor.registers.bp().filter(|&bp| bp >= cursor.registers.sp()).ok_or(Failure::BadFrame)?;
        let wrapper = stack.slot(bp, CALL_WRAPPER_SLOT)?;
        if wrapper.wrapping_sub(bp) > LARGEST_WRAPPER_DISTANCE {
            return Err(Failure::BadFrame);
        }
        let anchor = wrapper.wrapping_add(anchors.in_call_wrapper);
        walk.resume = anchors.cursor(anchor, |address| stack.word(address).ok()).ok_or(Failure::Cut)?;
        if walk.resume.is_none() {
            walk.runtime_root = Some(walk.frames.len());
        }
        *cursor = Recipe::FRAME_POINTER.caller(&cursor.registers, stack, Entered::FromNative)?;
        Ok(Step::Caller)
    }
}

impl Unwinder for JavaUnwinder<'_> {
    #[inline]
    fn owns(&self, pc: u64) -> bool {
        self.jvm.code.contains(pc)
    }

    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        let pc = cursor.registers.pc();
        if pc == self.jvm.layout.call_stub_return {
            return self.leave_java(cursor, stack, walk);
        }
        let site = self.site(pc, cursor.entered)?;
        walk.resume = None;
        match &site.shape {
            Shape::Fixed { frames, recipes, caller, on_failure } => {
                walk.frames.extend_from_slice(frames);
                self.suspicion = self.suspicion.or(*on_failure);
                if let [only] = &**recipes {
                    *cursor = only.caller(&cursor.registers, stack, *caller)?;
                    self.pass_known_calls(cursor, stack, walk);
                    return Ok(Step::Caller);
                }
                let candidates: Vec<_> =
                    recipes.iter().map(|it| it.caller(&cursor.registers, stack, *caller)).collect();
                walk.choose(cursor, &candidates)
            }
            Shape::Deoptimized(offset) => {
                let (sp, bp) = (cursor.registers.sp(), cursor.registers.bp());
                let original = stack.word(sp.wrapping_add_signed((*offset).into()))?;
                if !site.blob.extent.contains(&original) {
                    return Err(Failure::Deoptimizing);
                }
                cursor.registers.place(original, sp, bp);
                Ok(Step::Caller)
            }
            Shape::Interpreted(phase) => self.step_interpreted(phase, cursor, stack, walk),
            Shape::ReturnBarrier => self.step_over_barrier(cursor, stack, walk),
        }
    }
}
