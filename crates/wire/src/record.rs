//! What the agent sends, as the recorder sees it.

use crate::Kind;
use crate::arch::Registers;
use crate::device::{Field, Message};
use crate::heap::HeapRecord;
use crate::tags::TagMessage;

/// The most bytes of a stack that a capture holds.
pub const MAX_STACK: usize = 1 << 20;
/// Object ids are below this.
pub const OBJECT_IDS: u64 = 1 << 16;

/// A thread's state at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capture {
    /// The thread's id in the target's PID namespace.
    pub tid: u32,
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub time: u64,
    /// A capture of an allocation or a lock is taken inside the agent's own code, and has only the program counter,
    /// the stack pointer and the callee-saved registers.
    pub registers: Registers,
    /// The bytes from the stack pointer to the end of the stack, at most [`MAX_STACK`].
    pub stack: Vec<u8>,
    /// A copy of the thread's [chain](crate::chain), or nothing.
    pub chain: Vec<u8>,
    /// The frames that a mounted virtual thread has left in the heap, youngest chunk first.
    pub frozen: Vec<FrozenChunk>,
}

impl Default for Capture {
    fn default() -> Self {
        let registers = [0; crate::arch::REGISTERS];
        Self { tid: 0, time: 0, registers, stack: Vec::new(), chain: Vec::new(), frozen: Vec::new() }
    }
}

/// The frames in one `jdk.internal.vm.StackChunk`.
///
/// The thread's own stack holds only its youngest frames. The oldest of those returns to
/// `StubRoutines::_cont_returnBarrier`, and its real caller is the first frame of the first chunk. The oldest frame of
/// each chunk is called by the first of the next, whatever its own return slot holds. The last chunk ends in
/// `Continuation.enter`; if it does not, the copy was cut or a collector was moving the chunks.
///
/// # Walking a chunk
///
/// Let `w[i]` be `words[i + BELOW_SP - sp]`, and start with `s = sp`. A frame's pc is `w[s - 1]`.
///
/// - **Interpreted**, if the pc lies in the interpreter. Pointers into the stack are signed distances in words:
///   `fp = (s - 2) + w[s - 2]`. The `Method*` at `w[fp - 3]` and the bcp at `w[fp - 8]` are absolute, as on a thread's
///   stack. The frame is the chunk's last if its locals reach the bottom: `fp + w[fp - 7] + 1 >= bottom`. Otherwise
///   the caller has `s = fp + 2`, and its unextended sp is `u = fp + w[fp - 1]`.
/// - **Compiled**, otherwise; from JDK 24 on, the youngest frame may also be a stub or a native wrapper. Its `u` is
///   the one above if its callee is interpreted, and else `s`. The caller has `s = u + CodeBlob::_frame_size`, and the
///   frame is the chunk's last if that is at least `bottom - 2`. Stack arguments lie in the caller's frame, or above
///   the bottom, and need no correction. If the pc is a deopt handler, the real one is `_orig_pc_offset` bytes above
///   `u`.
///
/// # The carrier's frames
///
/// They are on the thread's own stack. Let `a` be the address just above the slot that holds the return barrier. The
/// oldest thawed frame's stack arguments or locals follow, then, aligned to 16 bytes, the frame of the nmethod
/// `Continuation.enterSpecial`, which holds the `ContinuationEntry`. For a compiled frame without stack arguments
/// that frame starts at `a`, and for an interpreted one just above its locals. It is `_frame_size` words long (10
/// on JDK 21 and 25), and ends with a saved rbp and a return address in `Continuation.run`.
/// Searching upwards from `a + 72` for that address, in steps of 16 bytes from an address that is 8 modulo 16,
/// covers all cases. The words on the way may hold stale code addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrozenChunk {
    /// The youngest frame's stack pointer, as an index of words in the chunk's stack.
    pub sp: u32,
    /// The index at which the chunk's frames end.
    pub bottom: u32,
    /// Where the youngest frame resumes.
    pub pc: u64,
    /// The chunk's stack from index `sp - BELOW_SP` to its end.
    pub words: Vec<u64>,
}

impl FrozenChunk {
    /// The words below `sp` that are copied: the youngest frame's frame pointer, then its pc.
    pub const BELOW_SP: u32 = 2;
}

