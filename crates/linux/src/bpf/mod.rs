//! Exact stack copies: a BPF program on the sampling event copies from the stack pointer to the stack's end. That is
//! less than a fragment for most threads, and has no 64 KiB limit for deep ones.

mod assembler;
mod program;
mod syscall;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fs, io};

use program::{DATA, Geometry, HEAD, Inputs, STACK, TAIL};
use syscall::MapSpec;

use crate::mapping::SharedMapping;
use crate::perf::{Fields, Sample};
use crate::{Pid, x86_64};

const MEMORY_BUDGET: u32 = 32 << 20;
const MAX_THREADS: u32 = 16_384;
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Tells the program where threads' stacks end.
#[derive(Clone)]
pub struct StackEnds {
    map: Arc<OwnedFd>,
}

impl StackEnds {
    /// Without an entry, a thread's samples are ordinary fragments. So a full map is no error.
    pub fn set(&self, tid: Pid, end: Option<u64>) {
        let _ = syscall::set_entry(self.map.as_fd(), tid, end);
    }
}

pub struct StackCopier {
    program: OwnedFd,
    stack_ends: StackEnds,
    rings: SharedMapping,
    geometry: Geometry,
    cpus: usize,
}

fn own_pid_namespace() -> io::Result<Option<(u64, u64)>> {
    let namespace = fs::metadata("/proc/self/ns/pid")?;
    // The helper compares with the kernel's own encoding of a device number.
    let device = u64::from(libc::major(namespace.dev())) << 20 | u64::from(libc::minor(namespace.dev()));
    Ok((namespace.ino() != INITIAL_PID_NAMESPACE).then_some((device, namespace.ino())))
}

fn parse(header: &[u8], copy: &[u8], cpu: u32) -> Option<(u64, Sample)> {
    let mut fields = Fields(header);
    let [time, thread, period, stack_start, _stack_len, kernel_len] = fields.words()?;
    let registers = x86_64::from_pt_regs(&fields.words()?);
    let sample = Sample {
        event: 0,
        pid: (thread >> 32) as Pid,
        tid: thread as Pid,
        period,
        // The length is an error code when there are no kernel frames.
        kernel: fields.addresses((kernel_len as i64).max(0) as usize / 8)?,
        registers: Some(registers),
        stack: copy.get(registers[x86_64::STACK_POINTER].checked_sub(stack_start)? as usize..)?.to_vec(),
        cpu,
        ..Sample::default()
    };
    Some((time, sample))
}

impl StackCopier {
    /// Needs CAP_BPF and CAP_PERFMON, and Linux 5.15 with BTF. `cpus` is one more than the highest CPU number.
    pub fn load(cpus: u32) -> io::Result<Self> {
        let ring = 1 << (MEMORY_BUDGET / cpus).clamp(1 << 20, 4 << 20).ilog2();
        let geometry = Geometry { ring, largest_stack: (ring / 2).min(1 << 20) };
        let map = |kind, value_size, max_entries, flags| {
            syscall::create_map(&MapSpec { kind, key_size: 4, value_size, max_entries, flags })
        };
        let stack_ends = map(syscall::MAP_TYPE_HASH, 8, MAX_THREADS, 0)?;
        let rings = map(syscall::MAP_TYPE_ARRAY, geometry.bytes_per_cpu() as u32, cpus, syscall::MMAPABLE)?;
        let namespace = own_pid_namespace()?;
        let inputs = Inputs { geometry, stack_ends: stack_ends.as_fd(), rings: rings.as_fd(), namespace };
        Ok(Self {
            program: syscall::load_perf_event_program(&program::assemble(&inputs))?,
            rings: SharedMapping::new(rings.as_fd(), geometry.bytes_per_cpu() as usize * cpus as usize)?,
            stack_ends: StackEnds { map: Arc::new(stack_ends) },
            geometry,
            cpus: cpus as usize,
        })
    }

    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    pub fn stack_ends(&self) -> StackEnds {
        self.stack_ends.clone()
    }

    /// Hands over each sample with its time, and returns the share of the fullest ring that was in use.
    pub fn drain(&mut self, mut consume: impl FnMut(u64, Sample)) -> f64 {
        const STACK_LEN_WORD: usize = 4;
        let mut fullest = 0;
        for cpu in 0..self.cpus {
            let ring = cpu * self.geometry.bytes_per_cpu() as usize;
            let head = self.rings.counter(ring + HEAD as usize).load(Ordering::Acquire);
            let shared_tail = self.rings.counter(ring + TAIL as usize);
            let mut tail = shared_tail.load(Ordering::Relaxed);
            fullest = fullest.max(head - tail);
            while tail < head {
                let record = ring + DATA as usize + (tail as usize & (self.geometry.ring as usize - 1));
                // SAFETY: the program moves the head only past whole records, and the tail has not passed this one.
                let (header, copy) = unsafe {
                    let header = self.rings.bytes(record, STACK as usize);
                    let len = u64::from_le_bytes(header.as_chunks().0[STACK_LEN_WORD]);
                    (header, self.rings.bytes(record + STACK as usize, len as usize))
                };
                if let Some((time, sample)) = parse(header, copy, cpu as u32) {
                    consume(time, sample);
                }
                tail += (header.len() + copy.len()).next_multiple_of(8) as u64;
                shared_tail.store(tail, Ordering::Release);
            }
        }
        fullest as f64 / f64::from(self.geometry.ring)
    }
}
