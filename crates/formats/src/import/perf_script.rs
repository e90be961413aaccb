//! The text of `perf script`: a heading for each sample, then its frames from the leaf. Most columns are optional.

use std::collections::BTreeMap;

use ascribe_model::{Event, Id, Mode, Symbol, SymbolKind, Unit, marker, metric};
use ascribe_native::demangle;
use rustc_hash::FxHashMap;

use super::binaries::file_name;
use super::perf_events::{EventMetrics, PREFERRED};
use super::sink::{Thread, symbol_named};
use super::{Fault, Format, Head, Input, Sink, limits};

/// `comm pid/tid [cpu] time: period event: rest`
#[derive(Debug, Default, PartialEq)]
struct Heading<'a> {
    comm: &'a str,
    pid: Option<i64>,
    tid: i64,
    time: i64,
    period: Option<i64>,
    event: Option<&'a str>,
    rest: &'a str,
}

fn seconds(word: &str) -> Option<i64> {
    let (whole, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let nanoseconds: u32 = format!("{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
    whole.parse::<i64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds.into())
}

fn ids(word: &str) -> Option<(Option<i64>, i64)> {
    match word.split_once('/') {
        Some((pid, tid)) => Some((Some(pid.parse().ok()?), tid.parse().ok()?)),
        None => Some((None, word.parse().ok()?)),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once([' ', '\t']).unwrap_or((text, ""))
}

fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.rsplit_once([' ', '\t']).unwrap_or(("", text))
}

impl<'a> Heading<'a> {
    /// A command's name may hold spaces and digits, so the columns are found from the time or else the event.
    fn parse(line: &'a str) -> Option<Self> {
        let colons = || line.match_indices(':').map(|(at, _)| line.split_at(at + 1));
        let mut ends = colons().filter(|(_, after)| after.is_empty() || after.starts_with([' ', '\t']));
        let timed =
            ends.clone().find_map(|(before, after)| Some((seconds(last_word(before).1)?, last_word(before).0, after)));
        let mut heading = Self::default();
        let (mut before, mut after) = match (timed, ends.next()) {
            (Some((time, before, after)), _) => {
                heading.time = time;
                (before, after)
            }
            (None, Some((before, _))) => {
                let mut start = last_word(before).0;
                let (earlier, last) = last_word(start);
                let previous = last_word(earlier).1;
                if last.parse::<i64>().is_ok() && (ids(previous).is_some() || previous.ends_with(']')) {
                    start = earlier;
                }
                line.split_at(start.len())
            }
            (None, None) => (line, ""),
        };
        if let (word, later) = first_word(after)
            && let Ok(period) = word.parse()
            && (later.trim().is_empty() || first_word(later).0.ends_with(':'))
        {
            (heading.period, after) = (Some(period), later);
        }
        if let (word, later) = first_word(after)
            && let Some(event) = word.strip_suffix(':')
        {
            (heading.event, after) = (Some(event), later);
        }
        if let (earlier, cpu) = last_word(before)
            && cpu.starts_with('[')
            && cpu.ends_with(']')
        {
            before = earlier;
        }
        match ids(last_word(before).1) {
            Some(found) => ((heading.pid, heading.tid), before) = (found, last_word(before).0),
            None if heading.time == 0 => return None,
            None => {}
        }
        Some(Self { comm: before.trim(), rest: after.trim(), ..heading })
    }
}

/// What follows the address in `address symbol+0x1f (module)`.
fn frame_text(line: &str) -> Option<&str> {
    let (address, rest) = first_word(line);
    (!address.is_empty() && address.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| rest.trim())
}

fn symbol_of(text: &str) -> (Symbol, Mode) {
    let text = text.strip_suffix(" (deleted))").map_or(text.into(), |text| format!("{text})"));
    let place =
        text.strip_suffix(')').and_then(|text| text.rsplit_once(" (").or(text.strip_prefix('(').map(|it| ("", it))));
    let (name, path) = place.unwrap_or((&text, ""));
    let (name, module) = (name.rsplit_once("+0x").map_or(name, |(name, _)| name), file_name(path));
    let symbol = match path {
        "inlined" => return (symbol_named(SymbolKind::Native, &demangle(name), "", ""), Mode::Inlined),
        "[kernel.kallsyms]" if name == marker::UNKNOWN => {
            Symbol::new(SymbolKind::Kernel, marker::UNNAMED_KERNEL, "kernel", "")
        }
        _ if matches!(name, "" | marker::UNKNOWN) && !module.is_empty() => {
            Symbol::marker(format!("[{}]", module.trim_matches(['[', ']'])))
        }
        _ if module.starts_with("[kernel") || module.starts_with("vmlinux") || module.contains(".ko") => {
            Symbol::new(SymbolKind::Kernel, name.split('.').next().unwrap_or(name), "kernel", "")
        }
        _ if module.starts_with("perf-") && module.ends_with(".map") => symbol_named(SymbolKind::Jit, name, "", ""),
        _ if name.ends_with("@plt") => symbol_named(SymbolKind::Native, name, module, ""),
        _ => symbol_named(SymbolKind::Native, &demangle(name), module, ""),
    };
    (symbol, Mode::Plain)
}

enum Line<'a> {
    Ignored,
    Heading(Heading<'a>),
    Frame(&'a str),
    Lost(i64),
    Invalid,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        let is_indented = line.starts_with([' ', '\t']);
        let frame = frame_text(line).filter(|_| is_indented);
        if let Some(frame) = frame.filter(|_| line.starts_with('\t')) {
            return Self::Frame(frame);
        }
        // Without call chains, perf aligns a heading to the right.
        match Heading::parse(line).filter(|heading| !is_indented || heading.time != 0 || heading.event.is_some()) {
            _ if line.is_empty() || line.starts_with('#') || line.starts_with("//") => Self::Ignored,
            Some(heading) if heading.rest.starts_with("PERF_RECORD_LOST") => {
                Self::Lost(last_word(heading.rest).1.parse().unwrap_or(1))
            }
            Some(_) if line.contains(" PERF_RECORD_") => Self::Ignored,
            Some(heading) => Self::Heading(heading),
            // Source lines and registers are indented too.
            None if is_indented => frame.map_or(Self::Ignored, Self::Frame),
            None => Self::Invalid,
        }
    }
}

pub(super) struct PerfScript;

impl Format for PerfScript {
    fn name(&self) -> &'static str {
        "perf script"
    }

    fn recognises(&self, head: &Head) -> bool {
        let mut lines =
            head.text().lines().map(str::trim_end).map(Line::parse).filter(|line| !matches!(line, Line::Ignored));
        // perf's warnings may come first.
        let heading =
            lines.by_ref().take(20).find_map(|line| if let Line::Heading(it) = line { Some(it) } else { None });
        heading.is_some_and(|heading| heading.time != 0 || matches!(lines.next(), Some(Line::Frame(_))))
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let mut reader = Reader::default();
        sink.info.sources = PREFERRED.map(String::from).into();
        input.lines(|line| reader.line(line, sink))?;
        if reader.is_cut {
            return Err(Fault::Cut);
        }
        reader.flush(sink)?;
        for waiting in std::mem::take(&mut reader.waiting).into_values().flatten() {
            let unknown = sink.named(marker::TRUNCATED);
            waiting.finish(&[unknown], sink)?;
        }
        Ok(())
    }
}