/// The limitations that an agent reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoteCode {
    /// The program handles the agent's signal itself, so no more `Cpu` records come.
    SignalClash,
    /// Some thread has no CPU timer.
    TimerFailed,
    /// The kernel does not let the agent copy stacks.
    StackUnreadable,
    NoJvmti,
    AllocUnsupported,
    /// The `Live` records may include objects that are dead but not yet collected.
    LiveApproximate,
    /// Monitors, parked locks or both are not recorded.
    LockUnsupported,
    /// Captures on virtual threads come without their frozen frames.
    FrozenUnsupported,
    RecompileFailed,
    /// A feature that rewrites classes could not start.
    RewriteFailed,
    /// A class or a method stays as it was. Unlike the others, this comes once for each.
    NotRewritten,
    TooManySites,
    CudaUnavailable,
    /// The program may use commands of OpenCL that pass by the dispatch table.
    ExtensionUnseen,
    /// Some uploads were not hashed.
    UploadsUnchecked,
    NativeUnsupported,
    /// More virtual threads were inside spans at once than are followed.
    TooManySpans,
    /// The program has filtered its own system calls, so no more records come.
    Sandboxed,
}

impl NoteCode {
    const ALL: [NoteCode; 18] = [
        NoteCode::SignalClash,
        NoteCode::TimerFailed,
        NoteCode::StackUnreadable,
        NoteCode::NoJvmti,
        NoteCode::AllocUnsupported,
        NoteCode::LiveApproximate,
        NoteCode::LockUnsupported,
        NoteCode::FrozenUnsupported,
        NoteCode::RecompileFailed,
        NoteCode::RewriteFailed,
        NoteCode::NotRewritten,
        NoteCode::TooManySites,
        NoteCode::CudaUnavailable,
        NoteCode::ExtensionUnseen,
        NoteCode::UploadsUnchecked,
        NoteCode::NativeUnsupported,
        NoteCode::TooManySpans,
        NoteCode::Sandboxed,
    ];

    /// A stable name for diagnostics.
    pub fn name(self) -> &'static str {
        match self {
            NoteCode::SignalClash => "signal-clash",
            NoteCode::TimerFailed => "timer-failed",
            NoteCode::StackUnreadable => "stack-unreadable",
            NoteCode::NoJvmti => "no-jvmti",
            NoteCode::AllocUnsupported => "alloc-unsupported",
            NoteCode::LiveApproximate => "live-approximate",
            NoteCode::LockUnsupported => "lock-unsupported",
            NoteCode::FrozenUnsupported => "frozen-unsupported",
            NoteCode::RecompileFailed => "recompile-failed",
            NoteCode::RewriteFailed => "rewrite-failed",
            NoteCode::NotRewritten => "not-rewritten",
            NoteCode::TooManySites => "too-many-sites",
            NoteCode::CudaUnavailable => "cuda-unavailable",
            NoteCode::ExtensionUnseen => "extension-unseen",
            NoteCode::UploadsUnchecked => "uploads-unchecked",
            NoteCode::NativeUnsupported => "nativemem-unsupported",
            NoteCode::TooManySpans => "too-many-spans",
            NoteCode::Sandboxed => "sandboxed",
        }
    }
}

/// What a virtual thread does. All but the first are told only of a thread inside a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VirtualChange {
    /// The wait of a `Parked` record is over.
    Resumed,
    /// Its outermost span begins.
    Entered,
    Unmounted,
    Mounted,
    /// Its outermost span has ended.
    Left,
}

impl VirtualChange {
    const ALL: [Self; 5] = [Self::Resumed, Self::Entered, Self::Unmounted, Self::Mounted, Self::Left];
}

