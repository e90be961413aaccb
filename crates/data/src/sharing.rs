//! Notices cache lines that several threads write.

use ascribe_model::access::{FALSE_SHARING, TRUE_SHARING};
use rustc_hash::FxHashMap;

const LINE: u64 = 64;
const MAX_LINES: usize = 100_000;

#[derive(Clone, Copy)]
struct Write {
    time: u64,
    thread: u32,
    address: u64,
}

/// The lines of one process.
pub struct Lines {
    /// Writes further apart in time may be a hand-over, which costs one miss.
    window: u64,
    /// The last write, and the last by another thread.
    writes: FxHashMap<u64, (Write, Option<Write>)>,
}

impl Lines {
    /// `interval` is the time between a thread's samples.
    pub fn new(interval: u64) -> Self {
        Self { window: 30 * interval, writes: FxHashMap::default() }
    }

    /// Notes an access, and says how its line is shared if two threads have just written it.
    pub fn touch(&mut self, time: u64, thread: u32, address: u64, is_write: bool) -> Option<&'static str> {
        if is_write {
            if self.writes.len() >= MAX_LINES {
                self.writes.clear();
            }
            let write = Write { time, thread, address };
            let (last, other) = self.writes.entry(address / LINE).or_insert((write, None));
            if last.thread != thread {
                *other = Some(*last);
            }
            *last = write;
        }
        let (last, other) = self.writes.get(&(address / LINE))?;
        let other = other.filter(|other| time.abs_diff(other.time) < self.window)?;
        Some(if last.address == other.address { TRUE_SHARING } else { FALSE_SHARING })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recent_writes_by_two_threads_to_one_line_count() {
        let mut lines = Lines::new(1);
        let accesses =
            [(0, 1, 0, true), (1, 2, 8, false), (2, 2, 64, true), (3, 2, 8, true), (4, 1, 8, true), (99, 1, 0, true)];
        let found = accesses.map(|(time, thread, address, is_write)| lines.touch(time, thread, address, is_write));
        assert_eq!(found, [None, None, None, Some(FALSE_SHARING), Some(TRUE_SHARING), None]);
    }
}
