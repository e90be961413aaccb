//! Finds the processes of a cgroup that have no events: those that were there, and those that come from outside.

use ascribe_linux::perf::Record;
use ascribe_linux::{Pid, clock, proc};
use ascribe_model::Diagnostic;
use rustc_hash::FxHashSet;

use super::batch::Input;
use super::sampler::Sampler;
use crate::members::Members;
use crate::time::RateLimiter;

pub struct Entrants {
    members: Members,
    /// They have events, inherited or their own.
    followed: FxHashSet<Pid>,
    /// A child is listed a moment before its fork is reported, so a process must be found twice.
    found_once: FxHashSet<Pid>,
    listing: RateLimiter,
}

impl Entrants {
    pub fn new(members: Members) -> Self {
        Self { members, followed: FxHashSet::default(), found_once: FxHashSet::default(), listing: Default::default() }
    }

    /// `inputs` are the latest from the rings.
    pub fn admit(&mut self, sampler: &mut Sampler, inputs: &mut Vec<(u64, Input)>) {
        for (_, input) in inputs.iter() {
            if let Input::Change(Record::Forked { pid, .. }) = input {
                self.followed.insert(*pid);
            }
        }
        let Some(listed) = self.listing.run(|| FxHashSet::from_iter(self.members.processes())) else { return };
        self.followed.retain(|pid| listed.contains(pid));
        let found: FxHashSet<Pid> = listed.difference(&self.followed).copied().collect();
        let mut entrants: FxHashSet<Pid> = found.intersection(&self.found_once).copied().collect();
        self.found_once = found;
        if entrants.is_empty() {
            return;
        }

        let mut refusal = None;
        let list_threads = || {
            // Their children so far have inherited nothing.
            let is_child = |pid: &Pid| proc::stat(*pid).is_some_and(|stat| entrants.contains(&stat.parent));
            let others = self.members.processes().into_iter().filter(|pid| !self.followed.contains(pid));
            let children: Vec<Pid> = others.filter(is_child).collect();
            entrants.extend(children);
            let mut threads = Vec::new();
            for &pid in &entrants {
                match proc::mappings(pid) {
                    Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => refusal = Some(error),
                    _ => threads.extend(proc::threads(pid)),
                }
            }
            threads
        };
        let (failure, now) = (sampler.admit(list_threads).err(), clock::monotonic());
        if let Some(error) = failure.or(refusal) {
            let message = format!("a process of the cgroup is not sampled ({error}); run as its user, or as root");
            inputs.push((now, Input::Note(Diagnostic::warning("unsampled-process", message))));
        }
        inputs.extend(entrants.iter().map(|&pid| (now, Input::Entered(pid))));
        self.followed.extend(entrants);
    }
}
