//! Where a format puts what it reads. It seldom defines a row twice, and hands the rows on in batches.

use std::collections::BTreeMap;

use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Frame, Id, IdHasher, Metric, Mode, Node, Role, RunInfo, Symbol, SymbolKind,
    Track, Unit, marker,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fault, limits};

const BATCH_ROWS: usize = 2048;
/// Past this many the set starts afresh, since a repeated row costs only time.
const REMEMBERED_NODES: usize = 900_000;

/// dotnet-trace ends each stack in one of these, which would take all self time from the method above it.
pub(super) const DOTNET_PSEUDO_FRAMES: [&str; 3] = ["CPU_TIME", "UNMANAGED_CODE_TIME", "BLOCKED_TIME"];

/// As much as a file says of a thread or a device's queue.
#[derive(Clone, Copy)]
pub(super) struct Thread<'a> {
    pub pid: i64,
    pub tid: i64,
    pub process: &'a str,
    pub name: &'a str,
    pub role: Role,
}

impl Default for Thread<'_> {
    fn default() -> Self {
        Self { pid: 0, tid: 0, process: "", name: "", role: Role::Application }
    }
}

/// A marker if the name is empty or in square brackets.
pub(super) fn symbol_named(kind: SymbolKind, name: &str, module: &str, file: &str) -> Symbol {
    match name {
        "" => Symbol::marker(marker::UNKNOWN),
        _ if name.starts_with('[') && name.ends_with(']') && kind != SymbolKind::Kernel => Symbol::marker(name),
        _ => Symbol::new(kind, name, module, file),
    }
}

/// A unit as other tools spell it, with how many of ours it is.
pub(super) fn unit_named(name: &str) -> Option<(Unit, i64)> {
    Some(match name {
        "ns" | "nanosecond" | "nanoseconds" => (Unit::Nanoseconds, 1),
        "us" | "microsecond" | "microseconds" => (Unit::Nanoseconds, 1_000),
        "ms" | "millisecond" | "milliseconds" => (Unit::Nanoseconds, 1_000_000),
        "s" | "second" | "seconds" => (Unit::Nanoseconds, 1_000_000_000),
        "byte" => (Unit::Bytes, 1),
        "kilobytes" => (Unit::Bytes, 1 << 10),
        name => (Unit::from_name(name)?, 1),
    })
}

pub(super) struct Sink<'a> {
    /// Its host is that of the tracks. Left alone, `started` becomes the time of the first event.
    /// `sources` may name the metrics that should come first.
    pub info: RunInfo,
    /// The rows that have not been handed on yet.
    pub batch: Batch,
    emit: &'a mut dyn FnMut(Batch) -> bool,
    defined: FxHashSet<Id>,
    recent_nodes: FxHashSet<Id>,
    frames_by_name: FxHashMap<String, Id>,
    /// The last path, as frames with their nodes. The next one usually shares much of it.
    previous_path: Vec<(Id, Id)>,
    /// With whether each has an event.
    metrics: Vec<(Metric, bool)>,
    warnings: BTreeMap<(&'static str, String), i64>,
    earliest: i64,
}

impl<'a> Sink<'a> {
    pub fn new(format: &str, emit: &'a mut dyn FnMut(Batch) -> bool) -> Self {
        let info = RunInfo { engine: format!("read from {format}"), ..RunInfo::default() };
        let (batch, defined, recent_nodes, frames_by_name, previous_path, metrics, warnings) = Default::default();
        Self {
            info,
            batch,
            emit,
            defined,
            recent_nodes,
            frames_by_name,
            previous_path,
            metrics,
            warnings,
            earliest: i64::MAX,
        }
    }

    /// Of the metrics that get events, the first to be defined is the profile's default, unless `info` prefers one.
    pub fn metric(&mut self, name: &str, unit: Unit) -> Id {
        let metric = Metric::new(name, unit);
        if self.defined.insert(metric.id) {
            self.metrics.push((metric.clone(), false));
            self.batch.metrics.push(metric.clone());
        }
        metric.id
    }

    pub fn track(&mut self, Thread { pid, tid, process, name, role }: Thread) -> Id {
        let hasher = IdHasher::new("imported track").text(&self.info.host).number(pid).number(tid);
        let id = hasher.text(process).text(name).finish();
        if self.defined.insert(id) {
            let (host, process, name) = (self.info.host.clone(), process.into(), name.into());
            self.batch.tracks.push(Track { id, revision: 0, host, pid, tid, process, name, role, rank: None });
        }
        id
    }

