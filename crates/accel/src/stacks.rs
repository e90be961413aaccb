//! Rebuilds a thread's stack from the blocks that changed, and saves walking it again.
//!
//! A walk's result follows from the return addresses, and from the slots that name an interpreted frame's method and
//! bytecode. While those words stay the same, so does the call path.

use ascribe_wire::MAX_STACK;
use ascribe_wire::arch::STACK_POINTER;
use ascribe_wire::chain::Chain;
use ascribe_wire::device::{BLOCK_BYTES, REFRESH_EVERY, StackDelta};
use rustc_hash::FxHashMap;

use crate::clock::SECOND;

const MOST_BLOCKS: u64 = MAX_STACK as u64 / BLOCK_BYTES + 2;
/// At one depth of one thread.
const MOST_SITES: usize = 512;
/// A walk can fail only because the recorder has yet to hear of a library.
const RETRY_AFTER: u64 = SECOND / 20;

/// What a walk has found.
pub struct Walked<T> {
    pub result: T,
    pub is_whole: bool,
    /// The pc of each frame.
    pub returns: Vec<u64>,
    /// The addresses of other words that the result depends on.
    pub slots: Vec<u64>,
}

struct Site<T> {
    /// Indexes in `Mirror::words` with their values, youngest first.
    words: Vec<(usize, u64)>,
    /// The hash of the interpreter's frames, or zero.
    chain: u64,
    valid_until: u64,
    result: T,
}

struct Mirror<T> {
    /// From the top downwards.
    words: Vec<u64>,
    /// By stack pointer. They go with each fresh stack, and so never outlive the code that they name by long.
    sites: FxHashMap<u64, Vec<Site<T>>>,
    used_at: u64,
}

/// Those of one process.
pub struct Stacks<T>(FxHashMap<u64, Mirror<T>>);

impl<T> Default for Stacks<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Mirror<T> {
    fn apply(&mut self, delta: &StackDelta) {
        for block in delta.blocks.iter().filter(|block| block.index < MOST_BLOCKS) {
            let (first, length) = (block.index as usize * block.words.len(), block.words.len());
            self.words.resize(self.words.len().max(first + length), 0);
            for (known, &word) in self.words[first..].iter_mut().zip(block.words.iter().rev()) {
                *known = word;
            }
        }
    }
}

impl<T: Clone> Stacks<T> {
    /// `walk` gets the bytes from the stack pointer upwards, unless the result is known.
    pub fn resolve(
        &mut self,
        thread: u64,
        time: u64,
        delta: &StackDelta,
        walk: impl FnOnce(Vec<u8>) -> Walked<T>,
    ) -> Option<T> {
        if delta.is_fresh {
            self.0.insert(thread, Mirror { words: Vec::new(), sites: FxHashMap::default(), used_at: time });
        }
        let (mirror, pointer) = (self.0.get_mut(&thread)?, delta.registers[STACK_POINTER]);
        mirror.apply(delta);
        mirror.used_at = time;
        let depth = (delta.top.checked_sub(pointer).filter(|&bytes| bytes <= MOST_BLOCKS * BLOCK_BYTES)? / 8) as usize;
        mirror.words.resize(mirror.words.len().max(depth), 0);

        let (words, sites) = (&mirror.words[..depth], mirror.sites.entry(pointer).or_default());
        // A virtual thread's older frames are not in the stack.
        let is_all_here = delta.frozen.0.is_empty();
        let chain = Chain::parse(&delta.chain.0).map_or(0, |chain| chain.hash());
        let holds = |site: &&Site<T>| {
            site.chain == chain
                && time < site.valid_until
                && site.words.iter().all(|&(at, word)| words.get(at) == Some(&word))
        };
        if let Some(site) = sites.iter().find(holds).filter(|_| is_all_here) {
            return Some(site.result.clone());
        }
        let Walked { result, is_whole, mut returns, slots } =
            walk(words.iter().rev().flat_map(|word| word.to_le_bytes()).collect());
        returns.sort_unstable();
        let named = slots.iter().filter_map(|&slot| Some((delta.top.checked_sub(slot)? / 8).checked_sub(1)? as usize));
        let returning = (0..depth).rev().filter(|&at| returns.binary_search(&words[at]).is_ok());
        let words = named.chain(returning).filter_map(|at| Some((at, *words.get(at)?))).collect();
        sites.retain(|site| time < site.valid_until);
        if is_all_here && sites.len() < MOST_SITES {
            let valid_until = if is_whole { u64::MAX } else { time.saturating_add(RETRY_AFTER) };
            sites.push(Site { words, chain, valid_until, result: result.clone() });
        }
        Some(result)
    }

    /// Drops what would be replaced before its next use.
    pub fn forget_idle_threads(&mut self) {
        let latest = self.0.values().map(|mirror| mirror.used_at).max().unwrap_or(0);
        self.0.retain(|_, mirror| latest - mirror.used_at < 10 * REFRESH_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use ascribe_wire::device::{Block, Bytes};

    use super::*;

    #[test]
    fn a_stack_is_walked_again_only_when_a_return_address_or_a_named_slot_changes() {
        let (mut stacks, mut walks) = (Stacks::default(), 0);
        let mut resolve = |is_fresh, words| {
            let (blocks, frozen) = (vec![Block { index: 1, words }], Bytes::default());
            let delta = StackDelta {
                is_fresh,
                top: 1024,
                registers: [1024 - 112; ascribe_wire::arch::REGISTERS],
                blocks,
                frozen,
                chain: Bytes::default(),
            };
            stacks.resolve(1, 0, &delta, |bytes| {
                walks += 1;
                assert_eq!(bytes.len(), 112);
                let (pc, method) = (u64::from(bytes[0]), u64::from(bytes[8]));
                Walked { result: (pc, method, walks), is_whole: true, returns: vec![pc], slots: vec![1024 - 104] }
            })
        };
        assert_eq!(resolve(false, [0; 8]), None, "what it differs from is unknown");
        assert_eq!(resolve(true, [1, 1, 20, 30, 1, 1, 1, 1]), Some((20, 30, 1)));
        assert_eq!(resolve(false, [2, 2, 21, 30, 2, 2, 2, 2]), Some((21, 30, 2)));
        assert_eq!(resolve(false, [3, 3, 20, 31, 3, 3, 3, 3]), Some((20, 31, 3)));
        assert_eq!(resolve(false, [4, 4, 20, 30, 4, 4, 4, 4]), Some((20, 30, 1)));
    }
}
