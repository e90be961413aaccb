//! Tells BPF and the agents where a process's interpreter keeps its frames, once a runtime has found that out.

use ascribe_linux::bpf::CopyPlans;
use ascribe_linux::proc;
use rustc_hash::FxHashMap;

use crate::notes::Notes;
use crate::process::{ProcessKey, ProcessTable};
use crate::runtime::ChainSource;
use crate::time::MILLISECOND;

/// An interpreter can be seen to run a little before its agent's call is answered.
const WAIT_FOR_AGENT: u64 = 100 * MILLISECOND;

pub struct ChainCopies {
    plans: Option<CopyPlans>,
    /// Since when.
    waiting: FxHashMap<ProcessKey, u64>,
}

impl ChainCopies {
    pub fn new(plans: Option<CopyPlans>) -> Self {
        Self { plans, waiting: FxHashMap::default() }
    }

    /// Returns the processes whose source of chains changes.
    pub fn arrange(&mut self, processes: &ProcessTable, now: u64, notes: &mut Notes) -> Vec<(ProcessKey, ChainSource)> {
        let (mut changes, waited) = (Vec::new(), std::mem::take(&mut self.waiting));
        for process in processes.iter() {
            let Some(spec) = process.snapshot.readable_runtimes().find_map(|runtime| runtime.chain()) else { continue };
            let channel = process.agent.as_ref().map(|agent| &agent.channel);
            if let Some(channel) = channel {
                channel.set_chain(spec);
            }
            let has_signal = channel.is_some_and(|channel| channel.signal().is_some());
            let since = waited.get(&process.key()).copied().unwrap_or(now);
            let source = match (&self.plans, process.snapshot.chain_source) {
                (Some(plans), ChainSource::NotYet) => match plans.set_chain(process.pid(), &spec) {
                    Ok(()) => ChainSource::Interrupt,
                    Err(error) if proc::is_running(process.pid()) => {
                        notes.warn(
                            "no-bpf-chains",
                            &format!("BPF cannot copy Python frames ({error}); use --engine perf"),
                        );
                        ChainSource::LateRead
                    }
                    Err(_) => ChainSource::LateRead,
                },
                (None, _) if has_signal => ChainSource::Interrupt,
                // A child of `fork` has its parent's source until its own agent has called.
                (None, ChainSource::Interrupt) if channel.is_none() => continue,
                (None, ChainSource::NotYet) if !process.has_older_code && now < since + WAIT_FOR_AGENT => {
                    self.waiting.insert(process.key(), since);
                    continue;
                }
                (None, _) => ChainSource::LateRead,
                (Some(_), _) => continue,
            };
            if source != process.snapshot.chain_source {
                changes.push((process.key(), source));
            }
        }
        changes
    }
}
