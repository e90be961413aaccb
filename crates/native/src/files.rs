//! How the debug files and sources that a module names are opened.

use std::fmt::Debug;
use std::fs::File;
use std::path::Path;

/// The paths are the module's to choose, so whoever loads it decides what they may lead to.
pub trait Files: Debug + Send + Sync {
    /// A regular file, by the path that the module's process would use.
    fn open(&self, path: &Path) -> Option<File>;

    /// One of this machine's debug files, for a process with another root directory.
    fn open_outside(&self, _path: &Path) -> Option<File> {
        None
    }
}
