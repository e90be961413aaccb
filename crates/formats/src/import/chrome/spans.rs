//! Nests each thread's spans into call paths. A span's own time is `wall`, and its whole time is a `span`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ascribe_model::{Attributes, Event, Id, Role, Unit, metric};
use rustc_hash::FxHashMap;

use super::schema::{Time, Trace, TraceEvent};
use super::{Fault, Sink, Tracks, gpu, limits};
use crate::import::sink::DOTNET_PSEUDO_FRAMES;

/// PyTorch's span around the whole recording, on a track that is no thread.
const RECORDING: &str = "Trace";

/// The call that put a command on a GPU.
#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub time: i64,
    pub track: Id,
    pub code: Id,
}

struct Span<'a> {
    start: i64,
    end: i64,
    event: &'a TraceEvent,
}

/// Outer spans come before those inside them.
fn pair<'a>(mut events: Vec<&'a TraceEvent>, sink: &mut Sink) -> Vec<Span<'a>> {
    events.sort_by_key(|event| event.ts.0);
    let (mut spans, mut open) = (Vec::<Span>::new(), Vec::<usize>::new());
    for &event in &events {
        let start = event.ts.0;
        match event.ph.as_str() {
            "E" => match open.pop() {
                Some(index) => spans[index].end = start,
                None => sink.warn("unmatched-span", "A span's end has no beginning, and was skipped.", 1),
            },
            phase => {
                if phase == "B" {
                    open.push(spans.len());
                }
                let duration = event.dur.or(event.tdur).unwrap_or_default().0.max(0);
                spans.push(Span { start, end: start.saturating_add(duration), event });
            }
        }
    }
    let last = spans.iter().map(|span| span.end).chain(events.last().map(|event| event.ts.0)).max().unwrap_or(0);
    for index in open {
        spans[index].end = last;
        sink.warn("unmatched-span", "A span has no end, and was given that of its thread.", 1);
    }
    spans.sort_by_key(|span| (span.start, Reverse(span.end)));
    spans
}

/// Returns the launches by their correlation ids.
pub(super) fn read<'a>(
    trace: &'a Trace,
    tracks: &mut Tracks<'a>,
    sink: &mut Sink,
) -> Result<FxHashMap<i64, Launch>, Fault> {
    let (mut by_thread, mut launches) = (BTreeMap::<_, Vec<_>>::new(), FxHashMap::default());
    for event in trace.trace_events.iter().filter(|event| matches!(event.ph.as_str(), "B" | "E" | "X")) {
        if event.args.is_summary || DOTNET_PSEUDO_FRAMES.contains(&event.name.as_str()) {
            continue;
        }
        by_thread.entry((&event.pid, &event.tid)).or_default().push(event);
    }
    for ((pid, tid), events) in by_thread {
        let is_device = events.iter().any(|event| gpu::is_on_device(event));
        let is_thread = !is_device && events.iter().any(|event| event.cat != RECORDING);
        let track = tracks.id(pid, tid, if is_device { Role::Device } else { Role::Application }, sink);
        let event = |metric, from: i64, to: i64, code| {
            let (time, value) = (trace.time(Time(from)), to.saturating_sub(from));
            Event { time, duration: Some(value), track, metric, value, code: Some(code), ..Event::default() }
        };
        // The ends and the nodes of the spans around `position`.
        let (mut open, mut position) = (Vec::<(i64, Id)>::new(), i64::MIN);
        for span in pair(events, sink).into_iter().map(Some).chain([None]) {
            let until = span.as_ref().map_or(i64::MAX, |span| span.start);
            while let Some(&(end, code)) = open.last() {
                if is_thread && end.min(until) > position {
                    let wall = sink.metric(metric::WALL, Unit::Nanoseconds);
                    sink.event(event(wall, position, end.min(until), code))?;
                }
                position = position.max(end.min(until));
                if open.pop_if(|_| end <= until).is_none() {
                    break;
                }
            }
            let Some(Span { start, end, event: source }) = span else { break };
            let frame = sink.named(&source.name);
            let code = sink.node(open.last().map(|outer| outer.1), frame);
            let (metric, attributes) =
                (sink.metric(metric::SPAN, Unit::Nanoseconds), sink.attributes([(Attributes::SPAN, &*source.name)]));
            sink.event(Event { attributes, ..event(metric, start, end, code) })?;
            if let Some(correlation) = source.args.correlation.filter(|_| is_thread) {
                launches.entry(correlation).or_insert(Launch { time: trace.time(source.ts), track, code });
            }
            open.push((end, code));
            position = start;
            limits::check_depth(open.len())?;
        }
    }
    Ok(launches)
}
