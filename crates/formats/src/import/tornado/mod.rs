//! TornadoVM's profiler log, from a file or a console. It has durations, but no times, threads or stacks: a task's
//! call path is its graph and its method.

mod objects;

use ascribe_model::{Event, Id, Role, Unit, device, marker, metric};
use rustc_hash::FxHashMap;

use super::sink::Thread;
use super::{Fault, Format, Head, Input, Sink};
use objects::{Execution, Fields, Objects};

const SIGNS: [&str; 5] = [
    "TOTAL_TASK_GRAPH_TIME",
    "TOTAL_TASK_SCHEDULE_TIME",
    "TOTAL_KERNEL_TIME",
    "TASK_KERNEL_TIME",
    "COPY_OUT_TIME_SYNC",
];

/// What a graph's and a task's keys add to, and under which name. Older versions have other keys for the same.
const KEYS: [(&str, Unit, &str, &[&str]); 7] = [
    (metric::TRANSFER_TIME, Unit::Nanoseconds, device::COPY_IN, &["COPY_IN_TIME"]),
    (metric::TRANSFER_TIME, Unit::Nanoseconds, device::COPY_OUT, &["COPY_OUT_TIME", "COPY_OUT_TIME_SYNC"]),
    (metric::TRANSFER_BYTES, Unit::Bytes, device::COPY_IN, &["TOTAL_COPY_IN_SIZE_BYTES", "TASK_COPY_IN_SIZE_BYTES"]),
    (
        metric::TRANSFER_BYTES,
        Unit::Bytes,
        device::COPY_OUT,
        &["TOTAL_COPY_OUT_SIZE_BYTES", "TASK_COPY_OUT_SIZE_BYTES", "COPY_OUT_SIZE_BYTES_SYNC"],
    ),
    (
        metric::QUEUE_TIME,
        Unit::Nanoseconds,
        device::EXECUTION,
        &["TOTAL_DISPATCH_KERNEL_TIME", "TOTAL_DISPATCH_DATA_TRANSFERS_TIME", "DISPATCH_TIME"],
    ),
    (metric::COMPILE_TIME, Unit::Nanoseconds, device::EXECUTION, &["TOTAL_BYTE_CODE_GENERATION"]),
    (metric::GRAPH_TIME, Unit::Nanoseconds, device::EXECUTION, &["TOTAL_TASK_GRAPH_TIME", "TOTAL_TASK_SCHEDULE_TIME"]),
];
const TASK_COMPILING: [&str; 3] = ["TASK_COMPILE_GRAAL_TIME", "TASK_CODE_GENERATION_TIME", "TASK_COMPILE_DRIVER_TIME"];
/// These include the tasks'.
const GRAPH_COMPILING: [&str; 3] =
    ["TOTAL_GRAAL_COMPILE_TIME", "TOTAL_CODE_GENERATION_TIME", "TOTAL_DRIVER_COMPILE_TIME"];

pub(super) struct Tornado;

impl Format for Tornado {
    fn name(&self) -> &'static str {
        "a TornadoVM profiler log"
    }

    fn recognises(&self, head: &Head) -> bool {
        SIGNS.iter().any(|key| head.text().contains(&format!("\"{key}\"")))
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let (mut objects, mut log) = (Objects::default(), Log { sink, graphs: FxHashMap::default() });
        input.lines(|line| {
            for execution in objects.read(line) {
                log.add(&execution)?;
            }
            Ok(())
        })?;
        if objects.broken > 0 {
            sink.warn("cut", "An execution breaks off in the middle of this log, and is left out.", objects.broken);
        }
        if objects.is_inside() || !sink.has_events() { Err(Fault::Cut) } else { Ok(()) }
    }
}

