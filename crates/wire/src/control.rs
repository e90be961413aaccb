//! The words through which the recorder steers the agent, and the agent shows its state.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::Kind;
use crate::chain::{Spec, SpecWords};

/// Bits of [`Control::requests`].
pub mod request {
    pub const PAUSE: u32 = 1;
    pub const FINISH: u32 = 2;
    pub const DETACH: u32 = 4;
    pub const COPY_CHAINS: u32 = 8;
}

/// Bits of [`Control::status`].
pub mod status {
    pub const JVM: u32 = 1;
    /// The agent took its silent recorder for dead, and has left.
    pub const GAVE_UP: u32 = 2;
    /// Another recorder had the agent first. This one's signals must come from descriptors with odd numbers.
    pub const GUEST: u32 = 4;
    /// That other recorder has left, and so the agent has stopped.
    pub const HOST_LEFT: u32 = 8;
}

/// Bits of [`Control::exit`].
pub mod exit {
    /// Set by the agent while it holds the process.
    pub const HELD: u32 = 1;
    /// Set by the recorder once it works on the last samples.
    pub const SEEN: u32 = 2;
}

/// The first page of a ring. Every bit pattern is valid, and neither side trusts the other's.
#[repr(C)]
pub struct Control {
    /// When the recorder last read the ring.
    pub heartbeat: AtomicU64,
    /// Records that were dropped.
    pub lost: AtomicU64,
    /// Of those, the samples of each of [`Control::WEIGHED`]: their count, and the sum of their weights.
    pub lost_samples: [[AtomicU64; 2]; 4],
    /// The ring's write and read offsets, in one word so that both can be reset at once.
    pub(crate) cursors: AtomicU64,
    /// The signal that the agent handles, or 0.
    pub signal: AtomicI32,
    pub requests: Flags,
    pub status: Flags,
    pub exit: Flags,
    /// Where the threads keep an interpreter's frames. It is written once, before [`request::COPY_CHAINS`] is set.
    chain: [AtomicU64; size_of::<SpecWords>() / 8],
}

impl Control {
    pub const WEIGHED: [Kind; 4] = [Kind::Cpu, Kind::Alloc, Kind::Lock, Kind::NativeAlloc];

    /// How long the recorder has been silent.
    pub fn silence(&self) -> Duration {
        Duration::from_nanos(crate::now().saturating_sub(self.heartbeat.load(SeqCst)))
    }

    pub fn set_chain(&self, spec: Spec) {
        for (shared, word) in self.chain.iter().zip(spec.to_words()) {
            shared.store(word, SeqCst);
        }
        self.requests.set(request::COPY_CHAINS);
    }

    #[inline]
    pub fn chain(&self) -> Option<Spec> {
        let read = || Spec::from_words(self.chain.each_ref().map(|word| word.load(SeqCst)));
        self.requests.has(request::COPY_CHAINS).then(read)
    }

    pub fn beat(&self) {
        self.heartbeat.store(crate::now(), SeqCst);
    }
}

/// A set of bits that another process can wait on.
#[repr(transparent)]
pub struct Flags(AtomicU32);

impl Flags {
    pub fn get(&self) -> u32 {
        self.0.load(SeqCst)
    }

    /// Whether any of `bits` is set.
    pub fn has(&self, bits: u32) -> bool {
        self.get() & bits != 0
    }

    pub fn set(&self, bits: u32) {
        if self.0.fetch_or(bits, SeqCst) & bits != bits {
            self.wake();
        }
    }

    pub fn clear(&self, bits: u32) {
        if self.0.fetch_and(!bits, SeqCst) & bits != 0 {
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32, ptr::null());
    }

    /// Sleeps while the bits equal `seen`, for at most `timeout`. It may return early.
    pub fn wait(&self, seen: u32, timeout: Duration) {
        let timeout = libc::timespec { tv_sec: timeout.as_secs() as i64, tv_nsec: timeout.subsec_nanos().into() };
        self.futex(libc::FUTEX_WAIT, seen, &timeout);
    }

    fn futex(&self, operation: i32, value: u32, timeout: *const libc::timespec) {
        // SAFETY: the word is live, and `timeout` is null or a caller's live timespec.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, timeout) };
    }
}
