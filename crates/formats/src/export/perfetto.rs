//! A Perfetto trace, with each thread's paths as nested slices. A slice is exactly as long as its value.

use std::io::{self, Write};

use ascribe_model::Unit;
use ascribe_query::{Amount, LabelId, Paths};
use prost::Message;

use super::{Export, Table, refuse_negative};

const BEGIN: i32 = 1;
const END: i32 = 2;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

/// Traces that follow each other read as one.
fn packet(out: &mut dyn Write, packet: TracePacket) -> io::Result<()> {
    let packet = Some(TracePacket { trusted_packet_sequence_id: 1, ..packet });
    out.write_all(&Trace { packet }.encode_to_vec())
}

fn describe(out: &mut dyn Write, track: TrackDescriptor) -> io::Result<()> {
    packet(out, TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
}

/// Interned ids start at one.
fn name_id(label: LabelId) -> i64 {
    i64::from(label.0) + 1
}

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths) = (export.selection, export.selection.paths(export.by));
    refuse_negative(&paths)?;
    let mut labels = Table::new();
    for &(_, label) in &paths.nodes[1..] {
        labels.index(label);
    }
    let name = |label| EventName { iid: name_id(label), name: selection.profile.labels.get(label).text().into() };
    let interned_data = Some(InternedData { event_names: labels.items.into_iter().map(name).collect() });
    packet(out, TracePacket { interned_data, sequence_flags: STATE_CLEARED, ..TracePacket::default() })?;

    let is_timed = selection.unit == Unit::Nanoseconds && selection.profile.span.is_some();
    let scale = if selection.unit == Unit::Nanoseconds {
        String::new()
    } else {
        format!(" ({} as nanoseconds)", selection.metric)
    };
    let (threads, mut processes) = (export.threads(&paths), Table::new());
    for (uuid, (track, amounts)) in (1..).zip(&threads) {
        let known = processes.items.len();
        let process = i64::from(processes.index((&track.host, track.pid, &track.process))) + 1 + threads.len() as i64;
        if processes.items.len() > known {
            let name = if track.pid == 0 {
                export.title.into()
            } else {
                format!("{} [{}] {}", track.process, track.pid, track.host)
            };
            describe(out, TrackDescriptor { uuid: process, name: name.trim().into(), parent_uuid: 0 })?;
        }
        let name = format!("{}{scale}", export.thread_name(track));
        describe(out, TrackDescriptor { uuid, name, parent_uuid: process })?;
        slices(&paths, amounts, uuid, is_timed.then_some(selection.profile.origin), out)?;
    }
    Ok(())
}

/// Without an `origin`, the amounts are laid end to end.
fn slices(paths: &Paths, amounts: &[Amount], uuid: i64, origin: Option<i64>, out: &mut dyn Write) -> io::Result<()> {
    let mut edge = |timestamp, kind, name_iid| {
        let track_event = Some(TrackEvent { kind, name_iid, track_uuid: uuid });
        packet(out, TracePacket { timestamp, track_event, sequence_flags: NEEDS_STATE, ..TracePacket::default() })
    };
    // A time of zero would be left out of its packet.
    let (mut open, mut now) = (Vec::new(), 1_i64);
    for amount in amounts {
        let mut path: Vec<_> = paths.upwards(amount.node).collect();
        path.reverse();
        // Samples are never exactly an interval apart, so a short gap is closed and does not end every slice.
        let slack = if amount.duration == 0 { amount.value / 2 } else { 0 };
        let start =
            origin.map(|origin| amount.time.saturating_sub(origin)).filter(|&start| start > now.saturating_add(slack));
        let shared = if start.is_some() { 0 } else { open.iter().zip(&path).take_while(|(a, b)| a == b).count() };
        for _ in shared..open.len() {
            edge(now, END, 0)?;
        }
        now = start.unwrap_or(now);
        for &node in &path[shared..] {
            edge(now, BEGIN, name_id(paths.nodes[node as usize].1))?;
        }
        (open, now) = (path, now.saturating_add(amount.value));
    }
    for _ in open {
        edge(now, END, 0)?;
    }
    Ok(())
}

// The fields of `perfetto_trace.proto` that are written. No number is negative, so `int64` does for `uint64`.

#[derive(Message)]
struct Trace {
    #[prost(message, tag = "1")]
    packet: Option<TracePacket>,
}

#[derive(Message)]
struct TracePacket {
    #[prost(int64, tag = "8")]
    timestamp: i64,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, tag = "12")]
    interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    sequence_flags: u32,
    #[prost(message, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(int64, tag = "10")]
    name_iid: i64,
    #[prost(int64, tag = "11")]
    track_uuid: i64,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, repeated, tag = "2")]
    event_names: Vec<EventName>,
}

#[derive(Message)]
struct EventName {
    #[prost(int64, tag = "1")]
    iid: i64,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(int64, tag = "1")]
    uuid: i64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(int64, tag = "5")]
    parent_uuid: i64,
}