/// TornadoVM writes `n/a`, 0 or -1 for what it has not measured.
fn number(fields: &Fields, key: &str) -> Option<f64> {
    fields.get(key)?.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

fn sum(fields: &Fields, keys: &[&str]) -> i64 {
    keys.iter().filter_map(|key| number(fields, key)).sum::<f64>() as i64
}

#[derive(Default)]
struct Graph {
    /// That of its last task. A read on demand names none.
    device: String,
    /// Each execution repeats it.
    allocated: i64,
}

struct Log<'s, 'e> {
    sink: &'s mut Sink<'e>,
    graphs: FxHashMap<String, Graph>,
}

impl Log<'_, '_> {
    fn path(&mut self, names: &[&str]) -> Result<Option<Id>, Fault> {
        let frames: Vec<_> = names.iter().map(|name| self.sink.named(name)).collect();
        self.sink.path(frames)
    }

    /// An event without a metric or a value.
    fn under(&mut self, kernel: [&str; 3], code: &[&str]) -> Result<Event, Fault> {
        let track = self.sink.track(Thread { name: kernel[0], role: Role::Device, ..Thread::default() });
        Ok(Event { track, kernel: self.path(&kernel)?, code: self.path(code)?, ..Event::default() })
    }

    fn emit(&mut self, event: Event, name: &str, unit: Unit, value: i64) -> Result<(), Fault> {
        if value <= 0 {
            return Ok(());
        }
        let metric = self.sink.metric(name, unit);
        self.sink.event(Event { metric, value, ..event })
    }

    fn add(&mut self, Execution { graph, fields, tasks }: &Execution) -> Result<(), Fault> {
        for (task, own) in tasks {
            self.add_task(graph, task, own)?;
        }
        let known = self.graphs.entry(graph.clone()).or_default();
        for device in tasks.iter().filter_map(|(_, own)| own.get("DEVICE")) {
            known.device.clone_from(device);
        }
        let allocated = (sum(fields, &["ALLOCATION_BYTES"]) - known.allocated).max(0);
        known.allocated += allocated;
        let device = known.device.clone();

        let of_tasks = |keys| tasks.iter().map(|(_, own)| sum(own, keys)).fold(0, i64::saturating_add);
        let amounts = KEYS
            .map(|(metric, unit, name, keys)| (metric, unit, name, sum(fields, keys).saturating_add(of_tasks(keys))));
        let compiling = sum(fields, &GRAPH_COMPILING) - of_tasks(&TASK_COMPILING);
        let others = [
            (metric::COMPILE_TIME, Unit::Nanoseconds, device::EXECUTION, compiling),
            (metric::DEVICE_ALLOC, Unit::Bytes, device::ALLOCATION, allocated),
        ];
        for (metric, unit, name, value) in amounts.into_iter().chain(others).filter(|amount| amount.3 > 0) {
            let event = self.under([&device, graph, name], &[graph])?;
            self.emit(event, metric, unit, value)?;
        }
        // A task that is launched twice in one execution keeps only its last time.
        let unnamed = sum(fields, &["TOTAL_KERNEL_TIME"]) - of_tasks(&["TASK_KERNEL_TIME"]);
        if unnamed > 0 {
            let event = self.under([&device, &format!("{graph}.{}", marker::UNKNOWN), marker::UNKNOWN], &[graph])?;
            self.emit(event, metric::KERNEL_TIME, Unit::Nanoseconds, unnamed)?;
        }
        Ok(())
    }

    fn add_task(&mut self, graph: &str, task: &str, fields: &Fields) -> Result<(), Fault> {
        let [device, method] = ["DEVICE", "METHOD"].map(|key| fields.get(key).map_or("", String::as_str));
        let method = if method.is_empty() { task } else { method };
        let kernel = self.under([device, task, method.rsplit('.').next().unwrap_or(method)], &[graph, method])?;
        let time = sum(fields, &["TASK_KERNEL_TIME"]);
        self.emit(kernel, metric::KERNEL_TIME, Unit::Nanoseconds, time)?;
        self.emit(kernel, metric::LAUNCHES, Unit::Count, fields.contains_key("TASK_KERNEL_TIME").into())?;
        let build = self.under([device, task, device::BUILD], &[graph, method])?;
        self.emit(build, metric::COMPILE_TIME, Unit::Nanoseconds, sum(fields, &TASK_COMPILING))?;

        // One reading, just after the launch, stands for the whole kernel.
        let microjoules =
            |key, per_watt: f64| (number(fields, key).unwrap_or(0.0) / per_watt * time as f64 / 1e3).round() as i64;
        let reading = Event { duration: Some(time), ..kernel };
        self.emit(reading, metric::ENERGY, Unit::Microjoules, microjoules("POWER_USAGE_mW", 1e3))?;
        let system = microjoules("SYSTEM_POWER_CONSUMPTION_W", 1.0);
        if system > 0 {
            let track = self.sink.track(Thread { name: "whole system", role: Role::Device, ..Thread::default() });
            self.emit(Event { track, ..reading }, metric::SYSTEM_ENERGY, Unit::Microjoules, system)?;
        }
        Ok(())
    }
}
