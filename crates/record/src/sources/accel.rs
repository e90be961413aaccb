//! `-e accel`: kernels, transfers, builds and energy, under the call paths that caused them.

use std::sync::Arc;

use ascribe_accel::energy::{self, Reader};
use ascribe_accel::{Origin, Output, Program, Stacks, Walked};
use ascribe_linux::{Pid, clock};
use ascribe_model::Track;
use ascribe_wire::device::{Message, StackDelta};
use rustc_hash::{FxHashMap, FxHashSet};

use super::source::Source;
use crate::options::Options;
use crate::process::{Event, ProcessKey, ProcessSnapshot, ProcessTable};
use crate::sink::Sink;
use crate::stack::StackSnapshot;
use crate::time::{SECOND, Timer};
use crate::unwind::{StackWalker, Trace, WalkerSetup};

/// How the files of OpenCL's common drivers start.
const DRIVERS: [&str; 7] =
    ["libpocl.", "libnvidia-opencl.", "libamdocl", "libigdrcl.", "libintelocl.", "libMesaOpenCL.", "libRusticlOpenCL."];
/// Kernels are reported some time after they ran, and only then can energy be shared among them.
const SHARE_ENERGY_AFTER: u64 = 3 * SECOND;

struct Followed {
    program: Program<Arc<Trace>>,
    stacks: Stacks<Origin<Arc<Trace>>>,
}

pub struct Accel {
    followed: FxHashMap<ProcessKey, Followed>,
    walker: StackWalker,
    output: Output<Arc<Trace>>,
    /// Started with the recording, which may be delayed.
    meters: Option<Reader>,
    /// The thread that the meters' tracks lie beside.
    home: Option<Arc<Track>>,
    /// The names of the processes that have loaded a driver of OpenCL, and of those whose calls of it are seen.
    with_driver: FxHashSet<Arc<str>>,
    intercepted: FxHashSet<Arc<str>>,
    has_seen_calls: bool,
    /// A warning has said why calls are missing.
    is_explained: bool,
    is_attached: bool,
    cleanup: Timer,
}

/// Walks the stack that `delta` has led to.
fn walk_caller(
    walker: &mut StackWalker,
    process: &ProcessSnapshot,
    track: &Arc<Track>,
    time: u64,
    delta: &StackDelta,
    bytes: Vec<u8>,
    sink: &mut Sink,
) -> Walked<Origin<Arc<Trace>>> {
    let mut stack = StackSnapshot::whole(time.min(clock::monotonic()), delta.registers.into(), bytes);
    stack.frozen = delta.frozen_chunks();
    stack.chain.clone_from(&delta.chain.0);
    let trace = Arc::new(walker.trace(process, track.tid as Pid, &mut stack).0);
    sink.early_traces.push(trace.clone());
    sink.discoveries.append(walker.take_discoveries());
    Walked {
        is_whole: trace.failure.is_none(),
        returns: walker.last_walk().trail.iter().map(|&(_, pc)| pc).collect(),
        slots: walker.last_walk().naming_slots.clone(),
        result: Origin { track: track.clone(), stack: Some(trace) },
    }
}

fn has_opencl_driver(process: &ProcessSnapshot) -> bool {
    let mut files = process.space.regions().filter_map(|region| region.path.rsplit('/').next());
    files.any(|file| DRIVERS.iter().any(|start| file.starts_with(start)))
}

impl Accel {
    pub fn new(options: &Options, walker: WalkerSetup) -> Self {
        Self {
            followed: FxHashMap::default(),
            walker: StackWalker::new(walker),
            output: Output::default(),
            meters: None,
            home: None,
            with_driver: FxHashSet::default(),
            intercepted: FxHashSet::default(),
            has_seen_calls: false,
            is_explained: false,
            is_attached: !options.target.is_launched(),
            cleanup: Timer::new(SECOND),
        }
    }

    fn receive(&mut self, message: &Message, track: &Arc<Track>, process: &ProcessSnapshot, sink: &mut Sink) {
        match message {
            Message::Intercepting => _ = self.intercepted.insert(process.name.clone()),
            Message::Call { .. } | Message::Activity { .. } => self.has_seen_calls = true,
            _ => {}
        }
        let Followed { program, stacks } = self
            .followed
            .entry(process.key)
            .or_insert_with(|| Followed { program: Program::new(process.track.clone()), stacks: Stacks::default() });
        let without_stack = || Origin { track: track.clone(), stack: None };
        let origin = match message {
            Message::Call { call } => {
                let caller = call.stack.as_ref().and_then(|delta| {
                    let walk = |bytes| walk_caller(&mut self.walker, process, track, call.begin, delta, bytes, sink);
                    stacks.resolve(call.thread, call.begin, delta, walk)
                });
                Some(caller.unwrap_or_else(without_stack))
            }
            Message::Range { .. } => Some(without_stack()),
            _ => None,
        };
        program.receive(message, origin, &mut self.output);
    }

