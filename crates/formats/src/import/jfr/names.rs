//! Turns one chunk's constants into tracks, call paths and attributes, each when an event first needs it.

use ascribe_jvm::{class_name, role_of_thread};
use ascribe_model::{Id, Mode, Symbol, SymbolKind, marker};
use rustc_hash::FxHashMap;

use super::chunk::Record;
use super::{Fault, Sink, limits};
use crate::import::sink::{Thread, symbol_named};

/// The JDK keeps 64 frames unless `stackdepth` says more.
const TOO_DEEP: &str = "[deeper than JFR's stackdepth]";

#[derive(Default)]
pub(super) struct Names {
    tracks: FxHashMap<u64, Id>,
    /// A chunk need not define again a thread that the one before did.
    earlier_tracks: FxHashMap<u64, Id>,
    stacks: FxHashMap<u64, Option<Id>>,
    /// By method, line and type.
    frames: FxHashMap<[u64; 3], Id>,
    path: Vec<Id>,
}

/// JFR appends a hidden class's address, and then a hash.
pub(super) fn class_of(record: &Record, field: &str) -> String {
    record.object(field).map_or(String::new(), |class| class_name(&class_name(&class.text("name"))))
}

fn frame_of(frame: &Record, sink: &mut Sink) -> Id {
    let Some(method) = frame.object("method") else { return sink.named(marker::UNKNOWN) };
    let (name, kind) = (method.text("name"), frame.text("type"));
    // async-profiler writes a native function as a method of its library, with one of these signatures.
    if matches!(&*method.text("descriptor"), "()L;" | "(Lk;)L;") {
        let library = method.object("type").map(|library| library.text("name")).unwrap_or_default();
        let symbol = match &*kind {
            "Kernel" => Symbol::new(SymbolKind::Kernel, name.trim_end_matches("_[k]"), "kernel", ""),
            _ => symbol_named(SymbolKind::Native, &name, &library, ""),
        };
        return sink.frame(symbol, 0, Mode::Plain);
    }
    let class = class_of(&method, "type");
    let file = format!("{}.java", class.split('$').next().unwrap_or("").replace('.', "/"));
    let mode = match &*kind {
        "Interpreted" => Mode::Interpreted,
        "Inlined" => Mode::Inlined,
        "Native" => Mode::Plain,
        _ => Mode::Compiled,
    };
    let line = (frame.number("lineNumber") as i32).try_into().unwrap_or(0);
    sink.frame(Symbol::new(SymbolKind::Java, format!("{class}.{name}"), "", file), line, mode)
}

impl Names {
    pub fn next_chunk(&mut self) {
        self.earlier_tracks.extend(self.tracks.drain());
        self.stacks.clear();
        self.frames.clear();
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
        if let Some(&known) = self.stacks.get(&key) {
            return Ok(known);
        }
        let trace = event.object("stackTrace");
        for frame in trace.iter().flat_map(|trace| trace.elements("frames")) {
            let key = ["method", "lineNumber", "type"].map(|field| frame.number(field));
            self.path.push(*self.frames.entry(key).or_insert_with(|| frame_of(&frame, sink)));
            limits::check_depth(self.path.len())?;
        }
        match trace {
            Some(trace) if trace.number("truncated") != 0 => {
                self.path.extend([TOO_DEEP, marker::TRUNCATED].map(|it| sink.named(it)))
            }
            _ if self.path.is_empty() => {
                self.path.extend([marker::UNKNOWN, marker::TRUNCATED].map(|it| sink.named(it)))
            }
            _ => {}
        }
        Ok(*self.stacks.entry(key).or_insert(sink.path(self.path.drain(..).rev())?))
    }
}
