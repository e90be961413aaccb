//! What can go wrong with a profile's files.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already exists, and ascribe overwrites nothing: name another directory with -o", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {cause}; name a writable directory with free space with -o", path.display())]
    Unwritable { path: PathBuf, cause: String },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("no profile in {}: record one with `ascribe record -- COMMAND`, or give a profile's path", .0.display())]
    NoProfile(PathBuf),
    #[error(
        "{} has format version {version}, and this ascribe reads up to {FORMAT_VERSION}: install a newer ascribe",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u64 },
    #[error("{} is damaged ({cause}): copy the profile again, or record a new one", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("out of memory while reading {}: raise this process's limit (ulimit -v)", .0.display())]
    OutOfMemory(PathBuf),
}

impl Error {
    pub(crate) fn unwritable(path: &Path, cause: impl Display) -> Self {
        Self::Unwritable { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.into(), cause }
    }

    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        // zstd allocates by itself, and fails alike for lack of memory and for bad data.
        if io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory {
            return Self::OutOfMemory(path.into());
        }
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Runs an Arrow or Parquet decoder. Both panic on some damaged input, which must read as one clear error.
pub(crate) fn decode<T, E: Display>(decoder: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !DECODING.get() {
                previous(info);
            }
        }));
    });
    DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decoder));
    DECODING.set(false);
    outcome.map_err(|_| "its data cannot be decoded".to_owned())?.map_err(|error| error.to_string())
}
