//! Turns one chunk's constants into tracks and call paths, each when an event first needs it.

use ascribe_jvm::{class_name, role_of_thread};
use ascribe_model::Id;
use rustc_hash::FxHashMap;

use super::chunk::Record;
use super::stacks::Stacks;
use super::{Fault, Sink};
use crate::import::sink::Thread;

#[derive(Default)]
pub(super) struct Names {
    tracks: FxHashMap<u64, Id>,
    /// A chunk need not define again a thread that the one before did.
    earlier_tracks: FxHashMap<u64, Id>,
    stacks: Stacks,
    nodes: FxHashMap<u64, Option<Id>>,
}

/// JFR appends a hidden class's address, and then a hash.
pub(super) fn class_of(record: &Record, field: &str) -> String {
    record.object(field).map_or(String::new(), |class| class_name(&class_name(&class.text("name"))))
}

impl Names {
    pub fn next_chunk(&mut self, mut stacks: Stacks, sink: &mut Sink) {
        self.earlier_tracks.extend(self.tracks.drain());
        self.nodes.clear();
        for symbol in stacks.symbols.drain(..) {
            sink.symbol(symbol);
        }
        for frame in stacks.frames.drain(..) {
            sink.frame_in(frame.symbol, frame.line, frame.mode);
        }
        self.stacks = stacks;
    }

    pub fn track(&mut self, event: &Record, pid: i64, sink: &mut Sink) -> Id {
        let field = if event.number("sampledThread") != 0 { "sampledThread" } else { "eventThread" };
        *self.tracks.entry(event.number(field)).or_insert_with_key(|key| {
            let process = Thread { pid, process: "java", ..Thread::default() };
            let Some(thread) = event.object(field) else {
                return self.earlier_tracks.get(key).copied().unwrap_or_else(|| sink.track(process));
            };
            let name =
                Some(thread.text("javaName")).filter(|name| !name.is_empty()).unwrap_or_else(|| thread.text("osName"));
            sink.track(Thread {
                tid: thread.number("osThreadId") as i64,
                name: &name,
                role: role_of_thread(&name),
                ..process
            })
        })
    }

    pub fn stack(&mut self, event: &Record, sink: &mut Sink) -> Result<Option<Id>, Fault> {
        let key = event.number("stackTrace");
        if let Some(&known) = self.nodes.get(&key) {
            return Ok(known);
        }
        Ok(*self.nodes.entry(key).or_insert(sink.path(self.stacks.path(key))?))
    }
}
