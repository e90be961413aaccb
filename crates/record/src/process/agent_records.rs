//! Empties the agents' rings, and applies or hands on what they have sent.

use std::sync::Arc;

use ascribe_attach::heap::{Change, HeapRecord};
use ascribe_attach::tags::{TagFact, TagMessage};
use ascribe_attach::{Capture, Kind, NoteCode, Record};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Symbol, SymbolKind};
use ascribe_wire::device::Message;

use super::agent::Agent;
use super::observation::{Cause, Event, Loss};
use super::table::ProcessTable;
use crate::capture::Measure;
use crate::notes::Notes;
use crate::stack::StackSnapshot;

pub fn capture_of(record: &Record) -> Option<&Capture> {
    match record {
        Record::Cpu { capture, .. } | Record::Alloc { capture, .. } | Record::Lock { capture, .. } => Some(capture),
        Record::JvmCall { capture, .. } | Record::NativeAlloc { capture, .. } | Record::Parked { capture, .. } => {
            Some(capture)
        }
        Record::LargeArray { capture, .. } => Some(capture),
        _ => None,
    }
}

/// Returns whether records have been lost.
fn note_trouble(agent: &mut Agent, notes: &mut Notes) -> bool {
    if agent.channel.has_given_up() && !agent.has_finished {
        agent.has_finished = true;
        let message = "the agent left a JVM while the recorder was stopped for over a minute, so its \
                       allocations, locks and signal samples since then are missing; record again";
        notes.warn("lost", message);
    }
    let lost = agent.channel.lost();
    if lost > agent.lost {
        let message = "the agent's records were lost because the recorder could not keep up";
        notes.warn_of_many(lost - agent.lost, "lost", message);
    }
    lost > std::mem::replace(&mut agent.lost, lost)
}

/// They may come by the million, so they are handed on as one event, and wait for their time in the sources.
fn add_heap_records(table: &mut ProcessTable, pid: Pid, records: Vec<HeapRecord>) {
    let mut tracks = Vec::new();
    for record in &records {
        match *record {
            HeapRecord::Change { time, change: Change::Allocated(block) }
                if block.weight != 0 && tracks.iter().all(|(known, _)| *known != block.tid) =>
            {
                // What early constructors allocate comes without a thread.
                let tid = if block.tid == 0 { pid } else { table.process(pid, time).thread_ids.outer(block.tid) };
                tracks.push((block.tid, table.thread(pid, tid, time).track.clone()));
            }
            HeapRecord::Site { ref addresses, .. } if !table.is_tracked => {
                let process = table.process(pid, table.now);
                if addresses.iter().any(|address| process.snapshot.space.region_at(address.wrapping_sub(1)).is_none()) {
                    process.read_mappings();
                }
            }
            _ => {}
        }
    }
    table.add_process_event(pid, table.until, Event::Heap { records, tracks, sampled_since: table.began });
}

/// Gives `keep` each record that must wait for its turn among the batch's inputs. An agent's records keep their order.
pub fn drain(table: &mut ProcessTable, until: u64, mut keep: impl FnMut(u64, Pid, Record)) {
    let pids: Vec<Pid> = table.iter().filter(|process| process.agent.is_some()).map(|it| it.pid()).collect();
    for pid in pids {
        let Some(agent) = table.processes.get_mut(&pid).and_then(|process| process.agent.as_mut()) else { continue };
        if agent.held_since.is_none() && agent.channel.is_exiting() {
            agent.held_since = Some(clock::monotonic());
        }
        let mut heap = Vec::new();
        let mut latest = 0;
        agent.channel.drain(|record| match record {
            Record::Heap(record) => heap.push(record),
            // A sample needs all that was said of tags before it, whatever else the agent sent meanwhile.
            Record::Tag(ref message) => keep(message.time, pid, record),
            _ => {
                latest = latest.max(match &record {
                    Record::Unloaded { time, .. } | Record::Timed { time, .. } | Record::Virtual { time, .. } => *time,
                    // These only need their place among the agent's others.
                    Record::Freed { .. } | Record::Live { .. } | Record::NativeFreed { .. } => latest,
                    record => capture_of(record).map_or(until, |capture| capture.time),
                });
                keep(latest, pid, record);
            }
        });
        let has_lost = note_trouble(agent, &mut table.notes);
        let losses: Vec<_> = agent.channel.take_lost_samples().collect();
        if has_lost {
            table.add_process_event(pid, table.until, Event::AgentRecordsLost);
        }
        for (kind, samples, weight) in losses {
            let kind = match kind {
                Kind::Alloc => Loss::Allocations,
                Kind::Lock => Loss::Locks,
                Kind::NativeAlloc => Loss::NativeAllocations,
                _ => Loss::Of(Measure::CpuTime),
            };
            table.add_loss(pid, None, until.min(clock::monotonic()), kind, samples, weight);
        }
        if !heap.is_empty() {
            add_heap_records(table, pid, heap);
        }
    }
}

