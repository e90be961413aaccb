//! Why a recording could not be made.

use std::io;
use std::path::PathBuf;

use ascribe_linux::Pid;
use ascribe_native::{Platform, arch};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run `{0}`: no such command; check its spelling and PATH")]
    NoCommand(String),
    #[error("cannot run `{command}`: {cause}; check that it is a program that you may execute")]
    NotExecutable { command: String, cause: io::Error },
    #[error("no process has pid {0}: list the running ones with `ps` or `jps`")]
    NoProcess(Pid),
    #[error("{tid} is a thread of process {pid}: attach with -p {pid}")]
    NotAProcess { tid: Pid, pid: Pid },
    #[error("may not read process {0}: run as its user, or with CAP_SYS_PTRACE")]
    NoAccess(Pid),
    #[error("cannot record the cgroup {}: {why}", path.display())]
    Cgroup { path: PathBuf, why: &'static str },
    #[error("another recorder is writing to {}: stop it, or name another directory with -o", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot record {target}: it is {platform}, and ascribe can walk only {} stacks", arch::NAME)]
    Platform { target: String, platform: Platform },
    #[error("{what} needs perf events, and {why}")]
    PerfDenied { what: String, why: String },
    #[error("cannot count `{name}`: {why}")]
    Counter { name: String, why: String },
    #[error("exact copies by BPF are not available: {0}; leave out --engine to have ascribe choose another way")]
    BpfDenied(String),
    #[error(
        "before Linux 5.9 and with nohz_full, sampling by signals could make the program's system calls fail, so it \
         needs perf events: {0}"
    )]
    SignalsUnsafe(String),
    #[error("{what} needs the agent: {cause}")]
    Agent { what: String, cause: ascribe_attach::Error },
    #[error("stopped while the JVM was compiling its code again, so nothing was recorded")]
    StoppedWhileRecompiling,
    #[error("ASCRIBE_LOG={0} is no filter: set it to a level, such as debug, or to pairs such as ascribe_jvm=trace")]
    LogFilter(String),
    #[error(transparent)]
    Store(#[from] ascribe_store::Error),
    #[error("cannot {doing}: {cause}")]
    System { doing: &'static str, cause: io::Error },
    #[error("the recorder's {0} thread failed, which is a bug in ascribe; the profile holds what came before")]
    Panicked(&'static str),
}

impl Error {
    pub(crate) fn during(doing: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { doing, cause }
    }
}
