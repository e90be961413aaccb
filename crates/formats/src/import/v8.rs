//! V8's CPU profiles: the `.cpuprofile` of Node and DevTools, and the same in pieces inside a trace.

use ascribe_model::{Attributes, Event, Id, Mode, SymbolKind, Unit, metric, state};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::json::{self, Ending, Number};
use super::sink::{Thread, symbol_named};
use super::{Fault, Format, Head, Input, Sink, limits};

/// Times are in microseconds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Profile {
    nodes: Vec<Node>,
    start_time: Number,
    end_time: Number,
    samples: Vec<Number>,
    /// From each sample's predecessor. Some are negative.
    time_deltas: Vec<Number>,
    /// A trace's piece has its nodes and samples in here.
    cpu_profile: Option<Box<Profile>>,
}

/// A file names each node's children, and a trace its parent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    id: Number,
    call_frame: CallFrame,
    parent: Option<Number>,
    children: Vec<Number>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    /// Where the function starts, counted from zero.
    line_number: Option<Number>,
}

pub(super) struct CpuProfile;

impl Format for CpuProfile {
    fn name(&self) -> &'static str {
        "V8 .cpuprofile"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.json().is_some_and(|json| json.contains("\"nodes\"") && json.contains("\"callFrame\""))
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let (profile, ending) = json::parse::<Profile>(json::text(input)?, 2)?;
        if ending == Ending::Whole && profile.samples.len() != profile.time_deltas.len() {
            return Err(Fault::damaged("it has not one time for each sample"));
        }
        let track = sink.track(Thread { name: "main", ..Thread::default() });
        read_pieces(&[&profile], track, sink)?;
        if ending == Ending::Whole { Ok(()) } else { Err(Fault::Cut) }
    }
}

impl CallFrame {
    fn frame(&self, sink: &mut Sink) -> Id {
        let line = self.line_number.map_or(0, |line| (line.0 + 1.0) as u32);
        let name = match self.function_name.as_str() {
            "" if line > 0 => &format!("(anonymous in line {line})"),
            "" => "(anonymous)",
            name => name,
        };
        let file = self.url.strip_prefix("file://").unwrap_or(&self.url);
        sink.frame(symbol_named(SymbolKind::Other, name, "", file), line, Mode::Plain)
    }
}

#[derive(Default)]
struct CallTree<'a> {
    frames: FxHashMap<usize, &'a CallFrame>,
    parents: FxHashMap<usize, usize>,
    paths: FxHashMap<usize, Option<Id>>,
}

impl<'a> CallTree<'a> {
    fn add(&mut self, node: &'a Node) {
        self.frames.insert(node.id.index(), &node.call_frame);
        self.parents.extend(node.parent.map(|parent| (node.id.index(), parent.index())));
        self.parents.extend(node.children.iter().map(|child| (child.index(), node.id.index())));
    }

    fn path(&mut self, end: usize, sink: &mut Sink) -> Result<Option<Id>, Fault> {
        if let Some(&path) = self.paths.get(&end) {
            return Ok(path);
        }
        let mut frames = Vec::new();
        for (depth, id) in std::iter::successors(Some(end), |id| self.parents.get(id).copied()).enumerate() {
            // A cycle ends here too.
            limits::check_depth(depth)?;
            match self.frames.get(&id) {
                Some(call) if call.function_name == "(root)" => {}
                Some(call) => frames.push(call.frame(sink)),
                None => frames.push(sink.named("")),
            }
        }
        let path = sink.path(frames.into_iter().rev())?;
        self.paths.insert(end, path);
        Ok(path)
    }
}

/// A sample lasts until the next one, as DevTools has it.
pub(super) fn read_pieces(pieces: &[&Profile], track: Id, sink: &mut Sink) -> Result<(), Fault> {
    let (mut tree, mut samples, mut time, mut end) = (CallTree::default(), Vec::new(), 0.0, 0.0_f64);
    let parts = |piece| std::iter::successors(Some(piece), |piece: &&Profile| piece.cpu_profile.as_deref());
    for &piece in pieces {
        for part in parts(piece) {
            part.nodes.iter().for_each(|node| tree.add(node));
            end = end.max(part.end_time.0);
            if part.start_time.0 > 0.0 {
                time = part.start_time.0;
            }
        }
        let deltas = parts(piece).flat_map(|part| &part.time_deltas);
        for (node, delta) in parts(piece).flat_map(|part| &part.samples).zip(deltas) {
            time += delta.0;
            samples.push(((time * 1e3) as i64, node.index()));
        }
    }
    samples.sort_by_key(|sample| sample.0);
    let (Some(&(first, _)), Some(&(last, _))) = (samples.first(), samples.last()) else { return Ok(()) };
    let interval = last.saturating_sub(first) / (samples.len() as i64 - 1).max(1);
    let end = Some((end * 1e3) as i64).filter(|&end| end >= last).unwrap_or(last.saturating_add(interval));
    sink.info.interval = interval;
    let metric = sink.metric(metric::CPU, Unit::Nanoseconds);
    for (index, &(time, node)) in samples.iter().enumerate() {
        let value = samples.get(index + 1).map_or(end, |next| next.0).saturating_sub(time);
        let is_idle = tree.frames.get(&node).is_some_and(|call| call.function_name == "(idle)");
        let attributes = if is_idle { sink.attributes([(Attributes::STATE, state::IDLE)]) } else { None };
        let (time, duration, code) = (time.max(1), Some(value), tree.path(node, sink)?);
        sink.event(Event { time, duration, track, metric, value, samples: 1, code, attributes, ..Event::default() })?;
    }
    Ok(())
}
