//! Empties the programs' rings, and joins the records that belong to one sample.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::ring::{self, RingMaps};
use crate::mapping::SharedMapping;
use crate::perf::{Fields, Sample};
use crate::{Pid, RegisterFile, arch};

/// A hypervisor can take the CPU away in the middle of one.
const LONGEST_INTERRUPT: u64 = 5_000_000;

struct Record {
    time: u64,
    /// Its period may be a kind of record, and its stack is that record's content.
    sample: Sample,
    stack_start: u64,
}

impl Record {
    fn parse(header: &[u8], content: &[u8], cpu: u32) -> Option<Self> {
        let mut fields = Fields(header);
        let [time, thread, period, stack_start, _content_len, kernel_len] = fields.words()?;
        let registers = arch::from_pt_regs(&fields.words()?);
        let is_sample = period > ring::CHAIN as u64;
        let below_sp = if is_sample { registers[arch::STACK_POINTER].checked_sub(stack_start)? } else { 0 };
        let sample = Sample {
            pid: (thread >> 32) as Pid,
            tid: thread as Pid,
            period,
            // The length is an error code when there are no kernel frames.
            kernel: fields.addresses((kernel_len as i64).max(0) as usize / 8)?,
            registers: Some(registers),
            stack: content.get(below_sp as usize..)?.to_vec(),
            cpu,
            ..Sample::default()
        };
        Some(Self { time, sample, stack_start })
    }

    fn is_of(&self, time: u64, tid: Pid, registers: Option<&RegisterFile>) -> bool {
        self.sample.tid == tid
            && self.time.abs_diff(time) < LONGEST_INTERRUPT
            && self.sample.registers.as_ref() == registers
    }

    fn goes_with(&self, other: &Self) -> bool {
        self.is_of(other.time, other.sample.tid, other.sample.registers.as_ref())
    }
}

pub struct Reader {
    maps: Arc<RingMaps>,
    rings: SharedMapping,
    /// The wake-ups' positions: how far they have been taken, and how far they go.
    wake_ups: [SharedMapping; 2],
    /// Each ring's CPU, and the chains of samples that perf has taken there, in the order of time.
    cpus: Vec<(u32, Vec<Record>)>,
    is_calm: bool,
}

impl Reader {
    pub(super) fn new(maps: Arc<RingMaps>, cpus: &[u32]) -> io::Result<Self> {
        let (page, wake_ups) = (rustix::param::page_size(), maps.wake_ups.as_fd());
        Ok(Self {
            rings: SharedMapping::new(maps.rings.as_fd(), maps.bytes_per_cpu() * cpus.len().max(1))?,
            wake_ups: [SharedMapping::new(wake_ups, page)?, SharedMapping::read_only(wake_ups, page, page)?],
            cpus: cpus.iter().map(|&cpu| (cpu, Vec::new())).collect(),
            is_calm: false,
            maps,
        })
    }

    /// While it is calm, a thread's first sample makes the reader readable. A ring that is filling up always does.
    pub fn set_calm(&mut self, is_calm: bool) {
        if std::mem::replace(&mut self.is_calm, is_calm) != is_calm {
            for slot in 0..self.cpus.len() {
                let flag = self.rings.counter(slot * self.maps.bytes_per_cpu() + ring::IS_CALM as usize);
                flag.store(is_calm.into(), Ordering::Relaxed);
            }
        }
    }

    fn take_records(&self, slot: usize, mut take: impl FnMut(Record)) {
        let start = slot * self.maps.bytes_per_cpu();
        let head = self.rings.counter(start + ring::HEAD as usize).load(Ordering::Acquire);
        let shared_tail = self.rings.counter(start + ring::TAIL as usize);
        let mut tail = shared_tail.load(Ordering::Relaxed);
        while tail < head {
            let record = start + ring::DATA as usize + (tail as usize & (self.maps.ring_bytes as usize - 1));
            // SAFETY: the programs move the head only past whole records, and the tail has not passed this one.
            let (header, content) = unsafe {
                let header = self.rings.bytes(record, ring::CONTENT as usize);
                let len = u64::from_le_bytes(header.as_chunks().0[ring::CONTENT_LEN as usize / 8]);
                (header, self.rings.bytes(record + ring::CONTENT as usize, len as usize))
            };
            if let Some(record) = Record::parse(header, content, self.cpus[slot].0) {
                take(record);
            }
            tail += (header.len() + content.len()).next_multiple_of(8) as u64;
            shared_tail.store(tail, Ordering::Release);
        }
    }

    /// Returns the samples that the programs have taken, with their times. Call it after perf's rings were emptied,
    /// and then [`Self::add_chain`] for each sample of those.
    pub fn drain(&mut self) -> Vec<(u64, Sample)> {
        let [taken, there] = self.wake_ups.each_ref().map(|mapping| mapping.counter(0));
        taken.store(there.load(Ordering::Relaxed), Ordering::SeqCst);
        let mut samples: Vec<Record> = Vec::new();
        for slot in 0..self.cpus.len() {
            let (mut interrupted, mut chains) = (None, Vec::new());
            let mut follows_sample = false;
            self.take_records(slot, |mut record| {
                let last = samples.last_mut().filter(|last| follows_sample && last.goes_with(&record));
                follows_sample = false;
                if record.sample.period == ring::INTERRUPTED_STACK as u64 {
                    interrupted = Some(record);
                } else if record.sample.period != ring::CHAIN as u64 {
                    // The sample that it was for may have found the ring full.
                    let earlier = interrupted.take().filter(|earlier| record.goes_with(earlier));
                    record.sample.interrupted = earlier.map(|it: Record| (it.stack_start, it.sample.stack));
                    samples.push(record);
                    follows_sample = true;
                } else if let Some(last) = last {
                    last.sample.chain = record.sample.stack;
                } else {
                    chains.push(record);
                }
            });
            self.cpus[slot].1.append(&mut chains);
        }
        samples.into_iter().map(|record| (record.time, record.sample)).collect()
    }

    /// Gives one of perf's samples the chain that was copied in its interrupt.
    pub fn add_chain(&mut self, time: u64, sample: &mut Sample) {
        let Ok(slot) = self.cpus.binary_search_by_key(&sample.cpu, |(cpu, _)| *cpu) else { return };
        let chains = &mut self.cpus[slot].1;
        let after = chains.partition_point(|chain| chain.time < time);
        let around = after.saturating_sub(1)..chains.len().min(after + 1);
        let fitting = chains[around].iter_mut().filter(|it| it.is_of(time, sample.tid, sample.registers.as_ref()));
        if let Some(chain) = fitting.min_by_key(|chain| chain.time.abs_diff(time)) {
            sample.chain = std::mem::take(&mut chain.sample.stack);
        }
    }

    /// Drops the chains whose samples perf had written, or lost, by `time`.
    pub fn forget_chains(&mut self, time: u64) {
        for (_, chains) in &mut self.cpus {
            chains.retain(|chain| chain.time + LONGEST_INTERRUPT > time);
        }
    }
}

impl AsFd for Reader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.maps.wake_ups.as_fd()
    }
}
