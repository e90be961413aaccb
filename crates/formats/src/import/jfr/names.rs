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
    code: Code,
    path: Vec<Id>,
}

/// JFR appends a hidden class's address, and then a hash.
pub(super) fn class_of(record: &Record, field: &str) -> String {
    record.object(field).map_or(String::new(), |class| class_name(&class_name(&class.text("name"))))
}

/// What has been named in the current chunk, by the keys of its constants.
#[derive(Default)]
struct Code {
    /// By method, line and type.
    frames: FxHashMap<[u64; 3], Id>,
    java_methods: FxHashMap<u64, Id>,
    /// Each one's name and file.
    classes: FxHashMap<u64, (String, String)>,
    modes: FxHashMap<u64, Mode>,
}

/// async-profiler writes a native function as a method of its library, with one of these signatures.
fn native_symbol(frame: &Record, method: &Record) -> Option<Symbol> {
    matches!(&*method.text("descriptor"), "()L;" | "(Lk;)L;").then(|| {
        let (name, library) = (method.text("name"), method.object("type").map(|library| library.text("name")));
        match &*frame.text("type") {
            "Kernel" => Symbol::new(SymbolKind::Kernel, name.trim_end_matches("_[k]"), "kernel", ""),
            _ => symbol_named(SymbolKind::Native, &name, &library.unwrap_or_default(), ""),
        }
    })
}

impl Code {
    fn java_symbol(&mut self, method: &Record) -> Symbol {
        let (class, file) = self.classes.entry(method.number("type")).or_insert_with(|| {
            let class = class_of(method, "type");
            let file = class.split('$').next().unwrap_or("").replace('.', "/") + ".java";
            (class, file)
        });
        Symbol::new(SymbolKind::Java, [&**class, &method.text("name")].join("."), "", &**file)
    }

    fn name(&mut self, frame: &Record, [method_key, line, kind]: [u64; 3], sink: &mut Sink) -> Id {
        let symbol = match self.java_methods.get(&method_key) {
            Some(&symbol) => symbol,
            None => {
                let Some(method) = frame.object("method") else { return sink.named(marker::UNKNOWN) };
                if let Some(symbol) = native_symbol(frame, &method) {
                    return sink.frame(symbol, 0, Mode::Plain);
                }
                let symbol = sink.symbol(self.java_symbol(&method));
                *self.java_methods.entry(method_key).or_insert(symbol)
            }
        };
        let mode = *self.modes.entry(kind).or_insert_with(|| match &*frame.text("type") {
            "Interpreted" => Mode::Interpreted,
            "Inlined" => Mode::Inlined,
            "Native" => Mode::Plain,
            _ => Mode::Compiled,
        });
        sink.frame_in(symbol, (line as i32).try_into().unwrap_or(0), mode)
    }

    fn frame(&mut self, frame: &Record, key: [u64; 3], sink: &mut Sink) -> Id {
        self.frames.get(&key).copied().unwrap_or_else(|| {
            let id = self.name(frame, key, sink);
            *self.frames.entry(key).or_insert(id)
        })
    }

    fn clear(&mut self) {
        self.frames.clear();
        self.java_methods.clear();
        self.classes.clear();
        self.modes.clear();
    }
}

impl Names {
    pub fn next_chunk(&mut self) {
        self.earlier_tracks.extend(self.tracks.drain());
        self.stacks.clear();
        self.code.clear();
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
        let mut positions = None;
        for frame in trace.iter().flat_map(|trace| trace.elements("frames")) {
            let find = || ["method", "lineNumber", "type"].map(|field| frame.class.position(field));
            let key = positions.get_or_insert_with(find).map(|position| frame.number_at(position));
            self.path.push(self.code.frame(&frame, key, sink));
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
