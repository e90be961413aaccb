//! speedscope's own format: sampled or evented profiles, with shared frames.

use ascribe_model::{Event, Id, Mode, SymbolKind, Unit, metric};
use serde::Deserialize;

use super::json::{self, Ending, Number};
use super::sink::{DOTNET_PSEUDO_FRAMES, Thread, symbol_named, unit_named};
use super::{Fault, Format, Head, Input, Sink, limits};

/// The file, its profiles, a profile, and its samples or events.
const DEPTH: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    shared: Shared,
    profiles: Vec<Profile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<Number>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Profile {
    name: String,
    unit: String,
    start_value: Number,
    end_value: Number,
    samples: Vec<Vec<Number>>,
    weights: Vec<Number>,
    events: Vec<Step>,
    /// Only in ascribe's exports, since the format cannot say what it measures.
    metric: Option<Measure>,
}

#[derive(Deserialize)]
struct Measure {
    name: String,
    unit: Unit,
    samples: Vec<i64>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(rename = "type")]
    kind: char,
    at: Number,
    frame: Number,
}

pub(super) struct Speedscope;

impl Format for Speedscope {
    fn name(&self) -> &'static str {
        "speedscope"
    }

    fn recognises(&self, head: &Head) -> bool {
        let marks = ["speedscope.app/file-format-schema", "\"startValue\""];
        let has_frames = |json: &str| json.contains("\"shared\"") && json.contains("\"frames\"");
        head.json().is_some_and(|json| {
            !json.contains("\"traceEvents\"")
                && json.starts_with('{')
                && (marks.iter().any(|mark| json.contains(mark)) || has_frames(json) && !json.contains("\"meta\""))
        })
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let (file, ending) = json::parse::<File>(json::text(input)?, DEPTH)?;
        let frames = file.shared.frames.iter().map(|Frame { name, file, line }| {
            let symbol = symbol_named(SymbolKind::Other, name, "", file.as_deref().unwrap_or(""));
            let is_function = !DOTNET_PSEUDO_FRAMES.contains(&name.as_str());
            is_function.then(|| sink.frame(symbol, line.unwrap_or_default().0 as u32, Mode::Plain))
        });
        let (frames, unknown) = (frames.collect::<Vec<_>>(), sink.named(""));
        let frame = |index: Number| match frames.get(index.index()) {
            None if ending == Ending::Whole => Err(Fault::damaged(format!("frame {} is not defined", index.0))),
            frame => Ok(frame.copied().unwrap_or(Some(unknown))),
        };
        sink.batch.totals.push(ascribe_model::Total::new("speedscope:profiles", file.profiles.len() as i64));
        for profile in &file.profiles {
            if ending == Ending::Whole && profile.samples.len() != profile.weights.len() {
                return Err(Fault::damaged("a profile has not one weight for each sample"));
            }
            profile.read(&frame, ending, sink)?;
        }
        if ending == Ending::Whole { Ok(()) } else { Err(Fault::Cut) }
    }
}

impl Profile {
    fn read(
        &self,
        frame: &dyn Fn(Number) -> Result<Option<Id>, Fault>,
        ending: Ending,
        sink: &mut Sink,
    ) -> Result<(), Fault> {
        if self.unit.is_empty() && ending != Ending::Whole {
            return Ok(());
        }
        let (unit, scale) = unit_named(&self.unit).unwrap_or((Unit::Count, 1));
        let (name, unit) = match (&self.metric, unit) {
            (Some(Measure { name, unit, .. }), _) => (name.as_str(), *unit),
            (None, Unit::Nanoseconds) => (metric::WALL, unit),
            (None, Unit::Bytes) => ("bytes", unit),
            (None, _) => (metric::SAMPLES, unit),
        };
        let (metric, track) = (sink.metric(name, unit), sink.track(Thread { name: &self.name, ..Thread::default() }));
        let is_timed = unit == Unit::Nanoseconds && self.metric.is_none();
        let whole = |position: f64| (position * scale as f64).round() as i64;
        let event = |from: i64, value: i64, samples, code| {
            let (time, duration) = if is_timed { (from.max(1), Some(value)) } else { (0, None) };
            let samples = if name == metric::SAMPLES { value } else { samples };
            Event { time, duration, track, metric, value, samples, code, ..Event::default() }
        };
        // Fractions are carried over, so that the total is that of the weights.
        let (mut position, mut carried) = (whole(self.start_value.0), 0.0);
        for (index, (stack, weight)) in self.samples.iter().zip(&self.weights).enumerate() {
            let exact = weight.0 * scale as f64 + carried;
            let samples = self.metric.as_ref().and_then(|metric| metric.samples.get(index).copied()).unwrap_or(1);
            let code = sink
                .path(stack.iter().map(|&index| frame(index)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten())?;
            sink.event(event(position, exact.round() as i64, samples, code))?;
            (position, carried) = (position.saturating_add(exact.round() as i64), exact - exact.round());
        }
        let mut open: Vec<Option<Id>> = Vec::new();
        let end = (ending == Ending::Whole).then_some((self.end_value.0, None));
        for (at, step) in self.events.iter().map(|step| (step.at.0, Some(step))).chain(end) {
            let elapsed = whole(at).saturating_sub(position);
            if elapsed > 0 && !open.is_empty() {
                sink.event(event(position, elapsed, 0, open.last().copied().flatten()))?;
            }
            position = if open.is_empty() { whole(at) } else { position.max(whole(at)) };
            match step {
                Some(&Step { kind: 'O', frame: index, .. }) => {
                    let outer = open.last().copied().flatten();
                    open.push(frame(index)?.map(|frame| sink.node(outer, frame)).or(outer));
                }
                Some(_) if open.pop().is_none() => return Err(Fault::damaged("a frame is closed that is not open")),
                _ => {}
            }
            limits::check_depth(open.len())?;
        }
        Ok(())
    }
}
