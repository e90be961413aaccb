//! Follows the recorded processes through the kernel's records, and turns their samples into events.

use std::collections::BTreeMap;

use ascribe_linux::perf::Fields;
use ascribe_model::access::{self, Recovery};
use ascribe_model::{Event, Id, Total, Unit, metric};
use ascribe_native::{AddressSpace, Region, SiteCache};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::header::Session;
use super::sample::Sample;
use super::stacks::Stacks;
use super::{Fault, Record, Sink};
use crate::import::binaries::hex;
use crate::import::perf_events::{EventMetrics, PREFERRED};
use crate::import::sink::Thread;

const KERNEL_PID: i32 = -1;
/// From Linux 6.19, a chain may end in this and a cookie. A later record with that cookie has the user's frames.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
const RECORD_CALLCHAIN_DEFERRED: u32 = 22;

#[derive(Default)]
pub(super) struct Machine {
    pub session: Session,
    stacks: Stacks,
    spaces: FxHashMap<i32, (AddressSpace, SiteCache)>,
    /// By tid.
    names: FxHashMap<i32, String>,
    metrics: EventMetrics,
    /// The last count that was read, by the event's id.
    counts: FxHashMap<u64, u64>,
    /// The samples of each attribute.
    samples: FxHashMap<usize, i64>,
    /// The `misc` and the body of the samples that wait for their user frames, by cookie.
    deferred: BTreeMap<u64, Vec<(u16, Vec<u8>)>>,
    lost_records: u64,
    lost_samples: u64,
}

fn too_short() -> Fault {
    Fault::damaged("a record is too short for its fields")
}

impl Machine {
    pub fn new(session: Session) -> Self {
        Self { session, ..Self::default() }
    }

    pub fn add(&mut self, record: Record, sink: &mut Sink) -> Result<(), Fault> {
        match record.kind {
            sys::PERF_RECORD_SAMPLE => self.add_sample(record, None, sink),
            RECORD_CALLCHAIN_DEFERRED => {
                let mut fields = Fields(record.body);
                let [cookie, count] = fields.words().ok_or_else(too_short)?;
                let chain = fields.bytes((count as usize).saturating_mul(8)).ok_or_else(too_short)?;
                self.add_deferred(cookie, chain.as_chunks().0, sink)
            }
            _ => self.follow(record, sink).ok_or_else(too_short),
        }
    }

    fn add_deferred(&mut self, cookie: u64, user_chain: &[[u8; 8]], sink: &mut Sink) -> Result<(), Fault> {
        for (misc, body) in self.deferred.remove(&cookie).unwrap_or_default() {
            self.add_sample(Record { kind: sys::PERF_RECORD_SAMPLE, misc, body: &body }, Some(user_chain), sink)?;
        }
        Ok(())
    }

    /// Adds the samples whose user frames never came.
    pub fn add_unanswered(&mut self, sink: &mut Sink) -> Result<(), Fault> {
        while let Some((&cookie, samples)) = self.deferred.first_key_value() {
            sink.warn("deferred", "The file lacks the user frames of a sample in the kernel.", samples.len() as i64);
            self.add_deferred(cookie, &[], sink)?;
        }
        Ok(())
    }

    fn add_sample(&mut self, record: Record, user_chain: Option<&[[u8; 8]]>, sink: &mut Sink) -> Result<(), Fault> {
        let Some(index) = self.session.event_of(record) else {
            sink.warn("unknown-event", "A sample of an event that the file does not describe was skipped.", 1);
            return Ok(());
        };
        let joined;
        let mut sample = Sample::parse(record.body, &self.session.attributes[index]).ok_or_else(too_short)?;
        if let [kernel_chain @ .., context, cookie] = sample.chain
            && u64::from_le_bytes(*context) == CONTEXT_USER_DEFERRED
        {
            let Some(user_chain) = user_chain else {
                self.deferred.entry(u64::from_le_bytes(*cookie)).or_default().push((record.misc, record.body.into()));
                return Ok(());
            };
            joined = [kernel_chain, &[sys::PERF_CONTEXT_USER.to_le_bytes()], user_chain].concat();
            sample.chain = &joined;
        }
        let mode = u32::from(record.misc) & sys::PERF_RECORD_MISC_CPUMODE_MASK;
        let is_in_kernel = !matches!(mode, sys::PERF_RECORD_MISC_USER | sys::PERF_RECORD_MISC_GUEST_USER);
        let (space, mask) = (self.spaces.entry(sample.pid).or_default(), self.session.attributes[index].user_registers);
        let code = self.stacks.path((&sample, is_in_kernel, mask), space, &mut self.session, sink)?;
        let (track, address) = (self.track(&sample, sink), sample.address.filter(|&it| it != 0).map(|it| it as i64));
        let level = sample.data_source.and_then(access::level).map(|level| (access::LEVEL, level));
        let attributes =
            sink.attributes(level.into_iter().chain(address.map(|_| (access::RECOVERY, Recovery::Reported.as_str()))));
        let event =
            Event { time: sample.time as i64, track, samples: 1, code, address, attributes, ..Event::default() };
        if sample.counters.is_empty() {
            self.emit(index, sample.period, event, sink)?;
        }
        // The members of a group are counted at their leader's samples.
        for &(id, count) in &sample.counters {
            let period = count.saturating_sub(self.counts.insert(id, count).unwrap_or(0));
            if let Some(index) = self.session.index_of(id).filter(|_| period > 0) {
                self.emit(index, Some(period), event, sink)?;
            }
        }
        if let Some(latency @ 1..) = sample.weight {
            let metric = sink.metric(metric::LATENCY, Unit::Count);
            sink.event(Event { metric, value: latency as i64, ..event })?;
        }
        Ok(())
    }

