//! The kernels and copies in PyTorch's traces. They lie on tracks of their own, and name their launch by an id.

use ascribe_model::{Event, IdHasher, Role, Unit, device, metric};
use rustc_hash::FxHashMap;

use super::schema::{Trace, TraceEvent};
use super::spans::Launch;
use super::{Fault, Sink, Tracks};

enum Command {
    Kernel,
    Transfer(&'static str),
}

fn command(event: &TraceEvent) -> Option<Command> {
    Some(match event.cat.as_str() {
        "kernel" | "Kernel" if event.args.correlation.is_some() => Command::Kernel,
        "gpu_memset" | "Memset" => Command::Transfer(device::FILL),
        "gpu_memcpy" | "Memcpy" if event.name.contains("HtoD") => Command::Transfer(device::COPY_IN),
        "gpu_memcpy" | "Memcpy" if event.name.contains("DtoH") => Command::Transfer(device::COPY_OUT),
        "gpu_memcpy" | "Memcpy" => Command::Transfer(device::COPY_ON_DEVICE),
        _ => return None,
    })
}

pub(super) fn is_on_device(event: &TraceEvent) -> bool {
    command(event).is_some() || matches!(event.cat.as_str(), "cuda_sync" | "gpu_user_annotation")
}

pub(super) fn read<'a>(
    trace: &'a Trace,
    launches: &FxHashMap<i64, Launch>,
    tracks: &mut Tracks<'a>,
    sink: &mut Sink,
) -> Result<(), Fault> {
    for source in trace.trace_events.iter().filter(|event| event.ph == "X") {
        let Some(command) = command(source) else { continue };
        let (name, count, time) = match command {
            Command::Kernel => (source.name.as_str(), metric::LAUNCHES, metric::KERNEL_TIME),
            Command::Transfer(name) => (name, metric::TRANSFERS, metric::TRANSFER_TIME),
        };
        let device = match trace.device_properties.iter().find(|device| device.id == source.pid) {
            Some(device) => format!("{} (GPU {})", device.name, source.pid),
            None => format!("GPU {}", source.pid),
        };
        let frames = [sink.named(&device), sink.named(name)];
        let launch = source.args.correlation.and_then(|correlation| launches.get(&correlation));
        let queue = tracks.id(&source.pid, &source.tid, Role::Device, sink);
        let on_device = Event {
            time: trace.time(source.ts),
            track: queue,
            code: launch.map(|launch| launch.code),
            kernel: sink.path(frames)?,
            link: source.args.correlation.map(|id| IdHasher::new("correlation").number(queue.0).number(id).finish()),
            ..Event::default()
        };
        let on_host = launch.map_or(on_device, |launch| Event { time: launch.time, track: launch.track, ..on_device });
        let duration = source.dur.unwrap_or_default().0.max(0);
        let amounts = [
            (count, Unit::Count, Some(1), on_host),
            (time, Unit::Nanoseconds, Some(duration), Event { duration: Some(duration), ..on_device }),
            (metric::TRANSFER_BYTES, Unit::Bytes, source.args.bytes, on_host),
        ];
        for (name, unit, value, event) in amounts {
            if let Some(value) = value {
                let metric = sink.metric(name, unit);
                sink.event(Event { metric, value, ..event })?;
            }
        }
    }
    Ok(())
}
