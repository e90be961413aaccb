//! Spark's executors, and the recorders that the cluster's jar starts beside them.

use ascribe_linux::{Pid, proc};

/// What the jar calls its copy of ascribe.
pub const JARS_RECORDER: &str = "ascribe-spark";

pub fn is_from_jar() -> bool {
    proc::stat(std::process::id()).is_some_and(|own| own.name == JARS_RECORDER)
}

/// A process's name, with its executor's id if it is one.
pub fn name_with_executor(pid: Pid, name: &str) -> String {
    let words = if name == "java" { proc::command_line(pid) } else { Vec::new() };
    match words.windows(2).find(|pair| pair[0] == "--executor-id") {
        Some([_, id]) => format!("{name} executor {id}"),
        _ => name.into(),
    }
}
