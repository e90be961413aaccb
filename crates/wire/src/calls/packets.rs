//! The packets of ParCCT (Binder et al., 2009): a copy of a thread's shadow stack, then its calls.
//!
//! Each packet stands alone, so they can be merged in any order. A free packet is all zeros and a call never is, so
//! one that its thread has not finished can be read too.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use crate::control::Flags;
use crate::now;

/// How many packets there are of each size, in words. Small ones serve many idle threads, and large ones deep stacks.
const SIZES: [(usize, usize); 3] = [(8192, 512), (256, 8192), (64, 1 << 18)];
const PACKETS: usize = SIZES[0].0 + SIZES[1].0 + SIZES[2].0;
const WORDS: usize = SIZES[0].0 * SIZES[0].1 + SIZES[1].0 * SIZES[1].1 + SIZES[2].0 * SIZES[2].1;
/// A merger that has been silent for this long is stopped or dead.
const TIMEOUT_NS: u64 = 2_000_000_000;
const HAS_WORK: u32 = 1;

/// One word of a packet. The agent's Java probe writes the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub method: u32,
    /// The caller's line, or 0.
    pub line: u16,
    /// 1 for a call without a caller. It implies the returns since the last call.
    pub depth: usize,
    /// False in the copy of the stack.
    pub is_new: bool,
}

impl Call {
    #[inline]
    fn unpack(word: u64) -> Call {
        let depth = (word >> 40) as usize & ((1 << 23) - 1);
        Call { method: word as u32 & ((1 << 24) - 1), line: (word >> 24) as u16, depth, is_new: word >> 63 == 1 }
    }
}

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    index: usize,
    /// The thread's number, and then the calls.
    words: &'a [AtomicU64],
}

impl<'a> Packet<'a> {
    pub fn thread(self) -> u32 {
        self.words[0].load(Relaxed) as u32
    }

    pub fn room(self) -> &'a [AtomicU64] {
        &self.words[1..]
    }

    pub fn calls(self) -> impl Iterator<Item = Call> {
        self.room().iter().map(|word| word.load(Relaxed)).take_while(|&word| word != 0).map(Call::unpack)
    }
}

#[repr(C, align(64))]
pub struct Packets {
    heartbeat: AtomicU64,
    signal: Flags,
    /// A bit for each packet that is not free.
    taken: [AtomicU64; PACKETS / 64],
    /// A bit for each packet that its thread has handed in, until it is free again.
    finished: [AtomicU64; PACKETS / 64],
    /// A bit for each finished packet that no merger has yet.
    waiting: [AtomicU64; PACKETS / 64],
    words: [AtomicU64; WORDS],
}

/// The words of the bit sets that stand for the packets of one size.
fn bit_words(size: usize) -> Range<usize> {
    let start = SIZES[..size].iter().map(|(count, _)| count / 64).sum();
    start..start + SIZES[size].0 / 64
}

/// Flips the first bit in `words` that is `from`, and returns its index.
fn flip_first(set: &[AtomicU64], words: Range<usize>, from: bool) -> Option<usize> {
    let candidates = |word: u64| if from { word } else { !word };
    let flip = |word: u64| (candidates(word) != 0).then(|| word ^ 1 << candidates(word).trailing_zeros());
    words.into_iter().find_map(|index| {
        let before = set[index].fetch_update(AcqRel, Acquire, flip).ok()?;
        Some(64 * index + candidates(before).trailing_zeros() as usize)
    })
}

impl Packets {
    fn packet(&self, index: usize) -> Packet<'_> {
        let (mut rest, mut start) = (index, 0);
        for (count, size) in SIZES {
            if rest < count {
                return Packet { index, words: &self.words[start + rest * size..][..size] };
            }
            rest -= count;
            start += count * size;
        }
        unreachable!("the bit sets have one bit for each packet")
    }

    /// Takes a packet for a thread whose stack is `depth` calls deep. It waits for one only while mergers are at work.
    pub fn take(&self, thread: u32, depth: usize, is_busy: bool) -> Option<Packet<'_>> {
        let order = if is_busy { [1, 0, 2] } else { [0, 1, 2] };
        for size in order.into_iter().filter(|&size| depth < SIZES[size].1 / 2) {
            loop {
                // Asked first, so that a packet which is freed meanwhile is not missed.
                let is_coming = self.finished[bit_words(size)].iter().any(|word| word.load(Acquire) != 0);
                if now().saturating_sub(self.heartbeat.load(Relaxed)) > TIMEOUT_NS {
                    return None;
                } else if let Some(index) = flip_first(&self.taken, bit_words(size), false) {
                    let packet = self.packet(index);
                    packet.words[0].store(thread.into(), Relaxed);
                    return Some(packet);
                } else if !is_coming {
                    break;
                }
                std::thread::sleep(Duration::from_micros(500));
            }
        }
        None
    }

    pub fn hand_in(&self, packet: Packet) {
        for set in [&self.finished, &self.waiting] {
            set[packet.index / 64].fetch_or(1 << (packet.index % 64), Release);
        }
        self.signal.set(HAS_WORK);
    }

    /// Tells threads that packets are worth waiting for.
    pub fn beat(&self) {
        self.heartbeat.store(now(), Relaxed);
    }

    /// Whether a JVM has said, by a first beat, that it will write packets.
    pub fn is_in_use(&self) -> bool {
        self.heartbeat.load(Relaxed) != 0
    }

    /// Hands a finished packet to `merge` and frees it, or else waits a moment for one.
    pub fn merge_next(&self, merge: impl FnOnce(Packet)) {
        let next = || flip_first(&self.waiting, 0..PACKETS / 64, true);
        self.beat();
        let Some(index) = next().or_else(|| {
            self.signal.clear(HAS_WORK);
            next()
        }) else {
            return self.signal.wait(0, Duration::from_millis(100));
        };
        let packet = self.packet(index);
        merge(packet);
        for word in packet.words.iter().take_while(|word| word.load(Relaxed) != 0) {
            word.store(0, Relaxed);
        }
        // In this order, since another thread may finish the packet as soon as it is free.
        for set in [&self.finished, &self.taken] {
            set[index / 64].fetch_and(!(1 << (index % 64)), Release);
        }
    }

    pub fn wake_mergers(&self) {
        self.signal.set(HAS_WORK);
    }

    /// Gives out no more packets, and returns those that have not been merged, finished or not.
    pub fn close(&self) -> impl Iterator<Item = Packet<'_>> {
        self.heartbeat.store(0, Relaxed);
        let is_taken = |index: &usize| self.taken[index / 64].load(Acquire) >> (index % 64) & 1 == 1;
        (0..PACKETS).filter(is_taken).map(|index| self.packet(index))
    }
}
