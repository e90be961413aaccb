//! The ids of rows that need not be written or read again.

use rustc_hash::FxHashSet;

/// Past this many the set starts afresh, since a repeated row costs only space and time.
const REMEMBERED: usize = 900_000;

#[derive(Default)]
pub struct Seen(FxHashSet<i64>);

impl Seen {
    pub(crate) fn is_new(&mut self, id: i64) -> bool {
        if self.0.len() == REMEMBERED {
            self.0.clear();
        }
        self.0.insert(id)
    }
}