/// One message from the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// A thread was interrupted. `weight_ns` is the CPU time that the sample stands for, or 0 when the recorder's own
    /// signal caused it.
    Cpu {
        capture: Capture,
        weight_ns: u64,
    },
    /// A sampled allocation, standing for `bytes` allocated bytes. `object` is the id under which `Live` and `Freed`
    /// records name it, with the live bytes that it stands for. Ids are below [`OBJECT_IDS`] and are reused.
    Alloc {
        capture: Capture,
        class: String,
        bytes: u64,
        object: Option<(u64, u64)>,
    },
    /// A sampled object has survived a collection or is reachable at the end, and stands for `bytes` live bytes.
    Live {
        object: u64,
        bytes: u64,
    },
    Freed {
        object: u64,
    },
    /// An array of at least [`crate::LARGE_ARRAY`] bytes. `field` is empty unless it is stored in one at once.
    LargeArray {
        capture: Capture,
        object: u64,
        handle: u64,
        field: String,
    },
    /// A sampled block that stands for `bytes`, or a mapping of that length.
    NativeAlloc {
        capture: Capture,
        kind: String,
        address: u64,
        bytes: u64,
    },
    /// `length` is that of an unmapped range, and zero for a block.
    NativeFreed {
        address: u64,
        length: u64,
    },
    /// A virtual thread begins a wait that stands for `weight` such waits. `key` is twice the thread's id, plus one if
    /// it waits for a monitor.
    Parked {
        capture: Capture,
        key: u64,
        weight: u64,
    },
    Virtual {
        change: VirtualChange,
        key: u64,
        carrier: u32,
        time: u64,
    },
    /// Where a lock's holder was while others waited for `weight_ns` in all.
    Holder {
        class: String,
        thread: String,
        /// Class, method, source file and line, the youngest first. None if no one thread holds the lock.
        frames: Vec<[String; 4]>,
        weight_ns: u64,
    },
    /// A thread waited for a lock from `capture.time` for `duration_ns`. `weight_ns`, the waiting time that the record
    /// stands for, is larger for a sampled short wait. The record is sent while the thread is still in the captured
    /// frames, so their code can be resolved. A long wait comes in consecutive pieces, at most 4 s each.
    Lock {
        capture: Capture,
        class: String,
        duration_ns: u64,
        weight_ns: u64,
    },
    /// A thread has left a span.
    Span {
        tid: u32,
        /// As the `key` of a `Virtual` record.
        virtual_thread: Option<u64>,
        start: u64,
        duration_ns: u64,
        name: String,
    },
    Tag(TagMessage),
    Heap(HeapRecord),
    /// A limitation to show the user. Each code comes at most once.
    Note {
        code: NoteCode,
        message: String,
    },
    /// All `Live` records and unfinished waits have been sent, because the recorder asked, or because a JVM with one
    /// of these sources is ending. It comes at most once, and no allocation or lock is sampled afterwards.
    Finished,
    /// What a hook in a dataflow engine has seen on a thread, as JSON.
    Engine {
        tid: u32,
        time: u64,
        text: String,
    },
    /// Python calls a JVM through Py4J, from this port. The capture has only a chain.
    JvmCall {
        capture: Capture,
        port: u16,
    },
    /// About an accelerator.
    Device(Message),
    /// `dlclose` has taken this code away.
    Unloaded {
        time: u64,
        start: u64,
        end: u64,
    },
    /// The agent samples this thread's time in user mode from now on, though there are perf events.
    Timed {
        tid: u32,
        time: u64,
    },
}

pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn number(&mut self) -> Option<u64> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*number))
    }

    pub fn small_number(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.small_number()?;
        self.0.split_off(..length as usize)
    }

    fn capture(&mut self) -> Option<Capture> {
        let mut capture = Capture { tid: self.small_number()?, time: self.number()?, ..Capture::default() };
        for register in &mut capture.registers {
            *register = self.number()?;
        }
        capture.stack = self.bytes().filter(|stack| stack.len() <= MAX_STACK)?.to_vec();
        capture.chain = self.bytes()?.to_vec();
        Some(Capture { frozen: self.frozen()?, ..capture })
    }

    pub fn frozen(&mut self) -> Option<Vec<FrozenChunk>> {
        let mut chunks = Vec::new();
        for _ in 0..self.number()? {
            let (sp, bottom) = (self.small_number()?, self.small_number()?);
            let words: Vec<u64> = self.bytes()?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
            let pc = words.get(1).copied().unwrap_or_default();
            chunks.push(FrozenChunk { sp, bottom, pc, words });
        }
        Some(chunks)
    }
}

