//! Why a file was not read to its end.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is cut short before its first whole sample: copy it again, or record a new one")]
    Cut,
    #[error("it is damaged ({0}): copy it again, or record a new one")]
    Damaged(String),
    /// A whole sentence with its remedy: a kind of file that is not read, or a limit that is passed.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Io(io::Error),
    #[error("its rows are no longer wanted")]
    Unwanted,
}

impl Fault {
    pub(crate) fn damaged(cause: impl Into<String>) -> Self {
        Self::Damaged(cause.into())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}
