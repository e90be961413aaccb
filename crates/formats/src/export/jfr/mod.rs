//! A flight recording of one chunk, for IntelliJ, Mission Control and the JDK's `jfr`.

mod encoding;
mod metadata;
mod pools;

use std::io::{self, Write};

use ascribe_model::{metric, state};
use ascribe_query::{Amount, Axis, Key, Profile, Selection};
use rustc_hash::FxHashMap;

use super::{Export, refuse_negative};
use encoding::Encoder;
use metadata::id_of;
use pools::Pools;

const HEADER_BYTES: usize = 68;
const TICKS_PER_SECOND: i64 = 1_000_000_000;
const HAS_COMPRESSED_NUMBERS: u32 = 1;
/// JFR's samples have no weight, so each is an event.
const MOST_SAMPLES: i64 = 100_000_000;
/// Wall time is cut into about this many samples at most.
const MOST_WALL_SAMPLES: i64 = 2_000_000;

/// The metrics that JFR's readers know, beside the samples.
pub const EVENT_METRICS: [&str; 2] = [metric::ALLOC, metric::LOCK];

/// The file has the export's metric and those of `others`.
pub fn write(export: &Export, others: &[Selection], out: &mut dyn Write) -> io::Result<()> {
    let profile = export.selection.profile;
    let range = profile.span.map(|span| span.intersect(export.selection.window));
    let start = range.map_or(0, |range| range.from);
    let mut chunk = Chunk { profile, start, pools: Pools::new(profile), events: Encoder::default() };
    for selection in [export.selection].into_iter().chain(others) {
        chunk.add(&Export { selection, ..*export })?;
    }
    let Chunk { pools, events: mut body, .. } = chunk;
    let pid = pools.tracks().first().map_or(0, |track| track.pid);
    let arguments = export.title.strip_prefix("java ").unwrap_or(export.title);
    body.record(id_of("jdk.JVMInformation"), |out| _ = out.number(0).text(arguments).number(pid));
    let pools_at = HEADER_BYTES + body.0.len();
    pools.write(&mut body);
    let metadata_at = HEADER_BYTES + body.0.len();
    metadata::write(&mut body);

    out.write_all(b"FLR\0\0\x02\0\0")?;
    let places = [HEADER_BYTES + body.0.len(), pools_at, metadata_at].map(|place| place as i64);
    let times = [start, range.map_or(1, |range| range.length().max(1)), 0, TICKS_PER_SECOND];
    for word in places.into_iter().chain(times) {
        out.write_all(&word.to_be_bytes())?;
    }
    out.write_all(&HAS_COMPRESSED_NUMBERS.to_be_bytes())?;
    out.write_all(&body.0)
}

struct Chunk<'p> {
    profile: &'p Profile,
    /// The time of tick zero.
    start: i64,
    pools: Pools<'p>,
    events: Encoder,
}

/// An amount's ticks, and its keys in the pools.
#[derive(Clone, Copy)]
struct Place {
    time: i64,
    duration: i64,
    thread: u32,
    stack: u32,
}

/// Such as `[[I` for `int[][]`.
fn internal_name(class: &str) -> String {
    let element = class.trim_end_matches("[]");
    let dimensions = "[".repeat((class.len() - element.len()) / 2);
    let primitives = ["boolean", "byte", "char", "short", "int", "long", "float", "double"].into_iter();
    match primitives.zip("ZBCSIJFD".chars()).find(|(name, _)| *name == element) {
        _ if dimensions.is_empty() => element.replace('.', "/"),
        Some((_, letter)) => format!("{dimensions}{letter}"),
        None => format!("{dimensions}L{};", element.replace('.', "/")),
    }
}

