//! What the stages need to know of how the recording was set up, and of how it stands.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use ascribe_attach::{Channel, Config};
use ascribe_linux::Pid;
use ascribe_linux::bpf::CopyPlans;
use ascribe_linux::launch::Ended;
use ascribe_model::Diagnostic;
use rustc_hash::FxHashSet;

use crate::members::Members;

#[derive(Default)]
pub struct Setup {
    pub members: Members,
    /// Perf events report forks, exits and mappings. Otherwise they are read from /proc.
    pub is_tracked: bool,
    pub sees_kernel: bool,
    /// Set if sampling began with the command's `exec`.
    pub began: Option<u64>,
    pub cpu_before_exec: u64,
    pub copy_plans: Option<CopyPlans>,
    /// Threads that started while the others were being attached.
    pub found_late: FxHashSet<Pid>,
    pub agent_config: Config,
    pub agents: Vec<Channel>,
    pub notes: Vec<Diagnostic>,
}

/// What the threads of a recording share.
#[derive(Default)]
pub struct Status {
    pub samples: AtomicU64,
    /// The launched command's final account, once it has ended.
    pub ended: OnceLock<Ended>,
}
