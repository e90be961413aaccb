//! Completes a stack that outgrew its fragment from the thread's stack as it is now, a few milliseconds later.
//!
//! That is right only if the older frames have not changed, which cannot be seen directly. The evidence is that the
//! fragment's oldest frames are still in place, that they are no recursion (which looks alike under any root), and that
//! the same frames have never been seen under another root.

use std::hash::{BuildHasher, Hash};

use ascribe_native::{Memory, RawFrame, Stack, Walk};
use rustc_hash::{FxBuildHasher, FxHashMap};

const OVERLAP_FRAMES: usize = 8;
/// A weaker overlap counts only once it has led to the same older frames this often.
const REPEATS_FOR_WEAK: u32 = 3;
const EXTRA_BYTES: [usize; 3] = [32 << 10, 256 << 10, 2 << 20];
const MAX_REMEMBERED: usize = 50_000;

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

fn oldest<T>(items: &[T]) -> &[T] {
    &items[items.len().saturating_sub(OVERLAP_FRAMES)..]
}

fn occurrences(frames: &[RawFrame], run: &[RawFrame]) -> usize {
    frames.windows(run.len().max(1)).filter(|window| *window == run).count()
}

pub struct Overlap {
    fragment_end: u64,
    /// Of the oldest frames and where they lie.
    signature: u64,
    /// It is [`OVERLAP_FRAMES`] long, and not a byte of it has changed.
    is_strong: bool,
}

impl Overlap {
    /// None if the oldest frames of a cut `walk` have changed, or are a recursion.
    pub fn of(walk: &Walk, fragment: &Stack<'_>, memory: &dyn Memory) -> Option<Self> {
        if occurrences(&walk.frames, oldest(&walk.frames)) != 1 {
            return None;
        }
        // The leaf's pc is not on the stack, and changes all the time.
        let callers = oldest(walk.trail.get(1..)?);
        let from = callers
            .first()
            .map_or(fragment.end(), |(sp, _)| sp.saturating_sub(8).clamp(fragment.start, fragment.end()));
        let then = &fragment.bytes[(from - fragment.start) as usize..];
        let now = memory.bytes(from, then.len())?;
        let is_return_address = |word: &[u8; 8]| callers.iter().any(|(_, pc)| pc.to_le_bytes() == *word);
        let mut words = then.as_chunks().0.iter().zip(now.as_chunks().0);
        let is_in_place = words.all(|(then, now)| then == now || !is_return_address(then));
        let signature = hash((callers, walk.trail.last()?.0));
        is_in_place.then(|| Self {
            fragment_end: fragment.end(),
            signature,
            is_strong: callers.len() == OVERLAP_FRAMES && then == now,
        })
    }

    /// The fragment with more and more of the live stack after it.
    pub fn extensions(&self, fragment: &[u8], memory: impl Memory) -> impl Iterator<Item = Vec<u8>> {
        EXTRA_BYTES.into_iter().map(move |extra| [fragment, &memory.up_to(self.fragment_end, extra)].concat())
    }
}

enum Seen {
    /// The hash of the older frames, and how often they were the same.
    Alike(u64, u32),
    Ambiguous,
}

#[derive(Default)]
pub struct LiveReads {
    by_signature: FxHashMap<u64, Seen>,
}

impl LiveReads {
    /// Whether `whole` may stand for the walk that was `cut`.
    pub fn accept(&mut self, overlap: &Overlap, cut: &[RawFrame], whole: &[RawFrame]) -> bool {
        let Some(older) = whole.strip_prefix(cut).filter(|_| occurrences(whole, oldest(cut)) == 1) else {
            return false;
        };
        self.times_alike(overlap.signature, older).is_some_and(|times| overlap.is_strong || times >= REPEATS_FOR_WEAK)
    }

    /// Whether `older` may stand for the frames that a signal with these saved registers has interrupted.
    pub fn accept_interrupted(&mut self, context: &[u8], older: &[RawFrame]) -> bool {
        self.times_alike(hash(context), older).is_some()
    }

    /// None once the signature has been seen with other frames.
    fn times_alike(&mut self, signature: u64, older: &[RawFrame]) -> Option<u32> {
        if self.by_signature.len() >= MAX_REMEMBERED {
            self.by_signature.clear();
        }
        let older = hash(older);
        let seen = self.by_signature.entry(signature).or_insert(Seen::Alike(older, 0));
        *seen = match *seen {
            Seen::Alike(known, times) if known == older => Seen::Alike(older, times.saturating_add(1)),
            _ => Seen::Ambiguous,
        };
        if let Seen::Alike(_, times) = *seen { Some(times) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use ascribe_model::Id;

    use super::*;

    fn frames(ids: &[i64]) -> Vec<RawFrame> {
        ids.iter().map(|&id| RawFrame::Named(Id(id))).collect()
    }

    #[test]
    fn frames_once_seen_under_two_roots_are_never_completed_again() {
        let (mut reads, overlap) = (LiveReads::default(), Overlap { fragment_end: 0, signature: 1, is_strong: true });
        let accepted = [8, 8, 9, 8].map(|root| reads.accept(&overlap, &frames(&[1, 2]), &frames(&[1, 2, root])));
        assert_eq!(accepted, [true, true, false, false]);
    }

    #[test]
    fn a_weak_overlap_must_repeat_and_a_recursion_never_counts() {
        let (mut reads, overlap) = (LiveReads::default(), Overlap { fragment_end: 0, signature: 1, is_strong: false });
        let accepted = [(); 3].map(|()| reads.accept(&overlap, &frames(&[1, 2]), &frames(&[1, 2, 8])));
        assert_eq!(accepted, [false, false, true]);
        assert!(!reads.accept(&overlap, &frames(&[1, 2]), &frames(&[1, 2, 1, 2, 8])));
    }
}