impl Record {
    /// Reads what an [`Encoder`](crate::Encoder) wrote. Any bytes are safe to pass.
    pub fn decode(bytes: &[u8]) -> Option<Record> {
        let mut input = Decoder(bytes);
        let (kind, value, detail) = (input.number()?, input.number()?, input.number()?);
        let text = String::from_utf8_lossy(input.bytes()?).into_owned();
        let object = (detail < OBJECT_IDS).then_some(detail);
        let kinds = [
            Kind::Cpu,
            Kind::Alloc,
            Kind::Live,
            Kind::Lock,
            Kind::Note,
            Kind::Finished,
            Kind::Engine,
            Kind::Span,
            Kind::Tag,
            Kind::Heap,
            Kind::Device,
            Kind::Unloaded,
            Kind::Timed,
            Kind::JvmCall,
            Kind::Freed,
            Kind::NativeAlloc,
            Kind::NativeFreed,
            Kind::Parked,
            Kind::Virtual,
            Kind::Holder,
            Kind::LargeArray,
        ];
        Some(match kinds.into_iter().find(|&known| known as u64 == kind)? {
            Kind::Cpu => Record::Cpu { capture: input.capture()?, weight_ns: value },
            Kind::Alloc => {
                // Above the id lies how often the followed objects have been halved.
                let (id, halvings) = (detail as u32 as u64, detail >> 32);
                let object = (id < OBJECT_IDS).then(|| (id, value.saturating_mul(1 << halvings.min(32))));
                Record::Alloc { capture: input.capture()?, class: text, bytes: value, object }
            }
            Kind::LargeArray => {
                Record::LargeArray { capture: input.capture()?, object: object?, handle: value, field: text }
            }
            Kind::Freed => Record::Freed { object: object? },
            Kind::NativeAlloc => {
                Record::NativeAlloc { capture: input.capture()?, kind: text, address: detail, bytes: value }
            }
            Kind::NativeFreed => Record::NativeFreed { address: detail, length: value },
            Kind::Parked => Record::Parked { capture: input.capture()?, key: detail, weight: value },
            Kind::Virtual => {
                let change = *VirtualChange::ALL.get(value as usize)?;
                Record::Virtual { change, key: detail, carrier: input.small_number()?, time: input.number()? }
            }
            Kind::Holder => {
                let fields: Vec<String> = text.split_terminator('\0').map(String::from).collect();
                let ([class, thread], frames) = fields.split_first_chunk()?;
                let (class, thread, frames) = (class.clone(), thread.clone(), frames.as_chunks().0.to_vec());
                Record::Holder { class, thread, frames, weight_ns: value }
            }
            Kind::Live => Record::Live { object: object?, bytes: value },
            Kind::Lock => {
                Record::Lock { capture: input.capture()?, class: text, duration_ns: detail, weight_ns: value }
            }
            Kind::Note => {
                Record::Note { code: NoteCode::ALL.into_iter().find(|&code| code as u64 == detail)?, message: text }
            }
            Kind::Unloaded => Record::Unloaded { time: input.number()?, start: value, end: detail.max(value) },
            Kind::Span => {
                let (tid, virtual_thread) = (input.small_number()?, Some(input.number()?).filter(|&key| key != 0));
                Record::Span { tid, virtual_thread, start: detail, duration_ns: value, name: text }
            }
            Kind::Tag => Record::Tag(TagMessage::decode(value, detail, text, &mut input)?),
            Kind::Timed => Record::Timed { tid: detail.try_into().ok()?, time: value },
            Kind::JvmCall => Record::JvmCall { capture: input.capture()?, port: value.try_into().ok()? },
            Kind::Finished => Record::Finished,
            Kind::Heap => Record::Heap(HeapRecord::decode(value, detail, input.0)?),
            Kind::Engine => Record::Engine { tid: detail.try_into().ok()?, time: value, text },
            Kind::Device => Record::Device(Message::read(&mut input)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Encoder, Head};

    fn encoded_allocation() -> Vec<u8> {
        let head = Head { kind: Kind::Alloc, value: 4096, detail: 7, text: "byte[]" };
        let mut buffer = vec![0; head.size() + Encoder::CAPTURE_SIZE + 3 + Encoder::CHUNK_SIZE + 16];
        let mut encoder = Encoder::new(&mut buffer);
        encoder.head(&head);
        encoder.numbers(&[42, 1000]);
        encoder.numbers(&[5; crate::arch::REGISTERS]);
        encoder.bytes(16, |stack| {
            stack.fill(9);
            3
        });
        encoder.numbers(&[0, 1, 2, 3, 16, 77, 4]);
        buffer
    }

    #[test]
    fn a_record_round_trips() {
        let frozen = vec![FrozenChunk { sp: 2, bottom: 3, pc: 4, words: vec![77, 4] }];
        let capture = Capture {
            tid: 42,
            time: 1000,
            registers: [5; crate::arch::REGISTERS],
            stack: vec![9; 3],
            chain: Vec::new(),
            frozen,
        };
        let expected = Record::Alloc { capture, class: "byte[]".into(), bytes: 4096, object: Some((7, 4096)) };
        assert_eq!(Record::decode(&encoded_allocation()), Some(expected));
    }

    #[test]
    fn damaged_records_never_panic() {
        let whole = encoded_allocation();
        for index in 0..whole.len() {
            assert_eq!(Record::decode(&whole[..index]), None);
            let mut damaged = whole.clone();
            damaged[index] = 0xff;
            assert_ne!(Record::decode(&damaged), Record::decode(&whole));
        }
    }
}
