//! Copies the frames that a mounted virtual thread has left in the heap, from a signal handler if need be.
//!
//! The path is `JavaThread` to `Thread.cont` to `Continuation.tail`, and on through `StackChunk.parent`. No barrier
//! of the collector can run here, so every heap read is one that cannot fault, and every chunk is checked for sense.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::{Encoder, FrozenChunk, MAX_STACK, NoteCode};

use super::instance::Jvm;
use super::jni::{Jni, Object};
use super::vmstructs::VmStructs;
use crate::session::{self, Session};
use crate::{arch, memory};

const MAX_CHUNKS: usize = 32;
const WORD: usize = size_of::<usize>();
/// The most bytes that a chunk's header and fields may take.
const CHUNK_FIELDS: usize = 96;

static LAYOUT: OnceLock<Option<Layout>> = OnceLock::new();
static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// How the collector stores a reference.
#[derive(Clone, Copy)]
struct References {
    /// The base and the shift of compressed references.
    compression: Option<(usize, u32)>,
    are_coloured: bool,
    /// Whether the program can meet the old copy of a moved object.
    are_forwarded: bool,
}

enum Bottom {
    Field(usize),
    /// JDK 21 and 22 store the size of the oldest frame's arguments, which lie between the bottom and the end.
    BelowArguments(usize),
}

/// Offsets, unless named otherwise.
struct Layout {
    /// Under this key every thread of the JVM finds its `Thread*`.
    thread_key: libc::pthread_key_t,
    /// The address that tells a plain `JavaThread` from other threads.
    vtable: usize,
    thread_object: usize,
    mounted_thread: usize,
    references: References,
    continuation: usize,
    tail: usize,
    parent: usize,
    size: usize,
    sp: usize,
    bottom: Bottom,
    stack: usize,
}

/// The part of a chunk to copy.
#[derive(Clone, Copy, Default)]
struct Span {
    address: usize,
    bytes: u32,
    sp: u32,
    bottom: u32,
}

/// The chunks of the calling thread, youngest first.
#[derive(Default)]
pub struct Frozen {
    spans: [Span; MAX_CHUNKS],
    count: usize,
}

/// Whether a capture has gone without frozen frames only because no one has learnt the layout yet.
pub fn is_layout_wanted(jvm: &Jvm) -> bool {
    IS_WANTED.load(Relaxed) && LAYOUT.get().is_none() && has_virtual_threads(jvm)
}

pub fn has_virtual_threads(jvm: &Jvm) -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // JDK 8 calls itself 25, but lacks the field.
    *ANSWER
        .get_or_init(|| jvm.structs.offset(c"JavaThread", c"_vthread").is_some() && jvm.structs.version() >= Some(21))
}

/// Call it on a plain Java thread, or with `None` if none can be had.
pub fn learn_layout(jvm: &Jvm, session: &Session, jni: Option<Jni>) {
    let find = || jni.and_then(|jni| jni.with_locals(8, || Layout::find(jvm, jni)));
    if has_virtual_threads(jvm) && LAYOUT.get_or_init(find).is_none() {
        let message = "this JVM's layout of virtual threads is unknown, so their stacks are cut";
        session.note(NoteCode::FrozenUnsupported, message);
    }
}

impl References {
    fn find(structs: VmStructs) -> Option<References> {
        let is_on = |flag| structs.is_on(flag) == Some(true);
        let address = |old, new| structs.address(c"CompressedOops", old).or(structs.address(c"CompressedOops", new));
        let base = memory::word(address(c"_narrow_oop._base", c"_base")?)?;
        let shift = memory::half_word(address(c"_narrow_oop._shift", c"_shift")?)?;
        Some(References {
            compression: is_on(c"UseCompressedOops").then_some((base, shift)),
            are_coloured: is_on(c"UseZGC") && structs.is_on(c"ZGenerational") != Some(false),
            are_forwarded: is_on(c"UseShenandoahGC"),
        })
    }

    /// The object that the field at `address` refers to.
    fn field(self, address: usize) -> Option<usize> {
        let Some((base, shift)) = self.compression else { return self.root(address) };
        let compressed = memory::half_word(address).filter(|&compressed| compressed != 0)?;
        self.current_copy(base + ((compressed as usize) << shift))
    }

    /// The same for a slot that is never compressed.
    fn root(self, address: usize) -> Option<usize> {
        let pointer = memory::word(address)?;
        let object = if self.are_coloured { arch::uncolour(pointer) } else { pointer };
        self.current_copy(Some(object).filter(|&object| object != 0)?)
    }

    fn current_copy(self, object: usize) -> Option<usize> {
        const FORWARDED: usize = 0b11;

        let mark = if self.are_forwarded { memory::word(object)? } else { 0 };
        Some(if mark & FORWARDED == FORWARDED && mark > FORWARDED { mark & !FORWARDED } else { object })
    }
}

