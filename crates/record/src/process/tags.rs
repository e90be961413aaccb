//! Finds the tag that a thread worked under: in a scope's record on its stack, by its generated code, or by what a
//! Java thread last said.

use std::collections::{BTreeMap, VecDeque};

use ascribe_attach::tags::SCOPE_MAGIC;
use ascribe_native::Stack;

use crate::time::SECOND;

/// No sample is decoded later than this after a switch that followed it.
const SWITCHES_KEPT: u64 = SECOND / 2;
const MAX_RANGES: usize = 1 << 20;

/// A process's generated code: by start, its end and its tag.
#[derive(Clone, Default)]
pub struct TaggedCode(BTreeMap<u64, (u64, u64)>);

impl TaggedCode {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_RANGES
    }

    /// Replaces whatever the range overlaps.
    pub fn map(&mut self, start: u64, end: u64, tag: u64) {
        let overlapped = self.0.range(..end).rev().take_while(|(_, (old_end, _))| *old_end > start);
        let overlapped: Vec<_> = overlapped.map(|(&at, &old)| (at, old)).collect();
        for (old_start, (old_end, old_tag)) in overlapped {
            self.0.remove(&old_start);
            for (from, to) in [(old_start, start), (end, old_end)] {
                if from < to {
                    self.0.insert(from, (to, old_tag));
                }
            }
        }
        self.0.insert(start, (end, tag));
    }

    fn at(&self, pc: u64) -> Option<u64> {
        self.0.range(..=pc).next_back().filter(|(_, (end, tag))| pc < *end && *tag != 0).map(|(_, (_, tag))| *tag)
    }

    /// The tag of the youngest scope or mapped frame. `trail` has each frame's stack pointer and pc, youngest first.
    /// Records are looked for up to `end`, since a fragment can reach into another thread's stack.
    pub fn youngest(&self, stack: &Stack, end: u64, trail: &[(u64, u64)]) -> Option<u64> {
        // A caller's pc is that of the instruction after its call.
        let mapped =
            |(depth, &(sp, pc)): (usize, &(u64, u64))| Some((sp, self.at(pc.wrapping_sub((depth > 0).into()))?));
        let frame = trail.iter().enumerate().find_map(mapped);
        let end = frame.map_or(end, |(sp, _)| sp).min(stack.end());
        let mut addresses = (stack.start.checked_next_multiple_of(8)?..end).step_by(8);
        let scope =
            |at: u64| (stack.word(at) == Ok(SCOPE_MAGIC ^ at)).then(|| stack.slot(at, 1).ok())?.filter(|&tag| tag != 0);
        addresses.find_map(scope).or(frame.map(|(_, tag)| tag))
    }
}

/// When a Java thread's innermost scope became which tag.
#[derive(Default)]
pub struct Switches(VecDeque<(u64, u64)>);

impl Switches {
    pub fn push(&mut self, time: u64, tag: u64) {
        while self.0.get(1).is_some_and(|&(next, _)| next + SWITCHES_KEPT < time) {
            self.0.pop_front();
        }
        self.0.push_back((time, tag));
    }

    pub fn at(&self, time: u64) -> Option<u64> {
        let last = self.0.partition_point(|&(since, _)| since <= time).checked_sub(1)?;
        Some(self.0[last].1).filter(|&tag| tag != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_code_replaces_only_what_it_overlaps() {
        let mut code = TaggedCode::default();
        for (start, end, tag) in [(10, 40, 1), (20, 30, 2), (35, 50, 3)] {
            code.map(start, end, tag);
        }
        let tags = [9, 10, 20, 30, 35, 49, 50].map(|pc| code.at(pc).unwrap_or(0));
        assert_eq!(tags, [0, 1, 2, 1, 3, 3, 0]);
    }

    #[test]
    fn a_copy_of_a_record_and_one_past_the_stacks_end_do_not_count() {
        let words = [SCOPE_MAGIC ^ 0x1010, 5, SCOPE_MAGIC ^ 0x1010, 7];
        let bytes = words.map(u64::to_le_bytes).concat();
        let (stack, code) = (Stack::new(0x1000, &bytes), TaggedCode::default());
        assert_eq!([code.youngest(&stack, u64::MAX, &[]), code.youngest(&stack, 0x1010, &[])], [Some(7), None]);
    }
}