fn add_sample(table: &mut ProcessTable, pid: Pid, capture: Capture, cause: Cause) {
    let Some(began) = table.began else { return };
    // The target's clock is its own to set.
    let time = capture.time.min(table.now);
    let copied_at = match cause {
        // A lock's record is sent at the end of the wait, while its thread is still in those frames.
        Cause::Lock { duration, .. } => time.saturating_add(duration).min(table.now),
        _ if time < began => return,
        _ => time,
    };
    let tid = table.process(pid, time).thread_ids.outer(capture.tid);
    let stack = StackSnapshot::whole(copied_at, capture.registers.into(), capture.stack);
    table.add_sample(
        (pid, tid),
        time,
        cause,
        StackSnapshot { frozen: capture.frozen, chain: capture.chain, ..stack },
        true,
    );
}

/// For an event that shows a thread which may never be sampled, and still needs its name.
fn add_event_of(table: &mut ProcessTable, pid: Pid, inner_tid: Pid, time: u64, event: Event) {
    let now = table.now;
    let tid = table.process(pid, now).thread_ids.outer(inner_tid);
    table.thread(pid, tid, now).sampled_at = now;
    table.add_thread_event(pid, tid, time, event);
}

fn apply_tag(table: &mut ProcessTable, pid: Pid, TagMessage { tag, tid, time, fact }: TagMessage) {
    let time = time.min(table.now);
    table.has_tags = true;
    let process = table.process(pid, time);
    match fact {
        TagFact::Code { size: 0, .. } => {}
        TagFact::Code { .. } if process.snapshot.tagged_code.is_full() => {
            table.notes.warn("tags-full", "past a million ranges of generated code, more were not mapped");
        }
        TagFact::Code { start, size } => {
            Arc::make_mut(&mut process.change().tagged_code).map(start, start.saturating_add(size), tag);
        }
        TagFact::Current => {
            let tid = process.thread_ids.outer(tid);
            table.thread(pid, tid, time).switches.push(time, tag);
        }
        TagFact::Rows(_) if table.began.is_none() => {}
        TagFact::Rows(_) => add_event_of(table, pid, tid, time, Event::Tag { tag, fact }),
        TagFact::Defined { .. } | TagFact::Lines { .. } => table.add_process_event(pid, time, Event::Tag { tag, fact }),
    }
}

fn apply_note(table: &mut ProcessTable, pid: Pid, code: NoteCode, message: String) {
    let now = table.now;
    match code {
        NoteCode::NotRewritten => {
            table.notes.add_unique(Diagnostic::info(code.name(), message));
            table.notes.warn("not-rewritten-total", "classes or methods could not be rewritten, and run as they are");
        }
        NoteCode::AllocUnsupported => {
            table.process(pid, now).read_mappings();
            table.add_process_event(pid, now, Event::AllocUnsupported(Diagnostic::warning(code.name(), message)));
        }
        NoteCode::CudaUnavailable => {
            table.notes.warn(code.name(), &message);
            table.add_process_event(pid, now, Event::CudaUnavailable);
        }
        _ => table.notes.warn(code.name(), &message),
    }
}

