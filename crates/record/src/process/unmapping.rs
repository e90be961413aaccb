//! Notices the code that a process has unloaded. Perf events report no `munmap`.

use std::ops::Range;

use ascribe_linux::{Pid, clock, proc};
use ascribe_native::{AddressSpace, ModuleId, Region};
use rustc_hash::FxHashSet;

use crate::time::{MILLISECOND, SECOND};

/// For a process that is loading temporary files. One that only holds some, or loads others, is looked at less often.
pub const SOONEST_CHECK: u64 = 100 * MILLISECOND;
const USUAL_CHECK: u64 = SECOND;

pub struct UnloadedCode {
    has_new_files: bool,
    checked_at: u64,
    /// What was missing then. Samples from before may still be on their way.
    missing: Vec<Range<u64>>,
}

impl UnloadedCode {
    pub fn new(started_at: u64) -> Self {
        Self { has_new_files: false, checked_at: started_at, missing: Vec::new() }
    }

    pub fn note_mapped(&mut self, region: &Region) {
        self.has_new_files |= region.inode != 0;
        self.missing.retain(|range| range.end <= region.start || region.end <= range.start);
    }

    /// What no sample after `until` can lie in.
    pub fn take_missing(&mut self, until: u64) -> Vec<Range<u64>> {
        if self.checked_at <= until { std::mem::take(&mut self.missing) } else { Vec::new() }
    }

    pub fn check_if_due(&mut self, pid: Pid, space: &AddressSpace, temporary: &FxHashSet<ModuleId>, now: u64) {
        let holds_temporary = !temporary.is_empty() && space.loaded().any(|(_, module)| temporary.contains(&module.id));
        let rest = match (self.has_new_files, holds_temporary) {
            (true, true) => SOONEST_CHECK,
            (false, false) => return,
            _ => USUAL_CHECK,
        };
        if now < self.checked_at + rest || !self.missing.is_empty() {
            return;
        }
        // An ending process has no mappings.
        let Some(mappings) = proc::mappings(pid).ok().filter(|all| !all.is_empty()) else { return };
        let is_missing = |region: &&Region| {
            let first = mappings.partition_point(|mapping| mapping.end <= region.start);
            // A program may have moved its code to huge pages, which are no file's.
            let mut there = mappings[first..].iter().take_while(|mapping| mapping.start < region.end);
            !there.any(|mapping| mapping.inode == region.inode || mapping.executable)
        };
        let missing = space.loaded().map(|(region, _)| region).filter(is_missing);
        self.missing = missing.map(|region| region.start..region.end).collect();
        self.has_new_files = false;
        self.checked_at = clock::monotonic();
    }
}