    fn finish_where(&mut self, has_ended: impl Fn(ProcessKey) -> bool) {
        for (_, followed) in self.followed.extract_if(|&process, _| has_ended(process)) {
            followed.program.finish(clock::monotonic(), &mut self.output);
        }
    }

    fn note_driver(&mut self, process: &ProcessSnapshot) {
        if has_opencl_driver(process) {
            self.with_driver.insert(process.name.clone());
        }
    }

    fn share_energy(&mut self, reports: Vec<energy::Report>, until: u64, processes: &ProcessTable) {
        let Some(root) = processes.root_track() else { return };
        let home = self.home.get_or_insert_with(|| root.clone());
        for report in reports {
            self.output.energy.receive(report, home);
        }
        self.output.energy.settle(until, |trace| Arc::as_ptr(trace) as usize, &mut self.output.events);
    }

    fn hand_over(&mut self, sink: &mut Sink) {
        let Output { events, untimed, unfinished, dropped, .. } = &mut self.output;
        sink.device_events.append(events);
        let losses = [
            (
                untimed,
                "untimed-commands",
                "device commands failed or got no times from their driver, so they are counted and their time is not measured",
            ),
            (
                unfinished,
                "unfinished-commands",
                "device commands had not been seen to end when their process or the recording did, so their time is not measured",
            ),
            (
                dropped,
                "lost",
                "CUDA's commands are missing, since CUPTI dropped their records or still had them when the program was killed or the recording ended",
            ),
        ];
        for (count, code, message) in losses.into_iter().filter(|(count, ..)| **count > 0) {
            sink.notes.warn_of_many(std::mem::take(count), code, message);
        }
    }

    /// Why commands are missing, if any are and no warning has said so.
    fn explanation(&self) -> Option<(&'static str, String)> {
        let is_blind = !self.has_seen_calls && !self.is_explained;
        if self.is_attached {
            let why = "device commands are not recorded, since a program's drivers are loaded as it starts: launch it with `ascribe record -e accel -- COMMAND`";
            Some(("accel-attached", why.into()))
        } else if let Some(name) = self.with_driver.difference(&self.intercepted).min() {
            let why = "its commands are not recorded: it is linked to the driver itself, has cleared OPENCL_LAYERS and OCL_ICD_FILENAMES, or has a loader that reads neither; for such a loader, set OCL_ICD_VENDORS=/etc/OpenCL/vendors";
            Some(("opencl-bypassed", format!("{name} has loaded an OpenCL driver past ascribe, so {why}")))
        } else if ascribe_attach::is_cuda_taken() {
            let why = "CUDA's commands are not recorded, because CUDA_INJECTION64_PATH names another tool: unset it";
            Some(("cuda-unavailable", why.into()))
        } else {
            let why = "no device command was seen, so there are only CPU samples: the program found no driver or device of OpenCL or CUDA, used none, or called a driver without its loader";
            is_blind.then(|| ("no-device", why.into()))
        }
    }
}

/// Each metric comes with its first event, so that what was not measured is absent and not zero.
impl Source for Accel {
    fn on_event(&mut self, _: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot, sink: &mut Sink) {
        match event {
            Event::Device(message) => self.receive(message, track, process, sink),
            Event::CudaUnavailable => self.is_explained = true,
            Event::Ended => self.note_driver(process),
            _ => {}
        }
    }

    fn poll(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.walker.begin_batch();
        if let Some(now) = self.cleanup.due() {
            for process in processes.iter() {
                self.note_driver(&process.snapshot);
            }
            self.finish_where(|process| processes.by_key(process).is_none());
            for followed in self.followed.values_mut() {
                followed.program.expire(now, &mut self.output);
                followed.stacks.forget_idle_threads();
            }
            let reports = self.meters.get_or_insert_with(Reader::start).reports().collect();
            self.share_energy(reports, now.saturating_sub(SHARE_ENERGY_AFTER), processes);
        }
        self.hand_over(sink);
    }

    fn finish(&mut self, processes: &ProcessTable, sink: &mut Sink) {
        self.poll(processes, sink);
        self.finish_where(|_| true);
        let reports = self.meters.take().into_iter().flat_map(Reader::finish).collect();
        self.share_energy(reports, u64::MAX, processes);
        self.hand_over(sink);
        self.is_explained |= processes.command_lacks_agent();
        if let Some((code, message)) = self.explanation() {
            sink.notes.warn(code, &message);
        }
    }
}
