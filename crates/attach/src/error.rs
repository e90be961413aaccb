//! Why the agent could not be put into a program.

use std::io;

/// Each message says what to do about it, where something can be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("found no directory to keep the agent in ({0}); set ASCRIBE_AGENT_DIR to one that allows execution")]
    NoAgentDirectory(String),
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    /// For `map_err`: names the step that a system call belonged to.
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::System { action, cause: cause.into() }
    }
}
