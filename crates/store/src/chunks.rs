//! The names of the directories that a rotating recorder writes.

use std::fs;
use std::path::{Path, PathBuf};

pub fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("chunk-{number:06}"))
}

pub fn number_of(chunk: &Path) -> Option<u64> {
    chunk.file_name()?.to_str()?.strip_prefix("chunk-")?.parse().ok()
}

/// The oldest first.
pub fn numbers_in(folder: &Path) -> Vec<u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<u64> = entries.filter_map(|entry| number_of(&entry.path())).collect();
    numbers.sort_unstable();
    numbers
}
