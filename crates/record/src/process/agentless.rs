//! Says what is missing of the launched programs that cannot load the agent.

use ascribe_linux::clock;
use ascribe_native::Platform;
use rustc_hash::FxHashSet;

use super::snapshot::ProcessSnapshot;
use crate::notes::Notes;
use crate::options::{Options, SourceKind, Target};

const MOST_NAMED: usize = 5;

pub struct Agentless {
    /// What only the agent can record. `-e data` works in part without it, and has its own advice.
    needs: Vec<String>,
    named: FxHashSet<String>,
    /// A warning has said that the command itself cannot load it.
    pub includes_command: bool,
}

impl Agentless {
    pub fn new(options: &Options, has_perf_events: bool) -> Self {
        let need = |source: &SourceKind| match source {
            SourceKind::Alloc | SourceKind::Lock | SourceKind::NativeMemory | SourceKind::Calls | SourceKind::Accel => {
                Some(format!("-e {source}"))
            }
            SourceKind::Cpu | SourceKind::Wall if !has_perf_events => Some(format!("-e {source} without perf events")),
            _ => None,
        };
        let all = options.sources.iter().filter_map(need).chain(options.spans.first().map(|_| "--span".into()));
        let needs = all.filter(|_| matches!(options.target, Target::Launch(_))).collect();
        Self { needs, named: FxHashSet::default(), includes_command: false }
    }

    /// For a process that has had no agent.
    pub fn explain(&mut self, process: &ProcessSnapshot, is_command: bool, notes: &mut Notes) {
        if self.needs.is_empty() {
            return;
        }
        let Some(program) = process.executable(clock::monotonic()) else { return };
        let (name, platform) = (program.name(), program.platform());
        if platform == Platform::OF_AGENT {
            return;
        }
        self.includes_command |= is_command;
        if self.named.len() < MOST_NAMED && self.named.insert(name.clone()) {
            let message = format!(
                "{} cannot follow {name}: it is {platform}, so it cannot load the agent; {}",
                self.needs.join(" and "),
                platform.remedy()
            );
            notes.warn("cannot-load-agent", &message);
        }
    }
}
