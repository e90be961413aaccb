//! Which processes a recording is of.

use std::path::PathBuf;

use ascribe_linux::{Pid, cgroup, proc};

#[derive(Clone, Debug)]
pub enum Members {
    /// A process and its descendants.
    Tree(Pid),
    Cgroup(PathBuf),
}

impl Default for Members {
    fn default() -> Self {
        Self::Tree(0)
    }
}

impl Members {
    /// Without the recorder.
    pub fn processes(&self) -> Vec<Pid> {
        match self {
            Self::Tree(root) => proc::process_tree(*root),
            Self::Cgroup(directory) => {
                cgroup::processes(directory).into_iter().filter(|&pid| pid != 0 && pid != std::process::id()).collect()
            }
        }
    }

    /// Of the processes that may be read.
    pub fn threads(&self) -> Vec<Pid> {
        self.processes().into_iter().filter(|&member| proc::mappings(member).is_ok()).flat_map(proc::threads).collect()
    }

    pub fn cgroup(&self) -> Option<&PathBuf> {
        if let Self::Cgroup(directory) = self { Some(directory) } else { None }
    }
}
