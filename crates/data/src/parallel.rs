//! Tells work from waiting in OpenMP and MPI programs, and gives a worker's stack the path that started its region.
//!
//! A worker's stack ends in the runtime. The thread that starts a region has the whole path, so a worker borrows it
//! from that thread's nearest sample in the same region.

use std::collections::VecDeque;
use std::rc::Rc;

use ascribe_model::parallel::{BARRIER, CRITICAL, IDLE, MPI, SERIAL, WORK};
use ascribe_model::{Id, Symbol};
use rustc_hash::FxHashMap;

const OPENMP_LIBRARIES: [&str; 3] = ["libgomp", "libomp", "libiomp5"];
const MPI_LIBRARIES: [&str; 3] = ["libmpi", "libpmpi", "libmpich"];
const REMEMBERED_SIGHTINGS: usize = 2000;

fn is_one_of(libraries: &[&str], module: &str) -> bool {
    libraries.iter().any(|library| module.starts_with(library))
}

pub fn is_parallel_runtime(module: &str) -> bool {
    is_one_of(&OPENMP_LIBRARIES, module) || is_one_of(&MPI_LIBRARIES, module)
}

fn is_openmp(symbol: &Symbol) -> bool {
    is_one_of(&OPENMP_LIBRARIES, &symbol.module)
}

fn is_region(symbol: &Symbol) -> bool {
    symbol.name.contains("._omp_fn.") || symbol.name.contains("omp_outlined")
}

fn is_fork(symbol: &Symbol) -> bool {
    is_openmp(symbol) && (symbol.name.starts_with("GOMP_parallel") || symbol.name.starts_with("__kmpc_fork"))
}

/// What a call into the OpenMP runtime does. A stripped one has names only for its entries, and it leaves those by
/// tail calls when it waits.
fn activity_in(entry: &Symbol) -> &'static str {
    let has = |words: &[&str]| words.iter().any(|word| entry.name.contains(word));
    if has(&["critical", "atomic", "_lock", "ordered"]) {
        CRITICAL
    } else if has(&["_next", "_start", "dispatch", "static_init", "omp_get", "omp_set", "omp_in_", "@plt"])
        && !has(&["thread_start"])
        || entry.name == "GOMP_task"
    {
        WORK
    } else {
        BARRIER
    }
}

/// What a stack, root first, shows.
struct Shape {
    /// The runtime's first frame, on the thread that starts a region.
    fork: Option<usize>,
    /// The runtime's first frame, on a worker.
    worker_start: Option<usize>,
    region: Option<usize>,
    activity: &'static str,
}

impl Shape {
    fn of(path: &[&Symbol]) -> Self {
        // The loader runs the runtime's constructor.
        let is_loading = path.first().is_some_and(|root| root.module.starts_with("ld-"));
        let path = if is_loading { &[] } else { path };
        let first = path.iter().position(|symbol| is_openmp(symbol));
        let is_thread_root =
            |symbol: &&Symbol| symbol.module.starts_with("libc.") || symbol.module.starts_with("libpthread");
        let worker_start = first.filter(|&it| it > 0 && !is_fork(path[it]) && path[..it].iter().all(is_thread_root));
        // Only the program's own code comes back out of the runtime.
        let own = path.iter().rposition(|symbol| is_region(symbol)).map_or(0, |region| region + 1);
        let entry = path[own..].iter().find(|symbol| is_openmp(symbol));
        let is_in_mpi = path.iter().any(|symbol| is_one_of(&MPI_LIBRARIES, &symbol.module));
        Self {
            // The runtime leaves its entry by a tail call when the team joins.
            fork: first.filter(|&it| worker_start.is_none() && (is_fork(path[it]) || activity_in(path[it]) == BARRIER)),
            worker_start,
            region: path.iter().position(|symbol| is_region(symbol)),
            activity: if is_in_mpi { MPI } else { entry.map_or(WORK, |entry| activity_in(entry)) },
        }
    }
}

/// The values of an event's attributes.
#[derive(Debug, PartialEq, Eq)]
pub struct Situation {
    pub region: Rc<str>,
    pub activity: &'static str,
}

