//! Translates the thread ids of a process that has a PID namespace of its own.

use ascribe_linux::{Pid, proc};
use rustc_hash::FxHashMap;

use crate::time::RateLimiter;

pub struct ThreadIds {
    pid: Pid,
    /// Our ids by its ids. Empty if it shares our namespace, and None until that is known.
    outer: Option<FxHashMap<Pid, Pid>>,
    listing: RateLimiter,
}

fn list_threads(pid: Pid, known: &FxHashMap<Pid, Pid>) -> FxHashMap<Pid, Pid> {
    let inner_ids: FxHashMap<Pid, Pid> = known.iter().map(|(&inner, &outer)| (outer, inner)).collect();
    let pair = |tid| Some((inner_ids.get(&tid).copied().or_else(|| proc::inner_id(pid, tid))?, tid));
    proc::threads(pid).into_iter().filter_map(pair).collect()
}

impl ThreadIds {
    pub fn new(pid: Pid) -> Self {
        Self { pid, outer: None, listing: RateLimiter::default() }
    }

    /// Our id of the thread that the process calls `inner`.
    pub fn outer(&mut self, inner: Pid) -> Pid {
        let pid = self.pid;
        let ids = self.outer.get_or_insert_with(|| match proc::inner_id(pid, pid) {
            Some(own) if own != pid => FxHashMap::from_iter([(own, pid)]),
            _ => FxHashMap::default(),
        });
        if !ids.is_empty()
            && !ids.contains_key(&inner)
            && let Some(current) = self.listing.run(|| list_threads(pid, ids))
            && !current.is_empty()
        {
            *ids = current;
        }
        ids.get(&inner).copied().unwrap_or(inner)
    }
}
