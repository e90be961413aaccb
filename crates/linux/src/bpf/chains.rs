//! Tells the programs which processes have chains. They are loaded for the first, so that others pay nothing.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use ascribe_wire::chain::{DESCRIBED_BITS, LARGEST_HEADER, Layout, Spec};

use super::btf::TaskOffsets;
use super::chain_programs::{self, Entry, FINDING, Reach};
use super::ring::RingMaps;
use super::syscall::{self, Map};
use crate::{Pid, proc};

const MOST_PROCESSES: u32 = 4096;

struct Shared {
    processes: Map<[u64; 2], Entry>,
    /// Hashes of the code that threads have described.
    described: OwnedFd,
    offsets: TaskOffsets,
}

#[derive(Default)]
pub struct Chains {
    rings: Vec<Arc<RingMaps>>,
    shared: Option<Shared>,
    layouts: Vec<Layout>,
}

fn install(maps: &RingMaps, index: u32, instructions: &[u64]) -> io::Result<()> {
    let program = syscall::load_program(syscall::PROG_TYPE_PERF_EVENT, instructions)?;
    maps.programs.set(index, program.as_raw_fd())
}

fn program_of_layout(number: usize) -> u32 {
    FINDING + 1 + 2 * number as u32
}

impl Shared {
    fn new() -> io::Result<Self> {
        Ok(Self {
            processes: Map::new(syscall::MAP_TYPE_LRU_HASH, MOST_PROCESSES, 0)?,
            described: syscall::create_array(8 << DESCRIBED_BITS, 1, 0)?,
            offsets: TaskOffsets::of_running_kernel()?,
        })
    }

    fn install_finding(&self, maps: &RingMaps) -> io::Result<()> {
        install(maps, FINDING, &chain_programs::finding(maps, self.processes.as_fd(), &self.offsets))
    }

    fn install_layout(&self, maps: &RingMaps, number: usize, layout: &Layout, reach: Reach) -> io::Result<()> {
        let index = program_of_layout(number);
        // In this order, all code that is noted as described will be.
        install(maps, index + 1, &chain_programs::describing(maps, layout, reach))?;
        install(maps, index, &chain_programs::following(maps, layout, reach, self.described.as_fd(), index))
    }
}

impl Chains {
    pub fn add_rings(&mut self, maps: Arc<RingMaps>) -> io::Result<()> {
        if let Some(shared) = &self.shared {
            for (number, layout) in self.layouts.iter().enumerate() {
                shared.install_layout(&maps, number, layout, Reach::WHOLE)?;
            }
            shared.install_finding(&maps)?;
        }
        self.rings.push(maps);
        Ok(())
    }

    /// It holds for the process's children too, until they run another program.
    pub fn add_process(&mut self, pid: Pid, spec: &Spec) -> io::Result<()> {
        if spec.layout.frame_bytes().max(spec.layout.code_bytes()) > LARGEST_HEADER {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let files = proc::ThreadFiles { pid, tid: proc::living_thread(pid) };
        let stat = files.stat().filter(|stat| stat.stack_start != 0).ok_or(io::ErrorKind::NotFound)?;
        let shared = match &mut self.shared {
            Some(shared) => shared,
            none => none.insert(Shared::new()?),
        };
        let number = self.layouts.iter().position(|known| *known == spec.layout).unwrap_or(self.layouts.len());
        let is_new = number == self.layouts.len();
        for maps in self.rings.iter().filter(|_| is_new) {
            shared.install_layout(maps, number, &spec.layout, Reach::FIRST)?;
            shared.install_finding(maps)?;
        }
        let words = [&[program_of_layout(number).into(), spec.code_type][..], &spec.building, &spec.path, &spec.detour];
        let entry: Entry = words.concat().try_into().expect("these are an entry's words");
        shared.processes.set([stat.stack_start, stat.code_end], entry)?;
        if is_new {
            self.layouts.push(spec.layout);
            for maps in &self.rings {
                shared.install_layout(maps, number, &spec.layout, Reach::WHOLE)?;
            }
        }
        Ok(())
    }
}