/// The OpenMP regions of one process.
#[derive(Default)]
pub struct Teams {
    /// By time: the path that calls the runtime, or nothing in serial code.
    sightings: VecDeque<(u64, Option<Rc<[Id]>>)>,
    regions: FxHashMap<Rc<[Id]>, Rc<str>>,
    /// The last path to each region.
    forks: FxHashMap<Rc<str>, Rc<[Id]>>,
    /// The frame of the runtime's entry for starting a region.
    entry: Option<Id>,
    /// Where workers were, since the last [`Self::settle`].
    worked: Vec<(u64, Rc<str>)>,
}

impl Teams {
    /// Sees a stack before any of its batch is placed.
    pub fn observe(&mut self, time: u64, is_main_thread: bool, frames: &[Id], path: &[&Symbol]) {
        let shape = Shape::of(path);
        let region = shape.region.map(|region| Rc::<str>::from(&*path[region].name));
        if shape.worker_start.is_some() {
            self.worked.extend(region.map(|region| (time, region)));
        } else if shape.fork.is_some() || is_main_thread {
            self.entry = shape.fork.filter(|&fork| is_fork(path[fork])).map(|fork| frames[fork]).or(self.entry);
            let fork = shape.fork.map(|fork| Rc::<[Id]>::from(&frames[..fork]));
            if let Some((fork, region)) = fork.clone().zip(region) {
                self.regions.insert(fork.clone(), region.clone());
                self.forks.insert(region, fork);
            }
            if self.sightings.len() == REMEMBERED_SIGHTINGS {
                self.sightings.pop_front();
            }
            self.sightings.push_back((time, fork));
        }
    }

    /// A thread that only ever waits in a region learns the region's name from the workers.
    pub fn settle(&mut self) {
        self.sightings.make_contiguous().sort_by_key(|(time, _)| *time);
        for (time, region) in std::mem::take(&mut self.worked) {
            let fork = self.nearest(time).next().flatten().filter(|fork| !self.regions.contains_key(*fork)).cloned();
            // At the end of a known region, the nearest sighting may be of the next one already.
            if let Some(fork) = fork.filter(|fork| !self.forks.contains_key(&region) || self.surrounds(fork, time)) {
                self.forks.entry(region.clone()).or_insert_with(|| fork.clone());
                self.regions.insert(fork, region);
            }
        }
    }

    /// Whether the sightings just before and after `time` are both of `fork`.
    fn surrounds(&self, fork: &[Id], time: u64) -> bool {
        let after = self.sightings.partition_point(|(seen, _)| *seen < time);
        let is_of_fork = |index| self.sightings.get(index).is_some_and(|(_, seen)| seen.as_deref() == Some(fork));
        after > 0 && is_of_fork(after - 1) && is_of_fork(after)
    }

    /// The sightings, the closest in time first.
    fn nearest(&self, time: u64) -> impl Iterator<Item = Option<&Rc<[Id]>>> {
        let split = self.sightings.partition_point(|(seen, _)| *seen < time);
        let (mut before, mut after) =
            (self.sightings.range(..split).rev().peekable(), self.sightings.range(split..).peekable());
        std::iter::from_fn(move || {
            let distance = |sighting: Option<&&(u64, _)>| sighting.map_or(u64::MAX, |(seen, _)| seen.abs_diff(time));
            let next = if distance(before.peek()) <= distance(after.peek()) { before.next() } else { after.next() };
            next.map(|(_, fork)| fork.as_ref())
        })
    }

    fn fork_of(&self, region: &str, time: u64) -> Option<&Rc<[Id]>> {
        const CLOSE: usize = 64;
        let leads_there = |fork: &&Rc<[Id]>| self.regions.get(*fork).is_some_and(|known| &**known == region);
        self.nearest(time).take(CLOSE).flatten().find(leads_there).or_else(|| self.forks.get(region))
    }

