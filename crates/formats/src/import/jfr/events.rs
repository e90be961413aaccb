//! The metric of each kind of event. Where two kinds measure the same thing, one gets the usual name, and they are
//! never added up.

use ascribe_model::{Attributes, Diagnostic, Event, Id, Total, Unit, marker, metric, state};
use ascribe_query::amount::human;
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{Chunk, Record};
use super::names::{Names, class_of};
use super::settings::{Sampling, Settings, short_name};
use super::stacks::Stacks;
use super::{Fault, Sink};

/// Parking on one of these waits for a lock. Parking on anything else waits for work or for a signal.
const LOCKS: [&str; 4] = ["ReentrantLock", "ReentrantReadWriteLock", "StampedLock", "Semaphore"];
const EVENT_LABEL: &str = "label:event";
/// A thread's first allocation sample is suspect from this many times the largest of the later ones.
const DWARFS: i64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Execution,
    Wall,
    CpuTime,
    CpuTimeLost,
    /// Its metric. Each event counts one.
    Counted(&'static str),
    /// Its metric, and the field that weighs it.
    Bytes(&'static str, &'static str),
    /// Its metric, and the field that names its class.
    Wait(&'static str, &'static str),
    Park,
}

pub(super) fn kinds(chunk: &Chunk) -> Vec<Option<Kind>> {
    let names = || chunk.types.classes.iter().map(|class| short_name(&class.name));
    let has = |wanted: &str| names().zip(&chunk.counts).any(|(name, &count)| name == wanted && count > 0);
    let kind = |name| {
        Some(match name {
            "ExecutionSample" if has("CPUTimeSample") => Kind::Counted("execution-samples"),
            "ExecutionSample" => Kind::Execution,
            "WallClockSample" => Kind::Wall,
            "CPUTimeSample" => Kind::CpuTime,
            "CPUTimeSamplesLost" => Kind::CpuTimeLost,
            // The thread may have been running or blocked.
            "NativeMethodSample" => Kind::Counted("native-samples"),
            "ObjectAllocationInNewTLAB" => Kind::Bytes(metric::ALLOC, "tlabSize"),
            "ObjectAllocationOutsideTLAB" => Kind::Bytes(metric::ALLOC, "allocationSize"),
            "ObjectAllocationSample" if has("ObjectAllocationInNewTLAB") => Kind::Bytes("alloc-sampled", "weight"),
            "ObjectAllocationSample" if has("ObjectAllocationOutsideTLAB") => Kind::Bytes("alloc-sampled", "weight"),
            "ObjectAllocationSample" => Kind::Bytes(metric::ALLOC, "weight"),
            "LiveObject" => Kind::Bytes(metric::LIVE, "allocationSize"),
            "Malloc" => Kind::Bytes("malloc", "size"),
            "JavaMonitorEnter" => Kind::Wait(metric::LOCK, "monitorClass"),
            "NativeLock" => Kind::Wait("native-lock", ""),
            "ThreadPark" => Kind::Park,
            _ => return None,
        })
    };
    names().zip(&chunk.counts).map(|(name, &count)| if count > 0 { kind(name) } else { None }).collect()
}

/// What follows from an event's kind, and its class or its thread's state.
#[derive(Clone, Copy)]
struct Meaning {
    metric: Id,
    attributes: Option<Id>,
    /// The value of one sample, for the kinds that have no weight of their own.
    weight: i64,
}

#[derive(Default)]
pub(super) struct Recording {
    settings: Settings,
    names: Names,
    has_samples: bool,
    /// The tracks that have had an allocation sample.
    allocators: FxHashSet<Id>,
    largest_first_allocation: i64,
    largest_later_allocation: i64,
    last_cpu_period: i64,
}

impl Recording {
    pub fn read(&mut self, chunk: &Chunk, stacks: Stacks, sink: &mut Sink) -> Result<(), Fault> {
        self.settings.update(chunk, sink)?;
        self.names.next_chunk(stacks, sink);
        if sink.info.started == 0 || chunk.header.started < sink.info.started {
            sink.info.started = chunk.header.started.max(0);
        }
        let (kinds, mut meanings) = (kinds(chunk), FxHashMap::default());
        sink.batch.totals.push(Total::new("jfr:events", chunk.counts.iter().sum()));
        for ((class, &count), _) in
            chunk.types.classes.iter().zip(&chunk.counts).zip(&kinds).filter(|it| it.1.is_some())
        {
            sink.batch.totals.push(Total::new(&format!("jfr:{}", class.name), count));
        }
        let wanted: Vec<_> = kinds.iter().enumerate().map(|(class, kind)| kind.map(|kind| (class, kind))).collect();
        chunk.events(&wanted, |(class, kind), event| {
            let detail = event.number(detail_field(kind));
            let meaning = *meanings.entry((class, detail)).or_insert_with(|| self.meaning(kind, event, sink));
            self.add(kind, meaning, event, chunk, sink)
        })
    }

