//! Attaches the agent to JVMs that turn out to need it: an attached one with deep stacks or virtual threads, one
//! that starts in a cgroup, or a launched one whose parent has kept the loader from it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use ascribe_attach::{Channel, Config, Error};
use ascribe_linux::{Pid, clock, proc};
use rustc_hash::FxHashSet;

use super::agent::Agent;
use super::executors::is_from_jar;
use super::snapshot::ProcessKey;
use super::state::Process;
use super::table::ProcessTable;
use crate::options::{Options, Target};
use crate::time::{MILLISECOND, Timer};

/// By then an agent that came with the JVM has said hello.
const HELLO_WITHIN: u64 = 200 * MILLISECOND;
/// A JVM refuses an attach while it starts.
const ATTEMPTS: u32 = 10;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(100);

pub struct LateAgents {
    is_launched: bool,
    is_from_jar: bool,
    config: Config,
    looking: Timer,
    considered: FxHashSet<ProcessKey>,
    asked: FxHashSet<ProcessKey>,
    sender: Sender<(Pid, Result<Channel, Error>)>,
    results: Receiver<(Pid, Result<Channel, Error>)>,
}

fn attach_when_started(pid: Pid, config: &Config, is_launched: bool) -> Result<Channel, Error> {
    let attach = if is_launched { ascribe_attach::attach_to_launched } else { ascribe_attach::attach };
    for _ in 1..ATTEMPTS {
        match attach(pid, config) {
            Err(Error::Refused { .. }) => thread::sleep(BETWEEN_ATTEMPTS),
            result => return result,
        }
    }
    attach(pid, config)
}

/// The JDK starts these only for virtual threads.
fn has_virtual_threads(process: &Process) -> bool {
    let is_their_helper =
        |name: &str| name.starts_with("VirtualThread-") || ["Read-Poller", "MasterPoller"].contains(&name);
    process.threads.values().any(|thread| is_their_helper(&thread.kernel_name))
}

impl LateAgents {
    /// `config` is what the recording asks of its agents.
    pub fn new(options: &Options, config: &Config) -> Self {
        let is_launched = matches!(options.target, Target::Launch(_));
        let config = Config { calls: None, variables: false, devices: false, recompile: false, ..config.clone() };
        let (sender, results) = channel();
        Self {
            is_launched,
            is_from_jar: is_from_jar(),
            config,
            looking: Timer::new(HELLO_WITHIN),
            considered: FxHashSet::default(),
            asked: FxHashSet::default(),
            sender,
            results,
        }
    }

    /// Attaching waits for the JVM, so it gets a thread of its own.
    pub fn ask(&mut self, process: ProcessKey) {
        if !self.asked.insert(process) {
            return;
        }
        let pid = process.pid;
        let (sender, config, is_launched) = (self.sender.clone(), self.config.clone(), self.is_launched);
        let attach = move || sender.send((pid, attach_when_started(pid, &config, is_launched)));
        let _ = thread::Builder::new().name("ascribe-attach".into()).spawn(attach);
    }

    fn has_work_for_agent(&self, pid: Pid) -> bool {
        let Config { alloc_interval, lock_threshold, cpu_timer, native_interval, spans, .. } = &self.config;
        let has_source = alloc_interval.is_some() || lock_threshold.is_some() || cpu_timer.is_some();
        has_source || native_interval.is_some() || !spans.is_empty() || Target::Attach(pid).runs_engine()
    }

    pub fn poll(&mut self, table: &mut ProcessTable) {
        let now = clock::monotonic();
        for process in table.processes.values_mut() {
            if process.agent.take_if(|agent| agent.channel.has_host_left()).is_some() {
                let message = "the recorder whose agent this one shared has left, so it attached anew, and lost what was live until then";
                table.notes.warn("agent-restarted", message);
                self.asked.remove(&process.key());
                self.ask(process.key());
            }
        }
        let looks_for_virtual_threads = self.config.parked_threads && self.looking.due().is_some();
        for process in table.iter().filter(|process| process.agent.is_none()) {
            if process.snapshot.properties.accepts_agent
                && !process.snapshot.has_unreadable_runtime
                && now > process.key().started_at + HELLO_WITHIN
                && !self.is_from_jar
                && (self.considered.insert(process.key()) && self.has_work_for_agent(process.pid())
                    || looks_for_virtual_threads && has_virtual_threads(process))
            {
                self.ask(process.key());
            }
        }
        for known in [&mut self.considered, &mut self.asked] {
            known.retain(|&key| table.by_key(key).is_some());
        }
        for (pid, result) in self.results.try_iter() {
            let Some(process) = table.processes.get_mut(&pid).filter(|process| process.agent.is_none()) else {
                continue;
            };
            match result {
                Ok(channel) => process.agent = Some(Agent::new(channel)),
                Err(_) if !proc::is_running(pid) => {}
                Err(why) => {
                    let missing = "its allocations, locks, spans, operators, deep stacks and virtual threads";
                    table.notes.warn("no-agent", &format!("a JVM has no agent, which {missing} need: {why}"));
                }
            }
        }
    }
}
