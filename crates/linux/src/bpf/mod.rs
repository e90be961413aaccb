//! Exact copies: a BPF program on the sampling event copies from the stack pointer to the stack's end. That is less
//! than a fragment for most threads, and has no 64 KiB limit for deep ones. Others then copy an interpreter's frames.

mod assembler;
mod btf;
mod chain_programs;
mod chains;
mod kernel_names;
mod reader;
mod ring;
mod stack_program;
mod syscall;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use ascribe_wire::chain::Spec;
use chains::Chains;
pub use kernel_names::KernelNames;
pub use reader::Reader;
use ring::RingMaps;
use stack_program::Inputs;
use syscall::Map;

use crate::{Pid, kernel};

const MAX_THREADS: u32 = 16_384;
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Tells the programs of all CPUs what to copy.
#[derive(Clone)]
pub struct CopyPlans {
    stack_ends: Arc<Map<Pid, [u64; 4]>>,
    chains: Arc<Mutex<Chains>>,
}

/// A stack that `sigaltstack` has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AlternateStack {
    pub start: u64,
    pub end: u64,
    /// Where on it the kernel saves the stack pointer that a signal has interrupted.
    pub interrupted_sp_slot: u64,
}

impl CopyPlans {
    fn new() -> io::Result<Self> {
        Ok(Self { stack_ends: Arc::new(Map::new(syscall::MAP_TYPE_HASH, MAX_THREADS, 0)?), chains: Arc::default() })
    }

    /// Without an end, a thread's samples are ordinary fragments. So a full map is no error.
    pub fn set_stack_end(&self, tid: Pid, end: Option<u64>, alternate: AlternateStack) {
        let bounds = end.map(|end| [end, alternate.start, alternate.end, alternate.interrupted_sp_slot]);
        let _ = self.stack_ends.set(tid, bounds.unwrap_or_default());
    }

    pub fn forget_thread(&self, tid: Pid) {
        let _ = self.stack_ends.remove(tid);
    }

    /// Has each sample of the process hold its thread's chain.
    pub fn set_chain(&self, pid: Pid, spec: &Spec) -> io::Result<()> {
        self.chains.lock().unwrap_or_else(PoisonError::into_inner).add_process(pid, spec)
    }
}

pub struct StackCopier {
    program: OwnedFd,
    chain_program: OwnedFd,
    pub plans: CopyPlans,
    pub reader: Reader,
}

fn own_pid_namespace() -> io::Result<Option<(u64, u64)>> {
    let namespace = fs::metadata("/proc/self/ns/pid")?;
    // The helper compares with the kernel's own encoding of a device number.
    let device = u64::from(libc::major(namespace.dev())) << 20 | u64::from(libc::minor(namespace.dev()));
    Ok((namespace.ino() != INITIAL_PID_NAMESPACE).then_some((device, namespace.ino())))
}

impl StackCopier {
    /// Needs CAP_BPF and CAP_PERFMON, and Linux 5.15 with BTF. The programs may run only on `cpus`. They can share the
    /// `plans` of those for others.
    pub fn load(cpus: &[u32], plans: Option<CopyPlans>) -> io::Result<Self> {
        let version = kernel::Version::running();
        if !version.can_read_user_memory_in_interrupts() {
            let why = format!("on Linux {version} they are missing, or could deadlock the machine");
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        let plans = plans.map_or_else(CopyPlans::new, Ok)?;
        let (maps, namespace) = (Arc::new(RingMaps::new(cpus)?), own_pid_namespace()?);
        let load = |stack_ends| {
            let instructions = stack_program::assemble(&Inputs { maps: &maps, stack_ends, namespace });
            syscall::load_program(syscall::PROG_TYPE_PERF_EVENT, &instructions)
        };
        let (program, chain_program) = (load(Some(plans.stack_ends.as_fd()))?, load(None)?);
        plans.chains.lock().unwrap_or_else(PoisonError::into_inner).add_rings(maps.clone())?;
        Ok(Self { program, chain_program, plans, reader: Reader::new(maps, cpus)? })
    }

    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    /// For an event whose samples only perf can take. It adds their chains.
    pub fn chain_program(&self) -> BorrowedFd<'_> {
        self.chain_program.as_fd()
    }
}