    fn meaning(&mut self, kind: Kind, event: &Record, sink: &mut Sink) -> Meaning {
        let (class, mut pairs) = (class_of(event, detail_field(kind)), Vec::new());
        let is_lock = || class.starts_with("java.util.concurrent.") && LOCKS.iter().any(|lock| class.contains(lock));
        let thread_state = event.text("state");
        let (name, unit, weight) = match (kind, self.settings.sampling()) {
            (Kind::Execution | Kind::Wall, _) if kind == Kind::Wall || self.settings.is_wall(&thread_state) => {
                pairs.push((
                    Attributes::STATE,
                    if thread_state == "STATE_SLEEPING" { state::WAITING } else { state::RUNNING },
                ));
                (metric::WALL, Unit::Nanoseconds, self.settings.wall_interval())
            }
            (Kind::Execution | Kind::Wall, Sampling::Cpu(interval)) => (metric::CPU, Unit::Nanoseconds, interval),
            (Kind::Execution | Kind::Wall, Sampling::Event(name, interval)) => (name, Unit::Count, interval),
            (Kind::Execution | Kind::Wall, Sampling::Unknown) => (metric::SAMPLES, Unit::Count, 1),
            (Kind::CpuTime | Kind::CpuTimeLost, _) => (metric::CPU, Unit::Nanoseconds, 0),
            (Kind::Counted(name), _) => (name, Unit::Count, 1),
            (Kind::Bytes(name, _), _) => (name, Unit::Bytes, 0),
            (Kind::Wait(name, _), _) => (name, Unit::Nanoseconds, 0),
            (Kind::Park, _) => (if is_lock() { metric::LOCK } else { "park" }, Unit::Nanoseconds, 0),
        };
        if matches!(kind, Kind::Bytes(..) | Kind::Wait(..) | Kind::Park) {
            pairs.push((EVENT_LABEL, &event.class.name));
            if !class.is_empty() {
                pairs.push((Attributes::CLASS, &*class));
            }
        }
        if matches!(kind, Kind::Execution | Kind::Wall | Kind::CpuTime) {
            self.has_samples = true;
            sink.info.sources.insert(if name == metric::WALL { sink.info.sources.len() } else { 0 }, name.into());
            sink.info.interval = sink.info.interval.max(if unit == Unit::Nanoseconds { weight } else { 0 });
        }
        Meaning { metric: sink.metric(name, unit), attributes: sink.attributes(pairs), weight }
    }

    fn add(
        &mut self,
        kind: Kind,
        meaning: Meaning,
        source: &Record,
        chunk: &Chunk,
        sink: &mut Sink,
    ) -> Result<(), Fault> {
        let Meaning { metric, attributes, weight } = meaning;
        let (time, track) =
            (chunk.header.time(source.number("startTime")), self.names.track(source, self.settings.pid, sink));
        let mut event = Event { time, track, metric, value: weight, samples: 1, attributes, ..Event::default() };
        let span = |field| chunk.header.duration(source.number(field));
        match kind {
            Kind::Execution | Kind::Counted(_) => {}
            Kind::Wall => {
                event.samples = source.number("samples") as i64;
                event.value = weight.saturating_mul(event.samples);
                event.duration = Some(span("timeSpan")).filter(|&duration| duration > 0);
            }
            Kind::CpuTime => (event.value, self.last_cpu_period) = (span("samplingPeriod"), span("samplingPeriod")),
            Kind::CpuTimeLost => {
                let (samples, lost) = (source.number("lostSamples") as i64, sink.named(marker::LOST));
                let (value, code) = (self.last_cpu_period.saturating_mul(samples), sink.path([lost])?);
                return sink.event(Event { value, samples, code, ..event });
            }
            Kind::Bytes(_, field) => {
                // async-profiler leaves a TLAB's size at zero where it does not know it.
                event.value =
                    Some(source.number(field)).filter(|&it| it != 0).unwrap_or(source.number("allocationSize")) as i64;
                if field == "weight" {
                    let is_first = self.allocators.insert(track);
                    let largest =
                        if is_first { &mut self.largest_first_allocation } else { &mut self.largest_later_allocation };
                    *largest = event.value.max(*largest);
                }
            }
            Kind::Wait(..) | Kind::Park => (event.value, event.duration) = (span("duration"), Some(span("duration"))),
        }
        event.code = self.names.stack(source, sink)?;
        sink.event(event)
    }

    pub fn finish(self, sink: &mut Sink) {
        sink.info.sources.extend([metric::ALLOC, metric::LOCK].map(String::from));
        if !self.has_samples {
            sink.metric(metric::CPU, Unit::Nanoseconds);
        } else if let Some(interval) = self.settings.period.filter(|_| self.last_cpu_period == 0) {
            let note = format!(
                "CPU time is {} for each sample. The JDK samples only Java code, and few threads at a time.",
                human(interval, Unit::Nanoseconds)
            );
            sink.batch.diagnostics.push(Diagnostic::info("estimated-cpu", note));
        }
        let (first, later) = (self.largest_first_allocation, self.largest_later_allocation);
        if later > 0 && first / DWARFS > later {
            let size = human(first, Unit::Bytes);
            let message = format!(
                "A thread's first jdk.ObjectAllocationSample weighs {size}, far more than any later one: it probably holds what was allocated before the recording."
            );
            sink.warn("first-allocation", message, 1);
        }
    }
}

fn detail_field(kind: Kind) -> &'static str {
    match kind {
        Kind::Bytes(..) => "objectClass",
        Kind::Wait(_, field) => field,
        Kind::Park => "parkedClass",
        _ => "state",
    }
}
