//! Collapsed stacks: a line of `root;..;leaf VALUE` for each stack.

use std::io::{self, BufRead, Write};

use ascribe_model::{
    Batch, Diagnostic, Event, Frame, Id, IdHasher, Metric, Mode, Node, Role, Symbol, SymbolKind, Track, Unit, marker,
    metric,
};
use ascribe_query::text::printable;
use ascribe_query::{Direction, Labels, Limits, Tree};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::{Format, Input};
use crate::unicode::to_utf8;

const LINES_PER_BATCH: usize = 4096;

/// What async-profiler and stackcollapse-perf append to a name.
const SUFFIXES: [(&str, SymbolKind, Mode); 5] = [
    ("_[j]", SymbolKind::Java, Mode::Compiled),
    ("_[1]", SymbolKind::Java, Mode::Compiled),
    ("_[0]", SymbolKind::Java, Mode::Interpreted),
    ("_[i]", SymbolKind::Java, Mode::Inlined),
    ("_[k]", SymbolKind::Kernel, Mode::Plain),
];

pub fn write(tree: &Tree, labels: &Labels, out: &mut dyn Write) -> io::Result<()> {
    let (mut stack, mut ends) = (String::new(), vec![0]);
    for row in tree.outline(Direction::Down).rows(labels, Limits::NONE).into_iter().skip(1) {
        ends.truncate(row.depth as usize);
        stack.truncate(ends[ends.len() - 1]);
        if row.depth > 1 {
            stack.push(';');
        }
        stack.push_str(&printable(&labels.get(row.label).text()).replace(';', "\\x3b"));
        ends.push(stack.len());
        if row.own != 0 {
            writeln!(out, "{stack} {}", row.own)?;
        }
    }
    Ok(())
}

enum Line<'a> {
    Blank,
    Comment,
    Stack(&'a str, i64),
    Invalid,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        let line = line.trim_end();
        let rounded =
            |count: &str| count.parse::<f64>().ok().filter(|count| *count < 1e18).map(|count| count.round() as i64);
        let count = |count: &str| {
            let is_number = count.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            count.parse().ok().or_else(|| rounded(count)).filter(|_| is_number)
        };
        match line.rsplit_once([' ', '\t']).and_then(|(stack, value)| Some((stack.trim(), count(value)?))) {
            _ if line.is_empty() => Self::Blank,
            _ if line.starts_with("# ") || line.starts_with("// ") => Self::Comment,
            Some((stack, count)) => Self::Stack(stack, count),
            None if line.starts_with('#') => Self::Comment,
            None => Self::Invalid,
        }
    }
}

pub(crate) struct Collapsed;

impl Format for Collapsed {
    fn name(&self) -> &'static str {
        "a file of collapsed stacks (`a;b;c 12` on each line)"
    }

    /// Almost any text has a line that ends in a number, so at least half of the lines must.
    fn recognises(&self, head: &[u8]) -> bool {
        let Ok(text) = to_utf8(head) else { return false };
        let (mut stacks, mut others) = (0, 0);
        for line in text.split(b'\n').map_while(Result::ok).take(1000) {
            match Line::parse(&String::from_utf8_lossy(&line)) {
                _ if line.contains(&0) => return false,
                Line::Stack(..) => stacks += 1,
                Line::Invalid => others += 1,
                Line::Blank | Line::Comment => {}
            }
        }
        stacks >= others
    }

    fn read(&self, input: Input) -> io::Result<Box<dyn Iterator<Item = io::Result<Batch>> + Send>> {
        let (mut lines, mut parser) = (to_utf8(input)?.split(b'\n').peekable(), Parser::default());
        Ok(Box::new(std::iter::from_fn(move || {
            lines.peek()?;
            Some(parser.parse(lines.by_ref().take(LINES_PER_BATCH)))
        })))
    }
}

#[derive(Default)]
struct Parser {
    frames: FxHashMap<String, Id>,
    nodes: FxHashSet<Id>,
}

impl Parser {
    fn parse(&mut self, lines: impl Iterator<Item = io::Result<Vec<u8>>>) -> io::Result<Batch> {
        let (metric, track) = (Metric::new(metric::SAMPLES, Unit::Count), nameless_track());
        let blank = Event { track: track.id, metric: metric.id, ..Event::default() };
        let mut batch = Batch { metrics: vec![metric], tracks: vec![track], ..Batch::default() };
        for line in lines {
            match Line::parse(&String::from_utf8_lossy(&line?)) {
                Line::Stack(stack, count) => {
                    let code = stack.split(';').fold(None, |parent, name| Some(self.node(parent, name, &mut batch)));
                    batch.events.push(Event { value: count, samples: count, code, ..blank });
                }
                Line::Invalid => {
                    batch.diagnostics.push(Diagnostic::warning("skipped-line", "A line without a count was skipped."));
                }
                Line::Blank | Line::Comment => {}
            }
        }
        Ok(batch)
    }

    fn node(&mut self, parent: Option<Id>, name: &str, batch: &mut Batch) -> Id {
        let frame = self.frames.get(name).copied().unwrap_or_else(|| {
            let (symbol, mode) = symbol_of(name);
            let frame = Frame::new(symbol.id, 0, mode);
            batch.symbols.push(symbol);
            batch.frames.push(frame);
            self.frames.insert(name.into(), frame.id);
            frame.id
        });
        let node = Node::new(parent, frame);
        if self.nodes.insert(node.id) {
            batch.nodes.push(node);
        }
        node.id
    }
}

fn symbol_of(name: &str) -> (Symbol, Mode) {
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, kind, mode)| Some((name.strip_suffix(suffix)?, kind, mode)));
    match suffixed.unwrap_or((name, SymbolKind::Other, Mode::Plain)) {
        ("", ..) => (Symbol::marker(marker::UNKNOWN), Mode::Plain),
        (name, SymbolKind::Other, mode) if name.starts_with('[') && name.ends_with(']') => (Symbol::marker(name), mode),
        (name, kind, mode) => (Symbol::new(kind, name, "", ""), mode),
    }
}

fn nameless_track() -> Track {
    let (id, role) = (IdHasher::new("nameless track").finish(), Role::Application);
    let (host, process, name) = Default::default();
    Track { id, revision: 0, host, pid: 0, tid: 0, process, name, role, rank: None }
}
