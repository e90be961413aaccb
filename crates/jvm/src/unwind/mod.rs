//! The step from one frame of the JVM's generated code to its caller.

mod compiled;
mod frozen;
mod interpreted;
mod stub;

use std::rc::Rc;
use std::sync::Arc;

use ascribe_model::Batch;
use ascribe_native::arch::Recipe;
use ascribe_native::{Cursor, Entered, Failure, Memory, RawFrame, Stack, Step, Unwinder, Walk};
use ascribe_wire::FrozenChunk;
use rustc_hash::FxHashMap;

use crate::arch::CALL_WRAPPER_SLOT;
use crate::code_cache::{Blob, CodeCache, Kind};
use crate::jvm::Jvm;
use crate::layout::Layout;
use crate::method::{Methods, Unloading};
use crate::stub_names::StubNames;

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

/// What one thread's walks have learnt about a JVM's code.
pub struct FrameCache {
    layout: Arc<Layout>,
    code: CodeCache,
    methods: Methods,
    stub_names: StubNames,
    /// By how the pc was reached.
    sites: [FxHashMap<u64, Rc<Site>>; 3],
    codelets: interpreted::Codelets,
    /// The symbols and frames that walks have named, until the caller takes them.
    pub definitions: Batch,
}

impl FrameCache {
    pub fn new(jvm: &Jvm) -> Self {
        Self {
            layout: jvm.layout.clone(),
            code: CodeCache::new(jvm.code_heaps.clone()),
            methods: Methods::default(),
            stub_names: StubNames::new(jvm.structs()),
            sites: Default::default(),
            codelets: interpreted::Codelets::default(),
            definitions: Batch::default(),
        }
    }

    /// Call it before walking samples that were all taken before `now`.
    pub fn begin_batch(&mut self, unloading: Unloading, now: u64) {
        self.methods.observe_unloading(unloading, now);
        self.code.begin_batch(now);
    }

    /// Walks the frames of a sample that was taken at `time`, with what its virtual thread had `frozen` then.
    pub fn unwinder<'a>(
        &'a mut self,
        memory: &'a dyn Memory,
        time: u64,
        frozen: &'a [FrozenChunk],
    ) -> JavaUnwinder<'a> {
        JavaUnwinder { cache: self, memory, time, frozen, suspicion: None }
    }

    /// Whether walks have met a new class loader since the last call. Its classes may be unloaded at any time.
    pub fn take_new_loader(&mut self) -> bool {
        self.methods.take_new_loader()
    }

    /// Checks that the compiled methods that walks have used since the last call are still the ones in the JVM. If
    /// one was replaced, those walks must be repeated.
    pub fn confirm(&mut self, memory: &dyn Memory) -> bool {
        self.code.confirm(&self.layout, memory)
    }
}

pub struct JavaUnwinder<'a> {
    cache: &'a mut FrameCache,
    memory: &'a dyn Memory,
    time: u64,
    frozen: &'a [FrozenChunk],
    /// Why the walk is likely to fail, if it does.
    suspicion: Option<Failure>,
}

impl JavaUnwinder<'_> {
    fn study(&mut self, pc: u64, entered: Entered) -> Result<Site, Failure> {
        let Some(blob) = self.cache.code.blob_at(&self.cache.layout, self.memory, pc) else {
            return Err(Failure::UnknownCode.because("the code cache has no readable blob at the pc"));
        };
        // Even a pc that does not fit the blob may only show that the blob is out of date.
        self.cache.code.rely_on(&blob);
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
        if let Some(site) = self.cache.sites[entered as usize].get(&pc).filter(|site| !site.blob.retired.get()) {
            self.cache.code.rely_on(&site.blob);
            return Ok(site.clone());
        }
        let site = Rc::new(self.study(pc, entered)?);
        let sites = &mut self.cache.sites[entered as usize];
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
        let FrameCache { sites, code, .. } = &mut *self.cache;
        let (mut pc, mut sp) = (cursor.registers.pc(), cursor.registers.sp());
        while let Some(site) = sites[Entered::FromManaged as usize].get(&pc)
            && let Site { blob, shape: Shape::Fixed { frames, .. }, calling_frame: Some(bytes) } = &**site
            && !blob.retired.get()
            && let Some(caller_sp) = sp.checked_add((*bytes).into())
            && let Ok(caller_pc) = stack.slot(caller_sp, -1)
        {
            code.rely_on(blob);
            walk.trail.push((sp, pc));
            for &frame in frames {
                walk.frames.push(frame);
            }
            (pc, sp) = (caller_pc, caller_sp);
        }
        let bp = if sp == cursor.registers.sp() { cursor.registers.bp() } else { stack.slot(sp, -2).ok() };
        cursor.registers.place(pc, sp, bp);
    }

    /// The frame through which native code called Java. It notes where the Java frames before that native code are.
    fn leave_java(&self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        const LARGEST_WRAPPER_DISTANCE: u64 = 4096;
        let anchors = &self.cache.layout.anchor;
        let bp = cursor.registers.bp().filter(|&bp| bp >= cursor.registers.sp()).ok_or(Failure::BadFrame)?;
        let wrapper = stack.slot(bp, CALL_WRAPPER_SLOT)?;
        if wrapper.wrapping_sub(bp) > LARGEST_WRAPPER_DISTANCE {
            return Err(Failure::BadFrame.because("the call stub's frame has no call wrapper"));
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
        self.cache.code.contains(pc)
    }

    fn explain(&self, failure: Failure) -> Failure {
        self.suspicion.filter(|_| failure != Failure::Cut).unwrap_or(failure)
    }

    fn step(&mut self, cursor: &mut Cursor, stack: &Stack<'_>, walk: &mut Walk) -> Result<Step, Failure> {
        let pc = cursor.registers.pc();
        if pc == self.cache.layout.call_stub_return {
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