    fn emit(&mut self, index: usize, period: Option<u64>, event: Event, sink: &mut Sink) -> Result<(), Fault> {
        *self.samples.entry(index).or_default() += 1;
        let metric = self.metrics.of(&self.session.attributes[index].name, period.is_some(), sink);
        sink.event(Event { metric, value: period.unwrap_or(1) as i64, ..event })
    }

    fn track(&self, &Sample { pid, tid, .. }: &Sample, sink: &mut Sink) -> Id {
        if sink.info.host != self.session.host {
            sink.info.host.clone_from(&self.session.host);
        }
        let name_of = |tid| self.names.get(&tid).map_or(if tid == 0 { "swapper" } else { "" }, String::as_str);
        sink.track(Thread {
            pid: pid.into(),
            tid: tid.into(),
            process: name_of(pid),
            name: name_of(tid),
            ..Thread::default()
        })
    }

    fn follow(&mut self, record: Record, sink: &mut Sink) -> Option<()> {
        let (mut fields, has) = (Fields(record.body), |flag: u32| u32::from(record.misc) & flag != 0);
        match record.kind {
            sys::PERF_RECORD_MMAP | sys::PERF_RECORD_MMAP2 if !has(sys::PERF_RECORD_MISC_MMAP_DATA) => {
                let [ids, start, len, file_offset] = fields.words()?;
                let identity = if record.kind == sys::PERF_RECORD_MMAP2 { fields.bytes(32)? } else { &[0; 32] };
                let (pid, path, mut inode) = (ids as i32, fields.text(), Fields(&identity[8..]).u64()?);
                if record.kind == sys::PERF_RECORD_MMAP2 && has(sys::PERF_RECORD_MISC_MMAP_BUILD_ID) {
                    self.session.binaries.expect(&path, hex(&identity[4..24]));
                    inode = 0;
                }
                match path.strip_prefix("[kernel.kallsyms]") {
                    Some(symbol) => self.stacks.kernel_starts(&self.session, symbol, file_offset),
                    None if pid == KERNEL_PID || start.saturating_add(len) == start => {}
                    None => self.spaces.entry(pid).or_default().0.map(Region {
                        start,
                        end: start.saturating_add(len),
                        file_offset,
                        inode,
                        generation: 0,
                        path,
                    }),
                }
            }
            sys::PERF_RECORD_COMM => {
                let (pid, tid) = (fields.u32()? as i32, fields.u32()? as i32);
                self.names.insert(tid, fields.text());
                if has(sys::PERF_RECORD_MISC_COMM_EXEC) {
                    self.spaces.remove(&pid);
                }
            }
            sys::PERF_RECORD_FORK => {
                let [pid, parent, tid, parent_tid] =
                    [fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?].map(|id| id as i32);
                if let Some(name) = self.names.get(&parent_tid).cloned() {
                    self.names.insert(tid, name);
                }
                if pid != parent && !has(sys::PERF_RECORD_MISC_FORK_EXEC) {
                    let space = self.spaces.get(&parent).map(|(space, _)| space.clone()).unwrap_or_default();
                    self.spaces.insert(pid, (space, SiteCache::default()));
                }
            }
            sys::PERF_RECORD_LOST => self.lost_records = self.lost_records.saturating_add(fields.words::<2>()?[1]),
            sys::PERF_RECORD_LOST_SAMPLES => self.lost_samples = self.lost_samples.saturating_add(fields.u64()?),
            sys::PERF_RECORD_THROTTLE => {
                sink.warn("rate-limited", "The kernel paused an event that fired too often.", 1)
            }
            _ => {}
        }
        Some(())
    }

    pub fn finish(self, sink: &mut Sink) {
        let Session { attributes, command, binaries, .. } = self.session;
        // A newer perf counts the same losses a second time at its end.
        if let lost @ 1.. = self.lost_records.max(self.lost_samples) as i64 {
            sink.warn("lost", "perf lost records, which the totals lack.", lost);
        }
        let counts = self
            .samples
            .into_iter()
            .map(|(index, count)| Total::new(&format!("perf:{}", attributes[index].name), count));
        sink.batch.totals.extend(counts);
        sink.info.sources =
            PREFERRED.map(String::from).into_iter().chain(attributes.into_iter().map(|it| it.name)).collect();
        sink.info.command = command;
        binaries.finish(sink);
    }
}