/// A sample in the kernel, whose user frames come later: when its thread has left the kernel.
struct Deferred {
    event: Event,
    kernel_frames: Vec<Id>,
}

impl Deferred {
    fn finish(self, user_frames: &[Id], sink: &mut Sink) -> Result<(), Fault> {
        let code = sink.path(self.kernel_frames.iter().chain(user_frames).rev().copied())?;
        sink.event(Event { code, ..self.event })
    }
}

#[derive(Default)]
struct Reader {
    /// By their cookie.
    waiting: BTreeMap<String, Vec<Deferred>>,
    /// That which the frames that are being read end in, or answer.
    cookie: Option<String>,
    metrics: EventMetrics,
    /// The command of each process's first thread.
    processes: FxHashMap<i64, String>,
    /// With the frame on its heading's line, if any.
    sample: Option<(Event, Option<Id>)>,
    frames: Vec<Id>,
    has_modules: bool,
    /// Whether the last line lacks an end that the others have.
    is_cut: bool,
}

impl Reader {
    fn line(&mut self, line: &str, sink: &mut Sink) -> Result<(), Fault> {
        match Line::parse(line) {
            Line::Ignored => {}
            Line::Frame(text) if text.starts_with("(cookie)") => self.cookie = Some(first_word(line).0.into()),
            Line::Heading(heading) if heading.rest.starts_with("DEFERRED CALLCHAIN") => {
                self.flush(sink)?;
                self.cookie = Some(last_word(heading.rest).1.trim_end_matches(']').into());
            }
            Line::Frame(text) => {
                self.is_cut = self.has_modules && !text.ends_with(')');
                self.has_modules |= text.ends_with(')');
                self.frames.push(sink.frame_of(text, symbol_of));
                limits::check_depth(self.frames.len())?;
            }
            Line::Heading(heading) => {
                let had_frames = !self.frames.is_empty();
                self.flush(sink)?;
                self.is_cut = had_frames && heading.event.is_none() && heading.period.is_none();
                self.begin(&heading, sink);
            }
            Line::Lost(count) => sink.warn("lost", "perf lost records, which the totals lack.", count),
            Line::Invalid => sink.warn("skipped-line", "A line that is no sample and no frame was skipped.", 1),
        }
        Ok(())
    }

    fn begin(&mut self, &Heading { comm, pid, tid, time, period, event, rest }: &Heading, sink: &mut Sink) {
        let pid = pid.unwrap_or(tid);
        let process = self.processes.entry(pid).or_default();
        if (pid == tid || process.is_empty()) && process != comm {
            *process = comm.into();
        }
        let track = sink.track(Thread { pid, tid, process, name: comm, ..Thread::default() });
        let metric = match (event, period) {
            (None, None) => sink.metric(metric::SAMPLES, Unit::Count),
            (event, period) => self.metrics.of(event.unwrap_or("period"), period.is_some(), sink),
        };
        let own_frame = frame_text(rest).filter(|text| !text.is_empty()).map(|text| sink.frame_of(text, symbol_of));
        let event = Event { time, track, metric, value: period.unwrap_or(1), samples: 1, ..Event::default() };
        self.sample = Some((event, own_frame));
    }

    fn flush(&mut self, sink: &mut Sink) -> Result<(), Fault> {
        let frames = std::mem::take(&mut self.frames);
        let (event, own_frame) = match (self.sample.take(), self.cookie.take()) {
            (None, None) => return Ok(()),
            (Some(sample), None) => sample,
            (Some((event, _)), Some(cookie)) => {
                self.waiting.entry(cookie).or_default().push(Deferred { event, kernel_frames: frames });
                return Ok(());
            }
            (None, Some(cookie)) => {
                let waiting = self.waiting.remove(&cookie).unwrap_or_default();
                return waiting.into_iter().try_for_each(|sample| sample.finish(&frames, sink));
            }
        };
        let own_frame = own_frame.filter(|_| frames.is_empty());
        let code = sink.path(frames.into_iter().rev().chain(own_frame))?;
        sink.event(Event { code, ..event })
    }
}