impl<'p> Chunk<'p> {
    fn names_on(&self, axis: &Axis) -> Vec<&'p str> {
        let name = |key| if let Key::Label(label) = key { self.profile.labels.get(label).name } else { "" };
        self.profile.context_keys(axis).map(name).collect()
    }

    fn add(&mut self, export: &Export) -> io::Result<()> {
        let (selection, mut paths) = (export.selection, export.paths_with_lines());
        refuse_negative(&paths)?;
        paths.amounts.sort_by_key(|amount| amount.time);
        let mut stacks = FxHashMap::default();
        let place = |amount: &Amount| {
            let frames = || paths.upwards(amount.node).map(|node| paths.nodes[node as usize].1).collect();
            let stack = *stacks.entry(amount.node).or_insert_with(|| self.pools.stacks.index(frames()));
            let time = amount.time.saturating_sub(self.start).max(0);
            (*amount, Place { time, duration: amount.duration, thread: self.pools.thread(amount.track), stack })
        };
        let amounts: Vec<_> = paths.amounts.iter().map(place).collect();
        if matches!(selection.metric, metric::CPU | metric::SAMPLES | metric::WALL) {
            return self.add_samples(selection.metric, &amounts);
        }
        let classes = self.names_on(&Axis::Class);
        for (Amount { value, context, .. }, Place { time, duration, thread, stack }) in amounts {
            let mut class = || self.pools.classes.index(internal_name(classes[context as usize]));
            match selection.metric {
                metric::ALLOC => self.events.record(id_of("jdk.ObjectAllocationSample"), |out| {
                    out.number(time).number(thread).number(stack).number(class()).number(value);
                }),
                metric::LOCK => self.events.record(id_of("jdk.JavaMonitorEnter"), |out| {
                    out.number(time).number(value).number(thread).number(stack).number(class()).number(0).number(0);
                }),
                name => self.events.record(id_of("ascribe.Amount"), |out| {
                    out.number(time).number(duration).number(thread).number(stack);
                    out.text(name).text(selection.unit.as_str()).number(value);
                }),
            }
        }
        Ok(())
    }

    fn setting(&mut self, name: &str, value: &str) {
        self.events.record(id_of("jdk.ActiveSetting"), |out| {
            out.number(0).number(0).number(0).number(0).number(id_of("jdk.ExecutionSample")).text(name).text(value);
        });
    }

    /// CPU time keeps its samples. Wall time is cut into equal ones, since one event may stand for a long wait.
    fn add_samples(&mut self, name: &str, amounts: &[(Amount, Place)]) -> io::Result<()> {
        let total: i64 = amounts.iter().map(|(amount, _)| amount.value).sum();
        let samples = if name == metric::SAMPLES { total } else { amounts.iter().map(|(it, _)| it.samples).sum() };
        let is_resampled = name == metric::WALL || amounts.iter().any(|(it, _)| name == metric::CPU && it.samples == 0);
        if !is_resampled && samples > MOST_SAMPLES {
            return Err(io::Error::other(format!(
                "JFR would need {samples} events for this, one for each sample: choose pprof"
            )));
        }
        let interval = self.profile.runs.first().map_or(0, |run| run.interval);
        let period = if is_resampled { interval.max(total / MOST_WALL_SAMPLES) } else { total / samples.max(1) }.max(1);
        if name == metric::WALL {
            // As async-profiler says it.
            self.setting("event", metric::WALL);
            self.setting("interval", &period.to_string());
        } else if name == metric::CPU {
            self.setting("period", &format!("{period} ns"));
        }
        let (states, mut carried) = (self.names_on(&Axis::State), period / 2);
        for &(amount, place) in amounts {
            let mut count = if name == metric::SAMPLES { amount.value } else { amount.samples };
            if is_resampled {
                (count, carried) = ((carried + amount.value) / period, (carried + amount.value) % period);
            }
            let is_working = matches!(states[amount.context as usize], state::RUNNING | state::RUNNABLE);
            let state = if name != metric::WALL || is_working { "STATE_RUNNABLE" } else { "STATE_SLEEPING" };
            let state = 1 + pools::STATES.iter().take_while(|&&known| known != state).count();
            for index in 0..count {
                self.events.record(id_of("jdk.ExecutionSample"), |out| {
                    let time = place.time + place.duration / count * index;
                    out.number(time).number(place.thread).number(place.stack).count(state);
                });
            }
        }
        Ok(())
    }
}
