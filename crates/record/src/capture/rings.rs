//! The buffers of some CPUs: perf's rings, and those of the BPF program.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use ascribe_linux::bpf::StackCopier;
use ascribe_linux::perf::Ring;

use super::events::Output;

const RINGS_BUDGET: usize = 32 << 20;
const LARGEST_RING: usize = 4 << 20;
/// A smaller one holds so few fragments that a short stall of the recorder loses some.
pub const COMFORTABLE_RING: usize = 1 << 20;
const SMALLEST_RING: usize = 128 << 10;

/// The largest rings that the limit on locked memory allows.
pub fn allocate_rings(cpus: &[u32]) -> io::Result<(Vec<Ring>, usize)> {
    let mut size = 1 << (RINGS_BUDGET / cpus.len().max(1)).clamp(COMFORTABLE_RING, LARGEST_RING).ilog2();
    loop {
        match cpus.iter().map(|&cpu| Ring::new(cpu, size)).collect() {
            Err(_) if size > SMALLEST_RING => size /= 2,
            result => return result.map(|rings| (rings, size)),
        }
    }
}

pub struct Buffers {
    pub rings: Vec<Ring>,
    pub copier: Option<StackCopier>,
}

impl Buffers {
    pub fn outputs(&self) -> impl Iterator<Item = Output> {
        let program = self.copier.as_ref().map(|copier| copier.program().as_raw_fd());
        let chain_program = self.copier.as_ref().map(|copier| copier.chain_program().as_raw_fd());
        let output =
            move |ring: &Ring| Output { cpu: ring.cpu(), ring: ring.as_fd().as_raw_fd(), program, chain_program };
        self.rings.iter().map(output)
    }
}