    pub fn attributes<'p>(&mut self, pairs: impl IntoIterator<Item = (&'p str, &'p str)>) -> Option<Id> {
        let attributes = Some(Attributes::new(pairs)).filter(|attributes| !attributes.values.is_empty())?;
        let id = attributes.id;
        if self.defined.insert(id) {
            self.batch.attributes.push(attributes);
        }
        Some(id)
    }

    pub fn symbol(&mut self, symbol: Symbol) -> Id {
        let id = symbol.id;
        if self.defined.insert(id) {
            self.batch.symbols.push(symbol);
        }
        id
    }

    /// A frame of what [`Self::symbol`] has defined.
    pub fn frame_in(&mut self, symbol: Id, line: u32, mode: Mode) -> Id {
        let frame = Frame::new(symbol, line, mode);
        if self.defined.insert(frame.id) {
            self.batch.frames.push(frame);
        }
        frame.id
    }

    pub fn frame(&mut self, symbol: Symbol, line: u32, mode: Mode) -> Id {
        let symbol = self.symbol(symbol);
        self.frame_in(symbol, line, mode)
    }

    /// Remembers the frame that `parse` made of `text`.
    pub fn frame_of(&mut self, text: &str, parse: impl FnOnce(&str) -> (Symbol, Mode)) -> Id {
        self.frames_by_name.get(text).copied().unwrap_or_else(|| {
            let (symbol, mode) = parse(text);
            let frame = self.frame(symbol, 0, mode);
            self.frames_by_name.insert(text.into(), frame);
            frame
        })
    }

    /// A frame of which only the name is known.
    pub fn named(&mut self, name: &str) -> Id {
        self.frame_of(name, |name| (symbol_named(SymbolKind::Other, name, "", ""), Mode::Plain))
    }

    pub fn node(&mut self, parent: Option<Id>, frame: Id) -> Id {
        let node = Node::new(parent, frame);
        if self.recent_nodes.len() == REMEMBERED_NODES {
            self.recent_nodes.clear();
        }
        if self.recent_nodes.insert(node.id) {
            self.batch.nodes.push(node);
        }
        node.id
    }

    /// The node of these frames, root first.
    pub fn path(&mut self, frames: impl IntoIterator<Item = Id>) -> Result<Option<Id>, Fault> {
        let (mut depth, mut end) = (0, None);
        for frame in frames {
            if self.previous_path.get(depth).is_none_or(|previous| previous.0 != frame) {
                limits::check_depth(depth + 1)?;
                let node = self.node(end, frame);
                self.previous_path.truncate(depth);
                self.previous_path.push((frame, node));
            }
            (end, depth) = (Some(self.previous_path[depth].1), depth + 1);
        }
        Ok(end)
    }

    /// A time of zero means that the event has none.
    pub fn event(&mut self, event: Event) -> Result<(), Fault> {
        if let Some((_, has_events)) = self.metrics.iter_mut().find(|(metric, _)| metric.id == event.metric) {
            *has_events = true;
        }
        if event.time > 0 {
            self.earliest = self.earliest.min(event.time);
        }
        self.batch.events.push(event);
        let is_full = self.batch.events.len() + self.batch.nodes.len() / 4 >= BATCH_ROWS;
        if is_full && !(self.emit)(std::mem::take(&mut self.batch)) { Err(Fault::Unwanted) } else { Ok(()) }
    }

    pub fn has_events(&self) -> bool {
        self.metrics.iter().any(|&(_, has_events)| has_events)
    }

    pub fn warn(&mut self, code: &'static str, message: impl Into<String>, count: i64) {
        let sum = self.warnings.entry((code, message.into())).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn finish(mut self) -> RunInfo {
        let warnings = self.warnings.into_iter();
        let warnings =
            warnings.map(|((code, message), count)| Diagnostic { count, ..Diagnostic::warning(code, message) });
        self.batch.diagnostics.extend(warnings);
        (self.emit)(self.batch);
        let sources = self.metrics.into_iter().filter(|&(_, has_events)| has_events).map(|(metric, _)| metric.name);
        let started =
            if self.info.started == 0 && self.earliest < i64::MAX { self.earliest } else { self.info.started };
        let (mut sources, preferred) = (sources.collect::<Vec<_>>(), &self.info.sources);
        sources.sort_by_key(|name| preferred.iter().position(|first| first == name).unwrap_or(preferred.len()));
        RunInfo { sources, started, ..self.info }
    }
}
