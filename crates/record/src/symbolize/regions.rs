//! Places the samples of OpenMP and MPI programs in their regions.

use std::sync::Arc;

use ascribe_data::{Situation, Teams, is_parallel_runtime};
use ascribe_linux::Pid;
use ascribe_model::{Id, Symbol, Track};
use ascribe_native::Module;
use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use super::frames::Namer;
use crate::sink::{Code, Entry};

/// A build may start any number of processes, of which few run at a time.
const MAX_PROCESSES: usize = 4096;

#[derive(Default)]
pub struct Regions {
    /// Some stack has passed through one of the runtimes. Until then nothing is looked at.
    has_runtime: bool,
    teams: FxHashMap<Pid, Teams>,
}

fn symbols<'c>(path: &[Id], catalog: &'c Catalog) -> Option<Vec<&'c Symbol>> {
    path.iter().map(|&frame| catalog.symbol_of(frame)).collect()
}

impl Regions {
    pub fn notice_modules(&mut self, modules: &[Arc<Module>]) {
        self.has_runtime |= modules.iter().any(|module| is_parallel_runtime(&module.name()));
    }

    /// Sees a whole batch first, since the sample that a worker borrows from may be the later one.
    pub fn observe(&mut self, entries: &[(Arc<Track>, Entry)], namer: &mut Namer, catalog: &mut Catalog) {
        if !self.has_runtime {
            return;
        }
        if self.teams.len() > MAX_PROCESSES {
            self.teams.clear();
        }
        let mut path = Vec::new();
        for (track, entry) in entries {
            let Code::Stack(trace) = &entry.code else { continue };
            path.clear();
            namer.name(trace, catalog, &mut path);
            namer.hide_agent(trace, &mut path, catalog);
            let Some(symbols) = symbols(&path, catalog) else { continue };
            if track.rank.is_some()
                || self.teams.contains_key(&trace.pid)
                || symbols.iter().any(|it| is_parallel_runtime(&it.module))
            {
                self.teams.entry(trace.pid).or_default().observe(entry.time, track.pid == track.tid, &path, &symbols);
            }
        }
        for teams in self.teams.values_mut() {
            teams.settle();
        }
    }

    /// None in a process that uses neither OpenMP nor MPI.
    pub fn place(&self, pid: Pid, time: u64, path: &mut Vec<Id>, catalog: &Catalog) -> Option<Situation> {
        let teams = self.teams.get(&pid)?;
        let symbols = symbols(path, catalog)?;
        Some(teams.place(time, path, &symbols))
    }
}
