//! Decoded instructions, with the places where control flow joins.

use std::ops::Range;

use ascribe_native::arch::instruction::{BYTES, Flow, Instruction, decode};
use rustc_hash::FxHashSet;

pub struct Listing {
    pub(super) instructions: Vec<Instruction>,
    targets: FxHashSet<u64>,
    /// From a loop's head to just past its branch back.
    loops: Vec<Range<usize>>,
}

impl Listing {
    /// `bytes` start with an instruction, at `address`.
    pub fn sweep(bytes: &[u8], address: u64) -> Self {
        let instructions = decode(bytes, address).collect();
        let mut listing = Self { instructions, targets: FxHashSet::default(), loops: Vec::new() };
        for index in 0..listing.len() {
            if let Flow::Jump(target) | Flow::Branch(target) = listing.instructions[index].flow() {
                listing.targets.insert(target);
                let head = listing.index_of(target).filter(|&head| head <= index);
                listing.loops.extend(head.map(|head| head..index + 1));
            }
        }
        listing
    }

    /// For code whose function is unknown. All instructions have one size, so it needs no guess.
    pub fn around(bytes: &[u8], address: u64, _pc: u64) -> Option<Self> {
        Some(Self::sweep(bytes, address))
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// The last byte of each call to where the call that holds `address` goes.
    pub fn calls_like(&self, address: u64) -> Vec<u64> {
        let wanted = self.index_of(address).map(|index| self.instructions[index].flow());
        let calls =
            self.instructions.iter().filter(|it| matches!(it.flow(), Flow::Call(Some(_))) && Some(it.flow()) == wanted);
        calls.map(|call| call.next() - 1).collect()
    }

    pub(super) fn index_of(&self, address: u64) -> Option<usize> {
        let index = address.checked_sub(self.instructions.first()?.address)? / BYTES;
        usize::try_from(index).ok().filter(|&index| index < self.len())
    }

    pub(super) fn falls_through(&self, index: usize) -> bool {
        matches!(self.instructions[index].flow(), Flow::Next | Flow::Branch(_))
    }

    /// The instructions that surely ran just before the one at `index`, the latest first.
    pub(super) fn history(&self, index: usize) -> impl Iterator<Item = usize> {
        let leads_on = |&earlier: &usize| {
            self.falls_through(earlier) && !self.targets.contains(&self.instructions[earlier].next())
        };
        (0..index).rev().take_while(leads_on)
    }

    pub(super) fn innermost_loop(&self, index: usize) -> Option<Range<usize>> {
        self.loops.iter().filter(|body| body.contains(&index)).min_by_key(|body| body.len()).cloned()
    }
}
