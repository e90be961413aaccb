//! Finds a thread's timers a descriptor table and rings.
//!
//! When a thread ends, the kernel visits every event of a ring once for each of the thread's events that write there.
//! If all timers shared the usual rings, a program with 4,000 threads would take 16 s of CPU time to exit. So they get
//! rings of their own, each for few threads.

use std::os::fd::{AsFd, AsRawFd};

use ascribe_linux::Pid;
use ascribe_linux::perf::Ring;

use super::holder::{Holder, Request, Settings};
use crate::capture::events::Output;
use crate::capture::rings::COMFORTABLE_RING;

/// Each takes more than a kilobyte of the kernel's memory.
const MOST_TIMERS: usize = 400_000;
const RINGS_BUDGET: usize = 32 << 20;
const USUAL_THREADS_PER_RING: usize = 256;
/// Once no more rings can be had.
const MOST_THREADS_PER_RING: usize = 2048;

/// One ring for each CPU.
struct RingSet {
    /// Empty if it stands for the usual rings.
    rings: Vec<Ring>,
    outputs: Vec<Output>,
    threads: usize,
}

struct Table {
    holder: Holder,
    ring_set: usize,
    /// How many more threads it can take.
    room: usize,
}

#[derive(Clone, Copy)]
pub struct Place(usize);

pub struct Places {
    // Dropped before the rings, whose descriptors they borrow.
    tables: Vec<Table>,
    ring_sets: Vec<RingSet>,
    /// With the usual rings.
    settings: Settings,
    /// How many descriptors a table has to spare.
    descriptors: usize,
    timers: usize,
    may_add_table: bool,
    may_add_rings: bool,
}

impl Places {
    pub fn new(settings: Settings, descriptors: usize) -> Self {
        let (tables, ring_sets) = Default::default();
        Self { tables, ring_sets, settings, descriptors, timers: 0, may_add_table: true, may_add_rings: true }
    }

    fn timers_per_thread(&self) -> usize {
        2 * self.settings.outputs.len()
    }

    fn add_rings(&mut self) {
        let usual = &self.settings.outputs;
        let rings: Result<Vec<Ring>, _> = usual.iter().map(|output| Ring::new(output.cpu, COMFORTABLE_RING)).collect();
        self.may_add_rings =
            rings.is_ok() && (self.ring_sets.len() + 2) * usual.len() * COMFORTABLE_RING <= RINGS_BUDGET;
        match rings {
            Ok(rings) => {
                let output = |(usual, ring): (&Output, &Ring)| Output { ring: ring.as_fd().as_raw_fd(), ..*usual };
                let outputs = usual.iter().zip(&rings).map(output).collect();
                self.ring_sets.push(RingSet { rings, outputs, threads: 0 });
            }
            Err(_) if self.ring_sets.is_empty() => {
                self.ring_sets.push(RingSet { rings: Vec::new(), outputs: usual.clone(), threads: 0 });
            }
            Err(_) => {}
        }
    }

    fn emptiest_ring_set(&mut self) -> Option<usize> {
        if self.may_add_rings
            && self.may_add_table
            && self.ring_sets.iter().all(|it| it.threads >= USUAL_THREADS_PER_RING)
        {
            self.add_rings();
        }
        let (index, emptiest) = self.ring_sets.iter().enumerate().min_by_key(|(_, it)| it.threads)?;
        (emptiest.threads < MOST_THREADS_PER_RING).then_some(index)
    }

    fn add_table(&mut self, ring_set: usize) -> Option<()> {
        let settings = Settings { outputs: self.ring_sets[ring_set].outputs.clone(), ..self.settings.clone() };
        let (holder, is_own) = Holder::start(settings).ok()?;
        let room = if is_own { self.descriptors } else { self.descriptors / 4 } / self.timers_per_thread();
        self.tables.push(Table { holder, ring_set, room });
        self.may_add_table = is_own && room > 0;
        Some(())
    }

    /// Has the thread's timers opened, unless there is no room for them.
    pub fn open(&mut self, tid: Pid) -> Option<Place> {
        if self.timers + self.timers_per_thread() > MOST_TIMERS {
            return None;
        }
        let ring_set = self.emptiest_ring_set()?;
        let fits = |table: &Table| table.ring_set == ring_set && table.room > 0;
        if self.may_add_table && !self.tables.iter().any(fits) {
            self.add_table(ring_set)?;
        }
        let index = self.tables.iter().position(fits)?;
        self.tables[index].holder.ask(Request::Open(tid));
        self.tables[index].room -= 1;
        self.ring_sets[ring_set].threads += 1;
        self.timers += self.timers_per_thread();
        Some(Place(index))
    }

    pub fn close(&mut self, tid: Pid, Place(index): Place) {
        let Some(table) = self.tables.get_mut(index) else { return };
        table.holder.ask(Request::Close(tid));
        table.room += 1;
        self.ring_sets[table.ring_set].threads -= 1;
        self.timers -= self.timers_per_thread();
    }

    /// For good. The rings stay, with their last samples.
    pub fn close_all(&mut self) {
        self.may_add_table = false;
        self.tables.clear();
    }

    pub fn uses_usual_rings(&self) -> bool {
        self.ring_sets.iter().any(|set| set.rings.is_empty())
    }

    pub fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.ring_sets.iter().flat_map(|set| &set.rings)
    }

    pub fn rings_mut(&mut self) -> impl Iterator<Item = &mut Ring> {
        self.ring_sets.iter_mut().flat_map(|set| &mut set.rings)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::super::weights::Stretch;
    use super::*;

    #[test]
    fn no_ring_serves_many_threads_and_a_closed_place_is_used_again() {
        const NO_THREAD: Pid = 1 << 30;

        let usual = Ring::new(0, COMFORTABLE_RING).unwrap();
        let output = Output { cpu: 0, ring: usual.as_fd().as_raw_fd(), program: None, chain_program: None };
        let (stretch, opened) = (Stretch::of(1_000_000), channel().0);
        // A table holds fewer threads than a ring, as under a low `ulimit -n`.
        let mut places = Places::new(Settings { outputs: vec![output], stretch, sees_kernel: false, opened }, 400);
        let taken = Vec::from_iter((0..2 * USUAL_THREADS_PER_RING).map(|_| places.open(NO_THREAD).unwrap()));
        places.close(NO_THREAD, taken[0]);
        places.open(NO_THREAD).unwrap();
        assert_eq!(Vec::from_iter(places.ring_sets.iter().map(|set| set.threads)), [USUAL_THREADS_PER_RING; 2]);
        assert_eq!((places.tables.len(), places.uses_usual_rings()), (4, false));
    }
}