    /// Says what the thread was doing, and puts the region's path in place of a worker's first frames.
    pub fn place(&self, time: u64, frames: &mut Vec<Id>, path: &[&Symbol]) -> Situation {
        let Shape { fork, worker_start, region, mut activity } = Shape::of(path);
        let mut name = region.map(|region| Rc::<str>::from(&*path[region].name));
        if let Some(start) = worker_start {
            let borrowed =
                name.as_ref().map_or_else(|| self.nearest(time).next().flatten(), |it| self.fork_of(it, time));
            match borrowed {
                Some(borrowed) => {
                    name = name.or_else(|| self.regions.get(borrowed).cloned());
                    frames.splice(..=start, borrowed.iter().copied().chain(self.entry));
                }
                None if name.is_none() => activity = IDLE,
                None => {}
            }
        } else if let Some(fork) = fork {
            name = name.or_else(|| self.regions.get(&frames[..fork]).cloned());
        }
        Situation { region: name.unwrap_or_else(|| SERIAL.into()), activity }
    }
}

#[cfg(test)]
mod tests {
    use ascribe_model::SymbolKind;

    use super::*;

    /// `name@module`, root first.
    fn symbols(stack: &str) -> Vec<Symbol> {
        let symbol = |frame: &str| {
            let (name, module) = frame.split_once('@').unwrap_or((frame, "app"));
            Symbol::new(SymbolKind::Native, name, module, "")
        };
        stack.split(' ').map(symbol).collect()
    }

    fn ids(stack: &str) -> Vec<Id> {
        symbols(stack).iter().map(|symbol| symbol.id).collect()
    }

    #[test]
    fn a_workers_last_sample_in_one_region_does_not_name_the_next() {
        let (mut teams, worker) = (Teams::default(), "start_thread@libc.so.6 +0x1@libgomp.so.1");
        let waiting = |function: &str| format!("main {function} GOMP_parallel@libgomp.so.1 +0x2@libgomp.so.1");
        for (time, stack) in [
            (10, "main f GOMP_parallel@libgomp.so.1 f._omp_fn.0".into()),
            (19, format!("{worker} f._omp_fn.0")),
            (20, waiting("g")),
            (29, format!("{worker} g._omp_fn.0")),
            (30, waiting("g")),
            // A second path to a known region.
            (40, waiting("h g")),
            (45, format!("{worker} g._omp_fn.0")),
            (50, waiting("h g")),
        ] {
            teams.observe(time, stack.starts_with("main"), &ids(&stack), &symbols(&stack).iter().collect::<Vec<_>>());
        }
        teams.settle();
        assert_eq!(teams.fork_of("g._omp_fn.0", 29).unwrap()[..], ids("main g"));
        assert_eq!(teams.fork_of("g._omp_fn.0", 45).unwrap()[..], ids("main h g"));
    }

    #[test]
    fn a_worker_takes_the_nearest_path_to_its_region_and_is_idle_beside_serial_code() {
        let (mut teams, worker) = (Teams::default(), "start_thread@libc.so.6 +0x1@libgomp.so.1");
        let fork = |caller: &str| format!("{caller} f GOMP_parallel@libgomp.so.1");
        for (time, stack) in [(10, fork("a") + " f._omp_fn.0"), (20, fork("b") + " f._omp_fn.0"), (30, "main".into())] {
            teams.observe(time, true, &ids(&stack), &symbols(&stack).iter().collect::<Vec<_>>());
        }
        teams.settle();
        let place = |time, stack: String| {
            let mut frames = ids(&stack);
            let situation = teams.place(time, &mut frames, &symbols(&stack).iter().collect::<Vec<_>>());
            (frames, situation.region.to_string(), situation.activity)
        };
        let (region, wait) = ("f._omp_fn.0", "+0x2@libgomp.so.1");
        assert_eq!(
            place(11, format!("{worker} {region}")),
            (ids(&format!("{} {region}", fork("a"))), region.into(), WORK)
        );
        assert_eq!(
            place(21, format!("{worker} {wait}")),
            (ids(&format!("{} {wait}", fork("b"))), region.into(), BARRIER)
        );
        assert_eq!(place(29, format!("{worker} {wait}")).2, IDLE);
        assert_eq!(place(29, "main PMPI_Barrier@libmpi.so.40 poll@libc.so.6".into()).2, MPI);
    }
}
