//! Why the agent could not be put into a program.

use std::io;

/// Each message says what to do about it, where something can be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("found no directory to keep the agent in ({0}); set ASCRIBE_AGENT_DIR to one that allows execution")]
    NoAgentDirectory(String),
    #[error("there is no process {0}")]
    NoProcess(u32),
    #[error("process {0} is not a JVM")]
    NotJvm(u32),
    #[error("cannot attach to process {pid}: to {action}, ascribe needs {permission}")]
    Denied { pid: u32, action: &'static str, permission: &'static str },
    #[error("cannot attach to JVM {pid}: {reason}")]
    Refused { pid: u32, reason: String },
    #[error(
        "cannot attach to JVM {0}: another ascribe is recording it. One more can look on, unless it needs --recompile, or signals where the first has perf events"
    )]
    Busy(u32),
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    pub(crate) fn denied(pid: u32, action: &'static str, permission: &'static str) -> Error {
        Error::Denied { pid, action, permission }
    }

    /// For `map_err`: names the step that a system call belonged to.
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::System { action, cause: cause.into() }
    }
}
