//! Writes the events of accelerators. Thousands share one trace and one path, so each is named once for a batch.

use std::sync::Arc;

use ascribe_accel::{Buffer, DeviceEvent, Path, Quantity};
use ascribe_attach::is_agent;
use ascribe_model::{Attributes, Batch, Event, Id, Metric, Mode, Symbol, SymbolKind, Unit, device, metric};
use ascribe_native::RawFrame;
use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use super::frames::Namer;
use super::regions::Regions;
use super::store::{Store, bounded};
use super::variables::{Naming, Variables};
use crate::unwind::Trace;

/// The JDK's frames between a Java method and the native function that it calls.
const DOWNCALL_PACKAGES: [&str; 2] = ["java.lang.invoke.", "jdk.internal.foreign."];
const MOST_TRACES: usize = 10_000;
const CUDA_LIBRARIES: [&str; 2] = ["libcuda.so", "libcudart."];

/// The path down to the program's call, without what only shows how the stack was captured.
fn caller(track: Id, trace: &Trace, namer: &mut Namer, catalog: &mut Catalog) -> Option<Id> {
    let mut path = Vec::new();
    namer.name(trace, catalog, &mut path);
    let is = |frame: &Id, test: fn(&Symbol) -> bool| catalog.symbol_of(*frame).is_some_and(test);
    let ours = path.iter().position(|it| is(it, |it| is_agent(&it.module) || it.module.starts_with("libcupti.")));
    path.truncate(ours.unwrap_or(usize::MAX));
    let is_downcall = |it: &Symbol| {
        it.kind == SymbolKind::Stub
            || CUDA_LIBRARIES.iter().any(|start| it.module.starts_with(start))
            || DOWNCALL_PACKAGES.iter().any(|start| it.name.starts_with(start))
    };
    while path.pop_if(|frame| is(frame, is_downcall)).is_some() {}
    catalog.use_path(track, &path)
}

fn kernel_path(path: &Path, catalog: &mut Catalog) -> Option<Id> {
    let frame = |name: &Arc<str>| {
        let kind = if &**name == device::NO_KERNEL { SymbolKind::Marker } else { SymbolKind::Other };
        catalog.frame(Symbol::new(kind, &**name, "", ""), 0, Mode::Plain)
    };
    let frames: Vec<_> = path.iter().map(frame).collect();
    catalog.use_path(Id::default(), &frames)
}

/// TornadoVM compiles a task's bytecode with Graal before the driver sees it. No call shows that, but the samples do.
pub fn add_compile_time(sample: &Event, path: &[Id], catalog: &mut Catalog) {
    let compiles =
        |it: &Symbol| it.name.starts_with("uk.ac.manchester.tornado.") && it.name.contains("Compiler.compile");
    if !path.iter().any(|&frame| catalog.symbol_of(frame).is_some_and(compiles))
        || sample.metric != Metric::new(metric::CPU, Unit::Nanoseconds).id
    {
        return;
    }
    let metric = Quantity::CompileTime.metric();
    let kernel = kernel_path(&["Graal".into(), device::BUILD.into()].into(), catalog);
    let event =
        Event { metric: metric.id, duration: Some(sample.value), samples: 0, kernel, attributes: None, ..*sample };
    catalog.define(Batch { metrics: vec![metric], ..Batch::default() });
    catalog.add_event(event);
}

/// The trace without the frames below the program's call.
fn trimmed(trace: &Trace, namer: &Namer) -> Arc<Trace> {
    let is_below = |frame: &RawFrame| {
        let RawFrame::Native { module, address } = *frame else { return false };
        namer.symbolizer(module).is_some_and(|symbolizer| {
            let name = symbolizer.module().name();
            is_agent(&name)
                || CUDA_LIBRARIES.iter().chain(&["libOpenCL", "libcupti"]).any(|start| name.starts_with(start))
                // nvcc links the runtime into the program.
                || symbolizer.locations(address).first().is_some_and(|it| it.function.starts_with("cudaMalloc"))
        })
    };
    let first = trace.frames.iter().rposition(is_below).map_or(0, |last| last + 1);
    Arc::new(Trace { frames: trace.frames[first..].to_vec(), kernel: Vec::new(), ..*trace })
}

#[derive(Default)]
pub struct DeviceWriter {
    /// By the address of an allocation's trace, which is held so that it is not reused.
    trimmed: FxHashMap<usize, [Arc<Trace>; 2]>,
    /// Those that have been defined.
    metrics: [Option<Id>; Quantity::COUNT],
}

impl DeviceWriter {
    fn metric(&mut self, quantity: Quantity, catalog: &mut Catalog) -> Id {
        *self.metrics[quantity as usize].get_or_insert_with(|| {
            catalog.define(Batch { metrics: vec![quantity.metric()], ..Batch::default() });
            quantity.metric().id
        })
    }

    fn buffer(&mut self, buffer: &Buffer<Arc<Trace>>, variables: &mut Variables, mut naming: Naming) -> Option<Id> {
        if self.trimmed.len() >= MOST_TRACES {
            self.trimmed.clear();
        }
        let trace = buffer.stack.as_ref()?;
        let new = || [trace.clone(), trimmed(trace, naming.namer)];
        let [_, trace] = self.trimmed.entry(Arc::as_ptr(trace).addr()).or_insert_with(new);
        let name = buffer.number.map_or("[buffer]".into(), |number| format!("[buffer {number}]"));
        let path = variables.buffer_path(trace, &name, &mut naming);
        naming.catalog.use_path(Id::default(), &path)
    }

    pub fn write(
        &mut self,
        events: &[DeviceEvent<Arc<Trace>>],
        (variables, regions): (&mut Variables, &Regions),
        namer: &mut Namer,
        store: &mut Store,
    ) {
        let mut buffers = FxHashMap::default();
        let mut callers = FxHashMap::default();
        let mut paths = FxHashMap::default();
        let mut attributes = FxHashMap::default();
        for DeviceEvent { quantity, time, duration, value, origin, path, link, attribute, buffer } in events {
            let (time, catalog) = (store.since_epoch(*time), &mut store.catalog);
            catalog.recall_track(&origin.track);
            let mut event = Event {
                time,
                duration: duration.map(bounded),
                track: origin.track.id,
                metric: self.metric(*quantity, catalog),
                value: bounded(*value),
                link: link.map(Id),
                ..Event::default()
            };
            if let Some(trace) = &origin.stack {
                event.code =
                    *callers.entry(Arc::as_ptr(trace)).or_insert_with(|| caller(event.track, trace, namer, catalog));
            }
            if let Some(path) = path {
                event.kernel = *paths.entry(path.as_ptr()).or_insert_with(|| kernel_path(path, catalog));
            }
            if let Some(buffer) = buffer {
                let naming = Naming { namer, catalog, regions, time: 0 };
                event.data =
                    *buffers.entry(Arc::as_ptr(buffer)).or_insert_with(|| self.buffer(buffer, variables, naming));
            }
            if let Some(pair @ (key, text)) = attribute {
                let define = || catalog.use_attributes(Attributes::new([(*key, &**text)]));
                event.attributes = Some(*attributes.entry(pair).or_insert_with(define));
            }
            catalog.add_event(event);
        }
    }
}