impl Layout {
    fn find(jvm: &Jvm, jni: Jni) -> Option<Layout> {
        const CHUNK: &CStr = c"Ljdk/internal/vm/StackChunk;";
        const KEYS: libc::pthread_key_t = if cfg!(target_env = "musl") { 128 } else { 1024 };

        let offset = |class: Object, name, signature| jni.field(class, name, signature)?.offset();
        let (thread, chunk) = (jni.class(c"java/lang/Thread")?, jni.class(c"jdk/internal/vm/StackChunk")?);
        let java_thread = jni.long_field(jni.current_thread(thread)?, jni.field(thread, c"eetop", c"J")?) as usize;
        // A chunk's stack follows its fields, whose size is the class's layout helper without its flag bits.
        let chunk_class = jvm.structs.holder_finder()?(jni.method(chunk, c"isEmpty", c"()Z")?.address()?)?;
        let stack = memory::half_word(chunk_class + jvm.structs.offset(c"Klass", c"_layout_helper")?)? as usize & !7;
        let bottom = offset(chunk, c"bottom", c"I").map(Bottom::Field);
        Some(Layout {
            thread_key: (0..KEYS).find(|&key| thread_value(key) == java_thread)?,
            vtable: memory::word(java_thread)?,
            thread_object: jvm.structs.offset(c"JavaThread", c"_threadObj")?,
            mounted_thread: jvm.structs.offset(c"JavaThread", c"_vthread")?,
            references: References::find(jvm.structs)?,
            continuation: offset(thread, c"cont", c"Ljdk/internal/vm/Continuation;")?,
            tail: offset(jni.class(c"jdk/internal/vm/Continuation")?, c"tail", CHUNK)?,
            parent: offset(chunk, c"parent", CHUNK)?,
            size: offset(chunk, c"size", c"I")?,
            sp: offset(chunk, c"sp", c"I")?,
            bottom: bottom.or_else(|| offset(chunk, c"argsize", c"I").map(Bottom::BelowArguments))?,
            stack: Some(stack).filter(|&stack| stack <= CHUNK_FIELDS)?,
        })
    }

    /// One of the calling thread's handles, if it is a plain Java thread.
    fn handle(&self, offset: usize) -> Option<usize> {
        let thread = thread_value(self.thread_key) as *const usize;
        // SAFETY: HotSpot clears the key before it frees the Thread, and the vtable shows that it has the field.
        unsafe {
            thread.as_ref().filter(|&&vtable| vtable == self.vtable)?;
            Some(thread.byte_add(offset).read_volatile())
        }
    }

    /// It makes no system call, and may be true in vain while a collector is at work.
    fn is_mounted(&self) -> bool {
        let object = |offset| {
            let handle = self.handle(offset).filter(|&handle| handle != 0)?;
            // SAFETY: a living thread's handles point into storage that is freed only after it has ended.
            Some(unsafe { (handle as *const usize).read_volatile() })
        };
        object(self.mounted_thread) != object(self.thread_object)
    }

    fn youngest_chunk(&self) -> Option<usize> {
        let handle = self.handle(self.thread_object)?;
        let continuation = self.references.field(self.references.root(handle)? + self.continuation)?;
        self.references.field(continuation + self.tail)
    }

    /// `None` if what lies at `chunk` makes no sense as one. The span of an empty chunk has no bytes.
    fn span(&self, chunk: usize) -> Option<Span> {
        let mut fields = [0; CHUNK_FIELDS];
        let length = memory::copy(chunk, &mut fields[..self.stack]);
        let int = |offset: usize| Some(u32::from_ne_bytes(*fields[..length].get(offset..)?.first_chunk()?));
        let (size, sp) = (int(self.size)?, int(self.sp)?);
        let bottom = match self.bottom {
            Bottom::Field(offset) => int(offset)?,
            Bottom::BelowArguments(offset) => size.checked_sub(int(offset)?)?,
        };
        let first = sp.checked_sub(FrozenChunk::BELOW_SP).filter(|_| sp <= size && bottom <= size)?;
        let bytes = if sp < bottom { (size - first).checked_mul(WORD as u32)? } else { 0 };
        Some(Span { address: chunk + self.stack + first as usize * WORD, bytes, sp, bottom })
    }
}

fn thread_value(key: libc::pthread_key_t) -> usize {
    // SAFETY: libc returns null for a key that is not in use, and neither locks nor allocates.
    unsafe { libc::pthread_getspecific(key) as usize }
}

impl Frozen {
    /// Nothing if there are none, which is quickly told on a platform thread.
    pub fn if_mounted() -> Option<Frozen> {
        let may_be_mounted = LAYOUT.get().is_none_or(|layout| layout.as_ref().is_some_and(Layout::is_mounted));
        may_be_mounted.then(Frozen::of_this_thread).filter(|frozen| frozen.count > 0)
    }

    pub fn of_this_thread() -> Frozen {
        let mut frozen = Frozen::default();
        let Some(Some(layout)) = LAYOUT.get() else {
            if !IS_WANTED.swap(true, Relaxed) {
                // Wakes the agent's thread.
                session::with(|session| session.control().requests.wake());
            }
            return frozen;
        };
        let chunks =
            std::iter::successors(layout.youngest_chunk(), |chunk| layout.references.field(chunk + layout.parent));
        let mut room = MAX_STACK as u32;
        for span in chunks.take(MAX_CHUNKS).map_while(|chunk| layout.span(chunk)) {
            let bytes = span.bytes.min(room);
            if bytes > 0 {
                frozen.spans[frozen.count] = Span { bytes, ..span };
                frozen.count += 1;
                room -= bytes;
            }
        }
        frozen
    }

    pub fn size(&self) -> usize {
        self.spans[..self.count].iter().map(|span| Encoder::CHUNK_SIZE + span.bytes as usize).sum()
    }

    pub fn write(&self, encoder: &mut Encoder) {
        encoder.numbers(&[self.count as u64]);
        for span in &self.spans[..self.count] {
            encoder.numbers(&[span.sp.into(), span.bottom.into()]);
            encoder.bytes(span.bytes as usize, |buffer| memory::copy(span.address, buffer));
        }
    }
}
