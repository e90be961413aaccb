//! What agents send, and their hold on a process that is about to exit.

use std::sync::atomic::Ordering;

use ascribe_attach::{Capture, Channel, NoteCode, Record};
use ascribe_jvm::{Chunk, class_name};
use ascribe_linux::{Pid, clock};
use ascribe_model::Diagnostic;

use super::outbox::Fact;
use super::{Copy, Decoder, Item};
use crate::sources::Observed;

pub(crate) struct Agent {
    pub channel: Channel,
    pub has_finished: bool,
    held_since: Option<u64>,
    lost: u64,
}

impl Agent {
    pub fn new(channel: Channel) -> Self {
        Self { channel, has_finished: false, held_since: None, lost: 0 }
    }
}

fn capture_of(record: &mut Record) -> Option<&mut Capture> {
    match record {
        Record::Cpu { capture, .. } | Record::Alloc { capture, .. } | Record::Lock { capture, .. } => Some(capture),
        _ => None,
    }
}

impl Decoder {
    /// Each agent's records keep their order, among the parcel's inputs.
    pub(super) fn drain_agents(&mut self, until: u64) -> Vec<(u64, Item)> {
        let mut items = Vec::new();
        for (&pid, process) in &mut self.world.processes {
            let Some(agent) = &mut process.agent else { continue };
            if agent.held_since.is_none() && agent.channel.is_exiting() {
                agent.held_since = Some(clock::monotonic());
            }
            let mut latest = 0;
            agent.channel.drain(|mut record| {
                // These may come by the million, and wait in a queue of their own until their time.
                if let Record::Heap(record) = record {
                    return process.heap.blocks.take_in(record);
                }
                if let Record::Cpu { capture, weight_ns: 0 } = &record {
                    self.exact.note_answer(capture.time, &capture.registers.into());
                }
                // A sample needs all that was said of tags before it, whatever else the agent sent meanwhile.
                if let Record::Tag(message) = &record {
                    return items.push((message.time, Item::Agent(pid, record)));
                }
                latest = capture_of(&mut record).map_or(until, |capture| capture.time).max(latest);
                items.push((latest, Item::Agent(pid, record)));
            });
            let lost = agent.channel.lost();
            if lost > agent.lost {
                let count = (lost - std::mem::replace(&mut agent.lost, lost)).min(u32::MAX.into()) as i64;
                let message = "the agent's records were lost because the recorder could not keep up";
                self.world.out.note(Diagnostic { count, ..Diagnostic::warning("lost", message) });
            }
        }
        items
    }

    /// Lets each process go whose samples from before its hold have all been decoded.
    pub(super) fn release_exits(&mut self, until: u64) {
        for pid in self.world.pids() {
            let agent = self.world.processes.get_mut(&pid).and_then(|process| process.agent.as_mut());
            if agent.and_then(|agent| agent.held_since.take_if(|since| *since <= until)).is_some() {
                self.settle(pid);
                self.world.processes[&pid].agent.iter().for_each(|agent| agent.channel.release());
            }
        }
    }

    pub(super) fn agent_record(&mut self, pid: Pid, mut record: Record) {
        let (Some(began), Some(process)) = (self.world.began, self.world.processes.get_mut(&pid)) else {
            return self.agent_message(pid, record);
        };
        let Some(capture) = capture_of(&mut record).map(std::mem::take) else {
            return self.agent_message(pid, record);
        };
        // The target's clock is its own to set.
        let (time, tid) = (capture.time.min(clock::monotonic()), process.outer_id(capture.tid));
        self.agent_copied_at = time;
        let waited = if let Record::Lock { duration_ns, .. } = record { Some(duration_ns) } else { None };
        if waited.is_none() && (time < began || self.world.is_over && matches!(record, Record::Cpu { .. })) {
            return;
        }
        let frozen =
            capture.frozen.into_iter().map(|chunk| Chunk { sp: chunk.sp, bottom: chunk.bottom, words: chunk.words });
        let copy = Copy {
            // A lock's record is sent at the end of the wait, while its thread is still in those frames.
            time: time.saturating_add(waited.unwrap_or(0)).min(clock::monotonic()),
            registers: Some(capture.registers.into()),
            stack: capture.stack,
            is_exact: true,
            frozen: frozen.collect(),
            ..Copy::default()
        };
        let needed_agent = !copy.frozen.is_empty() || copy.stack.len() > ascribe_linux::perf::FRAGMENT_BYTES;
        let (trace, _) = self.world.trace(pid, tid, copy, Vec::new());
        let what = match record {
            Record::Cpu { weight_ns: 0, .. } => {
                let Some(weight) = self.world.thread(pid, tid, time).copies.answered(needed_agent) else { return };
                Observed::Cpu { trace, weight }
            }
            Record::Cpu { weight_ns, .. } => Observed::Cpu { trace, weight: weight_ns },
            Record::Alloc { class, bytes, object, .. } => {
                Observed::Alloc { trace, class: class_name(&class), bytes, object }
            }
            Record::Lock { class, duration_ns, weight_ns, .. } => {
                Observed::Lock { trace, class: class_name(&class), duration: duration_ns, weight: weight_ns }
            }
            _ => return,
        };
        self.shared.samples.fetch_add(1, Ordering::Relaxed);
        self.offer(time, pid, tid, what);
    }

    fn agent_message(&mut self, pid: Pid, record: Record) {
        match record {
            Record::Live { object, bytes } => {
                self.offer(clock::monotonic(), pid, pid, Observed::Live { object, bytes })
            }
            Record::Span { tid, start, duration_ns, name } => {
                // An earlier one may be a call that another recording's --span had timed.
                if self.world.began.is_some_and(|began| start >= began) && self.world.processes.contains_key(&pid) {
                    let (tid, now) = (self.world.outer_id(pid, tid), clock::monotonic());
                    // It may never be sampled, and still needs its name.
                    self.world.thread(pid, tid, now).sampled_at = now;
                    self.offer(start.min(now), pid, tid, Observed::Span { name, duration: duration_ns.min(now) });
                }
            }
            Record::Note { code: code @ NoteCode::NotRewritten, message } => {
                self.world.out.batch.diagnostics.push(Diagnostic::info(code.name(), message));
                self.world
                    .warn("not-rewritten-total", "classes or methods could not be rewritten, and run as they are");
            }
            Record::Note { code: NoteCode::AllocUnsupported, .. } if self.watch_refills(pid).is_some() => {}
            Record::Note { code, message } => {
                if code == NoteCode::CudaUnavailable {
                    self.offer(clock::monotonic(), pid, pid, Observed::CudaUnavailable);
                }
                self.world.out.note(Diagnostic::warning(code.name(), message));
            }
            Record::Device(message) => self.offer(clock::monotonic(), pid, pid, Observed::Device(message)),
            Record::Finished => {
                let agent = self.world.processes.get_mut(&pid).and_then(|process| process.agent.as_mut());
                agent.into_iter().for_each(|agent| agent.has_finished = true);
            }
            Record::Tag(message) => self.world.learn_of_tag(pid, message),
            Record::Spark { tid, time, text } => {
                let tid = self.world.processes.get_mut(&pid).map_or(tid, |process| process.outer_id(tid));
                self.world.out.spark_facts.push(Fact { pid, tid, time, text });
            }
            Record::Cpu { .. } | Record::Alloc { .. } | Record::Lock { .. } | Record::Heap(_) => {}
        }
    }
}
