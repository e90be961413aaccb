//! Where events happen.

use crate::{Id, IdHasher, named_enum};

named_enum! {
    /// Whose work a track does.
    Role {
        Application = "application",
        Gc = "gc",
        Compiler = "compiler",
        /// The JVM's other own threads.
        Vm = "vm",
        /// An accelerator's queue.
        Device = "device",
    }
}

/// A thread or a device queue. A renamed thread is written again under the same id, and the highest revision counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Track {
    pub id: Id,
    pub revision: i64,
    pub host: String,
    pub pid: i64,
    pub tid: i64,
    pub process: String,
    pub name: String,
    pub role: Role,
    /// The process's MPI rank.
    pub rank: Option<i64>,
}

impl Track {
    /// `started` tells apart threads that reuse a tid, and the programs that one process executes in turn.
    pub fn id_of(host: &str, boot: &str, pid: i64, tid: i64, started: i64) -> Id {
        IdHasher::new("track").text(host).text(boot).number(pid).number(tid).number(started).finish()
    }
}
