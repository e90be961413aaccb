//! A Perfetto trace, with each thread's paths as nested slices. A slice is exactly as long as its value.
//! The numbers in this file are those of the fields of `perfetto_trace.proto`.

use std::io::{self, Write};

use ascribe_model::Unit;
use ascribe_query::{Amount, LabelId, Paths};

use super::{Export, Table, refuse_negative};
use crate::protobuf::Message;

const BEGIN: i64 = 1;
const END: i64 = 2;
const STATE_CLEARED: i64 = 1;
const NEEDS_STATE: i64 = 2;

fn packet(out: &mut dyn Write, packet: Message) -> io::Result<()> {
    out.write_all(&Message::default().bytes(1, packet.number(10, 1)).0)
}

/// Interned ids start at one.
fn name_id(label: LabelId) -> i64 {
    i64::from(label.0) + 1
}

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths, new) = (export.selection, export.selection.paths(export.by), Message::default);
    refuse_negative(&paths)?;
    let mut labels = Table::new();
    paths.nodes[1..].iter().for_each(|&(_, label)| _ = labels.index(label));
    let name =
        |&label: &LabelId| new().number(1, name_id(label)).bytes(2, &*selection.profile.labels.get(label).text());
    let names = labels.items.iter().map(name).fold(new(), |names, name| names.bytes(2, name));
    packet(out, new().bytes(12, names).number(13, STATE_CLEARED))?;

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
            packet(out, new().bytes(60, new().number(1, process).bytes(2, name.trim())))?;
        }
        let name = format!("{}{scale}", export.thread_name(track));
        packet(out, new().bytes(60, new().number(1, uuid).number(5, process).bytes(2, name)))?;
        slices(&paths, amounts, uuid, is_timed.then_some(selection.profile.origin), out)?;
    }
    Ok(())
}

/// Without an `origin`, the amounts are laid end to end.
fn slices(paths: &Paths, amounts: &[Amount], uuid: i64, origin: Option<i64>, out: &mut dyn Write) -> io::Result<()> {
    let mut edge = |time: i64, kind: i64, name: i64| {
        let event = Message::default().number(9, kind).number(10, name).number(11, uuid);
        packet(out, Message::default().number(8, time).bytes(11, event).number(13, NEEDS_STATE))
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
        open.drain(shared..).try_for_each(|_| edge(now, END, 0))?;
        now = start.unwrap_or(now);
        path[shared..].iter().try_for_each(|&node| edge(now, BEGIN, name_id(paths.nodes[node as usize].1)))?;
        (open, now) = (path, now.saturating_add(amount.value));
    }
    open.iter().try_for_each(|_| edge(now, END, 0))
}
