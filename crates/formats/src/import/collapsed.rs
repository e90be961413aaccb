//! Collapsed stacks: a line of `root;..;leaf VALUE` for each stack.

use ascribe_model::{Event, Mode, Symbol, SymbolKind, Unit, metric};

use super::sink::{Thread, symbol_named};
use super::{Fault, Format, Head, Input, Sink};

/// What async-profiler and stackcollapse-perf append to a name.
const SUFFIXES: [(&str, SymbolKind, Mode); 5] = [
    ("_[j]", SymbolKind::Java, Mode::Compiled),
    ("_[1]", SymbolKind::Java, Mode::Compiled),
    ("_[0]", SymbolKind::Java, Mode::Interpreted),
    ("_[i]", SymbolKind::Java, Mode::Inlined),
    ("_[k]", SymbolKind::Kernel, Mode::Plain),
];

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

pub(super) struct Collapsed;

impl Format for Collapsed {
    fn name(&self) -> &'static str {
        "collapsed stacks"
    }

    /// Almost any text has a line that ends in a number, so at least half of the lines must.
    fn recognises(&self, head: &Head) -> bool {
        let (mut stacks, mut others) = (0, 0);
        for line in head.text().lines().take(1000) {
            match Line::parse(line) {
                _ if line.contains('\0') => return false,
                Line::Stack(..) => stacks += 1,
                Line::Invalid => others += 1,
                Line::Blank | Line::Comment => {}
            }
        }
        stacks >= others && head.json().is_none()
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let (metric, track) = (sink.metric(metric::SAMPLES, Unit::Count), sink.track(Thread::default()));
        input.lines(|line| match Line::parse(line) {
            Line::Stack(stack, count) => {
                let frames: Vec<_> = stack.split(';').map(|name| sink.frame_of(name, symbol_of)).collect();
                let code = sink.path(frames)?;
                sink.event(Event { track, metric, value: count, samples: count, code, ..Event::default() })
            }
            Line::Invalid => {
                sink.warn("skipped-line", "A line without a count was skipped.", 1);
                Ok(())
            }
            Line::Blank | Line::Comment => Ok(()),
        })
    }
}

fn symbol_of(name: &str) -> (Symbol, Mode) {
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, kind, mode)| Some((name.strip_suffix(suffix)?, kind, mode)));
    let (name, kind, mode) = suffixed.unwrap_or((name, SymbolKind::Other, Mode::Plain));
    (symbol_named(kind, name, "", ""), mode)
}
