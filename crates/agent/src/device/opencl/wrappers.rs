//! All functions that stand in for the driver's.

use super::{commands, memory, programs, queues, transfers};

/// Each wrapper's index in the dispatch table, and its address.
pub fn wrappers() -> impl Iterator<Item = (usize, usize)> {
    let modules = [commands::wrappers(), memory::wrappers(), programs::wrappers(), queues::wrappers()];
    modules.into_iter().flatten().chain(transfers::wrappers())
}
