//! Chrome's trace events, which PyTorch, clang, Bazel and many others write.

mod gpu;
mod schema;
mod spans;

use std::collections::BTreeMap;

use ascribe_model::{Event, Id, Role, Total, Unit, metric};
use rustc_hash::FxHashMap;

use super::json::{self, Ending};
use super::sink::Thread;
use super::{Fault, Format, Head, Input, Sink, limits, v8};
use schema::{Key, Trace, TraceEvent};

pub(super) struct Chrome;

impl Format for Chrome {
    fn name(&self) -> &'static str {
        "Chrome trace"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.json().is_some_and(|json| match json.starts_with('[') {
            true => json.contains("\"ph\""),
            false => json.contains("\"traceEvents\"") || json.contains("\"stackFrames\""),
        })
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let mut text = json::text(input)?;
        // Simple writers put a comma after every event.
        if let Some(events) = text.trim_end().strip_suffix(']').filter(|events| events.trim_end().ends_with(',')) {
            text.truncate(events.len());
        }
        let (trace, ending) = match text.trim_start().starts_with('[') {
            true => json::parse(text, 1)
                .map(|(trace_events, ending)| (Trace { trace_events, ..Trace::default() }, ending))?,
            false => json::parse::<Trace>(text, 2)?,
        };
        sink.batch.totals.push(Total::new("chrome:events", trace.trace_events.len() as i64));
        sink.info.sources = [metric::CPU, metric::WALL, metric::SAMPLES].map(String::from).into();
        let mut tracks = Tracks::new(&trace.trace_events);
        let launches = spans::read(&trace, &mut tracks, sink)?;
        gpu::read(&trace, &launches, &mut tracks, sink)?;
        read_samples(&trace, &mut tracks, sink)?;
        read_javascript(&trace, &mut tracks, sink)?;
        if ending == Ending::Cut { Err(Fault::Cut) } else { Ok(()) }
    }
}

/// Names may come after the events that they name.
struct Tracks<'a> {
    processes: FxHashMap<&'a Key, &'a str>,
    threads: FxHashMap<(&'a Key, &'a Key), &'a str>,
    /// The process that uses a GPU. A device's events have its number for their pid.
    launcher: Option<&'a Key>,
    ids: FxHashMap<(&'a Key, &'a Key), Id>,
}

impl<'a> Tracks<'a> {
    fn new(events: &'a [TraceEvent]) -> Self {
        let (mut processes, mut threads) = (FxHashMap::default(), FxHashMap::default());
        for event in events.iter().filter(|event| event.ph == "M") {
            match (event.name.as_str(), event.args.name.as_deref()) {
                ("process_name", Some(name)) => processes.insert(&event.pid, name.trim()),
                ("thread_name", Some(name)) => threads.insert((&event.pid, &event.tid), name.trim()),
                _ => None,
            };
        }
        let launch = events.iter().find(|event| event.args.correlation.is_some() && !gpu::is_on_device(event));
        Self { processes, threads, launcher: launch.map(|event| &event.pid), ids: FxHashMap::default() }
    }

    fn id(&mut self, pid: &'a Key, tid: &'a Key, role: Role, sink: &mut Sink) -> Id {
        *self.ids.entry((pid, tid)).or_insert_with(|| {
            let owner = self.launcher.filter(|_| role == Role::Device).unwrap_or(pid);
            let process = self.processes.get(owner).map_or_else(|| owner.to_string(), |&name| name.into());
            let name = self.threads.get(&(pid, tid)).map_or_else(|| tid.to_string(), |&name| name.into());
            let name = if role == Role::Device { format!("GPU {pid} {name}") } else { name };
            sink.track(Thread { pid: owner.number(), tid: tid.number(), process: &process, name: &name, role })
        })
    }
}

fn read_samples<'a>(trace: &'a Trace, tracks: &mut Tracks<'a>, sink: &mut Sink) -> Result<(), Fault> {
    let mut paths = FxHashMap::default();
    let inline = trace.trace_events.iter().filter(|event| event.ph == "P" && event.sf.is_some());
    for sample in trace.samples.iter().chain(inline) {
        let (mut unknown, mut next) = (Vec::new(), sample.sf.as_ref());
        while let Some(key) = next.filter(|key| !paths.contains_key(key)) {
            let frame = trace.stack_frames.get(&key.to_string());
            unknown.push((key, frame.map_or("", |frame| &frame.name)));
            // A cycle ends here too.
            limits::check_depth(unknown.len())?;
            next = frame.and_then(|frame| frame.parent.as_ref());
        }
        let mut code = next.map(|key| paths[key]);
        for (key, name) in unknown.into_iter().rev() {
            let frame = sink.named(name);
            code = Some(*paths.entry(key).or_insert(sink.node(code, frame)));
        }
        let (track, metric) =
            (tracks.id(&sample.pid, &sample.tid, Role::Application, sink), sink.metric(metric::SAMPLES, Unit::Count));
        let (time, value) = (trace.time(sample.ts), sample.weight.as_ref().map_or(1, Key::number));
        sink.event(Event { time, track, metric, value, samples: value, code, ..Event::default() })?;
    }
    Ok(())
}

/// A `Profile` event is on the thread that was sampled, and its chunks are on the sampler's.
fn read_javascript<'a>(trace: &'a Trace, tracks: &mut Tracks<'a>, sink: &mut Sink) -> Result<(), Fault> {
    let mut profiles = BTreeMap::<_, Vec<&TraceEvent>>::new();
    for event in &trace.trace_events {
        if matches!(event.name.as_str(), "Profile" | "ProfileChunk" | "CpuProfile") {
            profiles.entry((&event.pid, &event.id)).or_default().push(event);
        }
    }
    for mut events in profiles.into_values() {
        events.sort_by_key(|event| (event.name != "Profile", event.ts.0));
        let pieces: Vec<_> = events.iter().filter_map(|event| event.args.v8.as_deref()).collect();
        let track = tracks.id(&events[0].pid, &events[0].tid, Role::Application, sink);
        v8::read_pieces(&pieces, track, sink)?;
    }
    Ok(())
}
