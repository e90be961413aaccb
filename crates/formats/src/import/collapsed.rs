//! Collapsed stacks: a line of `root;..;leaf VALUE` for each stack.

use ascribe_model::{Diagnostic, Event, Id, Mode, Symbol, SymbolKind, Unit, metric};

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

/// How many lines are read before it is decided what the file's numbers are.
const TRIAL_LINES: usize = 10_000;
/// The units that fractions may be counted in.
const SCALES: [(i64, &str); 4] =
    [(1, metric::SAMPLES), (1_000, "thousandths"), (1_000_000, "millionths"), (1_000_000_000, "billionths")];

#[derive(Clone, Copy)]
struct Value {
    /// Apart, since a float would round a large count.
    whole: i64,
    fraction: f64,
}

impl Value {
    fn scaled(self, scale: i64) -> f64 {
        (self.whole as f64 + self.fraction) * scale as f64
    }
}

fn split_value(line: &str) -> Option<(&str, Value)> {
    let (stack, text) = line.rsplit_once([' ', '\t'])?;
    text.starts_with(|first: char| first.is_ascii_digit() || first == '.').then_some(())?;
    let value = match text.parse() {
        Ok(whole) => Value { whole, fraction: 0.0 },
        Err(_) => {
            let number = text.parse::<f64>().ok().filter(|number| *number < 1e18)?;
            Value { whole: number as i64, fraction: number.fract() }
        }
    };
    Some((stack.trim(), value))
}

enum Line<'a> {
    Blank,
    Comment,
    Stack(&'a str, Value),
    Invalid,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        let line = line.trim_end();
        match split_value(line) {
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
        let (mut trial, mut layout, mut number) = (Vec::new(), None::<Layout>, 0);
        let (mut skipped, mut first_skipped) = (0, 0);
        let outcome = input.lines(|line| {
            number += 1;
            match (Line::parse(line), &mut layout) {
                (Line::Stack(stack, value), Some(layout)) => layout.add(stack, value, sink)?,
                (Line::Stack(stack, value), None) => trial.push((stack.to_owned(), value)),
                (Line::Invalid, _) => {
                    (first_skipped, skipped) = (if skipped == 0 { number } else { first_skipped }, skipped + 1)
                }
                (Line::Blank | Line::Comment, _) => {}
            }
            if trial.len() == TRIAL_LINES {
                layout = Some(Layout::from_trial(std::mem::take(&mut trial), sink)?);
            }
            Ok(())
        });
        if layout.is_none() {
            Layout::from_trial(trial, sink)?;
        }
        if skipped > 0 {
            sink.warn(
                "skipped-line",
                format!("A line without a count was skipped, first line {first_skipped}."),
                skipped,
            );
        }
        outcome
    }
}

/// What the numbers at the lines' ends are.
struct Layout {
    /// As `difffolded.pl` writes them: the count before a change, and that after it.
    has_two_counts: bool,
    scale: i64,
    track: Id,
    /// Of the last column, and of the one before it. Each has what rounding has left over.
    metrics: Vec<(Id, f64)>,
}

impl Layout {
    /// Decides by the first lines, and adds them.
    fn from_trial(lines: Vec<(String, Value)>, sink: &mut Sink) -> Result<Self, Fault> {
        let has_two_counts = lines.len() > 1 && lines.iter().all(|(stack, _)| split_value(stack).is_some());
        let suffices = |&(scale, _): &(i64, &str)| {
            let values = || lines.iter().map(|line| line.1.scaled(scale));
            let error: f64 = values().map(|value| (value - value.round()).abs()).sum();
            error <= 1e-3 * values().sum::<f64>() && values().all(|value| value == 0.0 || value >= 0.5)
        };
        let largest = lines.iter().map(|line| line.1.scaled(1)).sum::<f64>();
        let mut usable = SCALES.into_iter().filter(|&(scale, _)| scale == 1 || largest * (scale as f64) < 1e15);
        let (scale, name) = usable.clone().find(suffices).or(usable.next_back()).unwrap_or(SCALES[0]);
        let mut metrics = vec![(sink.metric(name, Unit::Count), 0.0)];
        if scale > 1 {
            let note = format!("The file's values have fractions, so they are counted in {name}.");
            sink.batch.diagnostics.push(Diagnostic::info("fractions", note));
        }
        if has_two_counts {
            metrics.push((sink.metric("before", Unit::Count), 0.0));
            sink.warn(
                "two-counts",
                format!("Each line ends in two counts: the first is the metric before, and the second is {name}."),
                1,
            );
        }
        let mut layout = Self { has_two_counts, scale, track: sink.track(Thread::default()), metrics };
        for (stack, value) in lines {
            layout.add(&stack, value, sink)?;
        }
        Ok(layout)
    }

    fn add(&mut self, stack: &str, last: Value, sink: &mut Sink) -> Result<(), Fault> {
        let (stack, before) =
            split_value(stack).filter(|_| self.has_two_counts).map_or((stack, None), |it| (it.0, Some(it.1)));
        let frames: Vec<_> = stack.split(';').map(|name| sink.frame_of(name, symbol_of)).collect();
        let code = sink.path(frames)?;
        for (Value { whole, fraction }, (metric, carried)) in [last].into_iter().chain(before).zip(&mut self.metrics) {
            let rest = fraction * self.scale as f64 + *carried;
            let rounded = if fraction == 0.0 { 0.0 } else { rest.round() };
            *carried = rest - rounded;
            let value = whole.saturating_mul(self.scale).saturating_add(rounded as i64);
            let samples = if self.scale == 1 { value } else { 0 };
            sink.event(Event { track: self.track, metric: *metric, value, samples, code, ..Event::default() })?;
        }
        Ok(())
    }
}

fn symbol_of(name: &str) -> (Symbol, Mode) {
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, kind, mode)| Some((name.strip_suffix(suffix)?, kind, mode)));
    let (name, kind, mode) = suffixed.unwrap_or((name, SymbolKind::Other, Mode::Plain));
    (symbol_named(kind, name, "", ""), mode)
}
