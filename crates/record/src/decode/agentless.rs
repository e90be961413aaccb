//! Says what is missing of the launched programs that cannot load the agent.

use ascribe_linux::Pid;
use ascribe_native::Platform;
use rustc_hash::FxHashSet;

use super::World;
use crate::{Options, SourceKind, Target};

const MOST_NAMED: usize = 5;

pub(super) struct Agentless {
    /// What only the agent can record. `-e data` works in part without it, and has its own advice.
    needs: Vec<String>,
    named: FxHashSet<String>,
    includes_command: bool,
}

impl Agentless {
    pub fn new(options: &Options, has_perf_events: bool) -> Self {
        let need = |source: &SourceKind| match source {
            SourceKind::Alloc | SourceKind::Lock | SourceKind::Calls | SourceKind::Accel => {
                Some(format!("-e {source}"))
            }
            SourceKind::Cpu | SourceKind::Wall if !has_perf_events => Some(format!("-e {source} without perf events")),
            _ => None,
        };
        let all = options.sources.iter().filter_map(need).chain(options.spans.first().map(|_| "--span".into()));
        let needs = all.filter(|_| matches!(options.target, Target::Launch(_))).collect();
        Self { needs, named: FxHashSet::default(), includes_command: false }
    }
}

impl World {
    pub(super) fn explain_missing_agent(&mut self, pid: Pid) -> Option<()> {
        let Agentless { needs, named, includes_command } = &mut self.agentless;
        let process = self.processes.get(&pid).filter(|process| process.agent.is_none() && !needs.is_empty())?;
        let (program, _) = process.space.first_module(&mut self.tracer.modules.of(pid))?;
        let (name, platform) = (program.name(), Some(program.platform()).filter(|&it| it != Platform::Glibc)?);
        *includes_command |= pid == self.root;
        (named.len() < MOST_NAMED && named.insert(name.clone())).then_some(())?;
        let message = format!(
            "{} cannot follow {name}: it is {platform}, and the agent needs a program that is linked dynamically against glibc",
            needs.join(" and ")
        );
        self.warn("cannot-load-agent", &message);
        Some(())
    }

    /// Whether a warning has said that the command itself cannot load the agent, so that no source need guess why it
    /// saw nothing.
    pub fn command_lacks_agent(&self) -> bool {
        self.agentless.includes_command
    }
}