fn add_device_message(table: &mut ProcessTable, pid: Pid, message: Message) {
    let thread = match &message {
        Message::Call { call } => Some(call.thread),
        Message::Range { thread, .. } => Some(*thread),
        _ => None,
    };
    let event = Event::Device(Box::new(message));
    match thread {
        Some(thread) => add_event_of(table, pid, thread as Pid, table.now, event),
        None => table.add_process_event(pid, table.now, event),
    }
}

pub fn apply(table: &mut ProcessTable, pid: Pid, record: Record) {
    let now = table.now;
    let Some(process) = table.processes.get_mut(&pid) else { return };
    match record {
        Record::Cpu { capture, weight_ns } => add_sample(table, pid, capture, Cause::Cpu { weight: weight_ns }),
        Record::Alloc { capture, class, bytes, object } => {
            add_sample(table, pid, capture, Cause::Alloc { class, bytes, object });
        }
        Record::Lock { capture, class, duration_ns, weight_ns } => {
            add_sample(table, pid, capture, Cause::Lock { class, duration: duration_ns, weight: weight_ns });
        }
        Record::JvmCall { capture, port } => add_sample(table, pid, capture, Cause::JvmCall { port }),
        Record::Live { object, bytes } => table.add_process_event(pid, now, Event::Live { object, bytes }),
        Record::Freed { object } => table.add_process_event(pid, now, Event::Freed { object }),
        Record::LargeArray { capture, object, handle, field } => {
            add_sample(table, pid, capture, Cause::LargeArray { object, handle, field });
        }
        Record::NativeAlloc { capture, kind, address, bytes } => {
            add_sample(table, pid, capture, Cause::NativeAlloc { kind, address, bytes });
        }
        Record::NativeFreed { address, length } => {
            table.add_process_event(pid, now, Event::NativeFreed { address, length });
        }
        Record::Parked { capture, key, weight } => add_sample(table, pid, capture, Cause::Parked { key, weight }),
        Record::Virtual { change, key, carrier, time } => {
            add_event_of(table, pid, carrier, time.min(now), Event::Virtual { change, key });
        }
        Record::Holder { class, thread, frames, weight_ns } => {
            let frame = |[class, method, file, line]: [String; 4]| {
                (Symbol::new(SymbolKind::Java, format!("{class}.{method}"), "", file), line.parse().unwrap_or(0))
            };
            let frames = frames.into_iter().rev().map(frame).collect();
            table.add_process_event(pid, now, Event::Holder { class, thread, frames, weight: weight_ns });
        }
        Record::Span { tid, virtual_thread, start, duration_ns, name } => {
            // An earlier one may be a call that another recording's --span had timed.
            if table.began.is_some_and(|began| start >= began) {
                let span = Event::Span { name, duration: duration_ns.min(now), virtual_thread };
                add_event_of(table, pid, tid, start.min(now), span);
            }
        }
        Record::Note { code, message } => apply_note(table, pid, code, message),
        Record::Device(message) => add_device_message(table, pid, message),
        Record::Finished => {
            if let Some(agent) = &mut process.agent {
                agent.has_finished = true;
            }
            table.add_process_event(pid, now, Event::AgentFinished);
        }
        Record::Unloaded { start, end, .. } => process.unload(start..end),
        // It may be from before an `exec`.
        Record::Timed { time, .. } if time < process.key().started_at => {}
        Record::Timed { tid, time } => {
            // Perf's samples up to `until` have been counted already.
            let (tid, since) = (process.thread_ids.outer(tid), time.clamp(table.until, now.max(table.until)));
            table.add_thread_event(pid, tid, since, Event::Timed);
        }
        Record::Tag(message) => apply_tag(table, pid, message),
        Record::Engine { tid, time, text } => {
            let tid = process.thread_ids.outer(tid);
            table.add_process_event(pid, time, Event::Engine { tid, text });
        }
        Record::Heap(_) => {}
    }
}
