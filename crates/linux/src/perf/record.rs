//! The records of the events that [`super::Event::open`] makes, as `perf_event_open(2)` lays them out.

use perf_event_open_sys::bindings as sys;

use crate::proc::Mapping;
use crate::{Pid, RegisterFile, arch};

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The [`super::Event::id`] of its event; zero when a BPF program made the copy.
    pub event: u64,
    pub pid: Pid,
    pub tid: Pid,
    /// How many counts the sample stands for, unless its event has a [`super::EventSpec::fixed_period`].
    pub period: u64,
    /// The one that the event is about. IBS interrupts later, so the registers are those of another.
    pub instruction: u64,
    /// Kernel addresses, leaf first. Empty when the thread was in user mode.
    pub kernel: Vec<u64>,
    /// The pc in user mode, and the return addresses that the kernel has found by following frame pointers.
    pub frame_pointer_walk: Vec<u64>,
    /// None for a thread with no user mode left, and for a 32-bit one.
    pub registers: Option<RegisterFile>,
    /// The stack from its pointer upwards.
    pub stack: Vec<u8>,
    /// Under a signal handler on an alternate stack: where the stack that it interrupted starts, and its bytes.
    pub interrupted: Option<(u64, Vec<u8>)>,
    /// A copy of the thread's [chain](ascribe_wire::chain), or nothing.
    pub chain: Vec<u8>,
    pub cpu: u32,
    /// What the sample is about, if its event has a fixed period.
    pub address: u64,
    /// What follows the stack: a fault's page size, or a load's latency and data source.
    pub details: [Option<u64>; 2],
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are samples")]
pub enum Record {
    Sample(Sample),
    /// Executable memory was mapped.
    Mapped {
        pid: Pid,
        mapping: Mapping,
    },
    Named {
        pid: Pid,
        tid: Pid,
        name: String,
        by_exec: bool,
    },
    Forked {
        pid: Pid,
        tid: Pid,
        parent_pid: Pid,
        parent_tid: Pid,
    },
    Exited {
        pid: Pid,
        tid: Pid,
    },
    /// The ring was full for this many records.
    Lost {
        count: u64,
    },
    /// The kernel paused an event that fired more often than `perf_event_max_sample_rate`.
    Throttled,
}

/// The part of a record that has not been read yet.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    pub fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        let words = self.bytes(N * 8)?.as_chunks().0;
        Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    /// A call chain, without the entries that mark a change of context.
    pub fn addresses(&mut self, count: usize) -> Option<Vec<u64>> {
        let words = self.bytes(count.checked_mul(8)?)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        Some(words.filter(|&address| address < sys::PERF_CONTEXT_MAX).collect())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

fn parse_sample(mut fields: Fields<'_>, cpu: u32) -> Option<(u64, Record)> {
    let [event, instruction] = fields.words()?;
    let (pid, tid, time, period) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
    let chain_len = fields.u64()? as usize;
    let entries = Fields(fields.0).bytes(chain_len.checked_mul(8)?)?.as_chunks().0;
    let in_kernel = entries.iter().take_while(|entry| u64::from_le_bytes(**entry) != sys::PERF_CONTEXT_USER).count();
    let (kernel, frame_pointer_walk) = (fields.addresses(in_kernel)?, fields.addresses(chain_len - in_kernel)?);
    let abi = fields.u64()? as u32;
    let words = if abi == sys::PERF_SAMPLE_REGS_ABI_NONE { None } else { Some(fields.words()?) };
    let registers = words.filter(|_| abi == sys::PERF_SAMPLE_REGS_ABI_64).as_ref().map(arch::from_perf);
    let reserved = fields.u64()? as usize;
    let fragment = fields.bytes(reserved)?;
    // The copy stops at the first page that is not resident.
    let copied = if reserved == 0 { 0 } else { fields.u64()? as usize };
    let stack = fragment.get(..copied)?.to_vec();
    let details = [fields.u64(), fields.u64()];
    let copies = Sample { kernel, frame_pointer_walk, registers, stack, ..Sample::default() };
    let sample = Sample { event, instruction, pid, tid, period, cpu, address: period, details, ..copies };
    Some((time, Record::Sample(sample)))
}

impl Record {
    pub(super) fn parse(bytes: &[u8], cpu: u32) -> Option<(u64, Self)> {
        let mut fields = Fields(bytes);
        let (kind, misc) = (fields.u32()?, fields.u32()? & 0xffff);
        if kind == sys::PERF_RECORD_SAMPLE {
            return parse_sample(fields, cpu);
        }
        // Every other record ends in its thread, its time and its event's id.
        let time = Fields(bytes.get(bytes.len().checked_sub(16)?..)?).u64()?;
        let record = match kind {
            sys::PERF_RECORD_MMAP2 => {
                let (pid, _tid) = (fields.u32()?, fields.u32()?);
                let [start, len, file_offset, _device, inode, generation, _protection] = fields.words()?;
                let path = Mapping::plain_path(&fields.text());
                let (end, generation) = (start.checked_add(len)?, generation as u32);
                let mapping = Mapping { start, end, file_offset, inode, generation, executable: true, path };
                Self::Mapped { pid, mapping }
            }
            sys::PERF_RECORD_COMM => {
                let by_exec = misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0;
                Self::Named { pid: fields.u32()?, tid: fields.u32()?, name: fields.text(), by_exec }
            }
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
                match kind {
                    sys::PERF_RECORD_FORK => Self::Forked { pid, tid, parent_pid, parent_tid },
                    _ => Self::Exited { pid, tid },
                }
            }
            sys::PERF_RECORD_LOST => Self::Lost { count: fields.words::<2>()?[1] },
            sys::PERF_RECORD_THROTTLE => Self::Throttled,
            _ => return None,
        };
        Some((time, record))
    }
}
