//! `-e accel`: kernels, transfers, builds and energy, under the call paths that caused them.

use std::sync::Arc;

use ascribe_accel::energy::{self, Reader};
use ascribe_accel::{Origin, Output, Program, Stacks};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Metric, Track};
use ascribe_wire::device::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Observation, Observed, Source, Timer};
use crate::decode::{Trace, World};
use crate::{Options, SECOND, Target};

/// Kernels are reported some time after they ran, and only then can energy be shared among them.
const SHARE_ENERGY_AFTER: u64 = 3 * SECOND;

struct Followed {
    /// Tells the process from a later one with its pid.
    started_at: u64,
    program: Program<Arc<Trace>>,
    stacks: Stacks<Origin<Arc<Trace>>>,
}

pub(super) struct Accel {
    followed: FxHashMap<Pid, Followed>,
    output: Output<Arc<Trace>>,
    /// Started with the recording, which may be delayed.
    meters: Option<Reader>,
    /// The thread that the meters' tracks lie beside.
    home: Option<Arc<Track>>,
    /// The names of the processes that have loaded a driver of OpenCL, and of those whose calls of it are seen.
    with_driver: FxHashSet<String>,
    intercepted: FxHashSet<String>,
    has_seen_calls: bool,
    /// A warning has said why calls are missing.
    is_explained: bool,
    is_attached: bool,
    tidying: Timer,
}

impl Accel {
    pub fn new(options: &Options) -> Self {
        Self {
            followed: FxHashMap::default(),
            output: Output::default(),
            meters: None,
            home: None,
            with_driver: FxHashSet::default(),
            intercepted: FxHashSet::default(),
            has_seen_calls: false,
            is_explained: false,
            is_attached: matches!(options.target, Target::Attach(_)),
            tidying: Timer::new(SECOND),
        }
    }

    fn hear(&mut self, pid: Pid, message: &Message, world: &mut World) {
        let Some(process) = world.processes.get(&pid) else { return };
        let started_at = process.started_at;
        match message {
            Message::Intercepting => _ = self.intercepted.insert(process.name.clone()),
            Message::Call { .. } | Message::Activity { .. } => self.has_seen_calls = true,
            _ => {}
        }
        if self.followed.get(&pid).is_some_and(|known| known.started_at != started_at) {
            self.finish_where(|other, _| other == pid);
        }
        let Followed { program, stacks, .. } = self.followed.entry(pid).or_insert_with(|| Followed {
            started_at,
            program: Program::new(world.track_of(pid, None)),
            stacks: Stacks::default(),
        });
        let (thread, caller) = match message {
            Message::Call { call } => {
                let (thread, time) = (call.thread, call.begin);
                let resolve =
                    |delta| stacks.resolve(thread, time, delta, |it| world.caller(pid, thread, time, delta, it));
                (Some(thread), call.stack.as_ref().and_then(resolve))
            }
            Message::Range { thread, .. } => (Some(*thread), None),
            _ => (None, None),
        };
        let origin = caller.or_else(|| Some(Origin { track: world.track_of(pid, Some(thread?)), stack: None }));
        program.hear(message, origin, &mut self.output);
    }

    fn finish_where(&mut self, has_ended: impl Fn(Pid, u64) -> bool) {
        for (_, followed) in self.followed.extract_if(|&pid, followed| has_ended(pid, followed.started_at)) {
            followed.program.finish(clock::monotonic(), &mut self.output);
        }
    }

    fn share_energy(&mut self, reports: Vec<energy::Report>, until: u64, world: &mut World) {
        let home = self.home.get_or_insert_with(|| world.track_of(world.root, None));
        reports.into_iter().for_each(|report| self.output.energy.hear(report, home));
        self.output.energy.settle(until, |trace| Arc::as_ptr(trace) as usize, &mut self.output.charges);
    }

    fn hand_over(&mut self, world: &mut World) {
        let Output { charges, untimed, unfinished, dropped, .. } = &mut self.output;
        world.out.charges.append(charges);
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
            (dropped, "lost", "CUDA's records were dropped before they reached the agent"),
        ];
        for (count, code, message) in losses.into_iter().filter(|(count, ..)| **count > 0) {
            let count = std::mem::take(count).min(u32::MAX.into()) as i64;
            world.out.note(Diagnostic { count, ..Diagnostic::warning(code, message) });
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

impl Source for Accel {
    /// Each comes with its first event, so that what was not measured is absent and not zero.
    fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }

    fn observe(&mut self, observation: &Observation, world: &mut World) {
        match &observation.what {
            Observed::Device(message) => self.hear(observation.pid, message, world),
            Observed::CudaUnavailable => self.is_explained = true,
            _ => {}
        }
    }

    fn poll(&mut self, world: &mut World) {
        for process in world.processes.values().filter(|process| process.has_opencl_driver) {
            if !self.with_driver.contains(&process.name) {
                self.with_driver.insert(process.name.clone());
            }
        }
        if let Some(now) = self.tidying.due() {
            self.finish_where(|pid, started_at| world.processes.get(&pid).is_none_or(|it| it.started_at != started_at));
            for followed in self.followed.values_mut() {
                followed.program.tidy(now, &mut self.output);
                followed.stacks.forget_idle_threads();
            }
            let reports = self.meters.get_or_insert_with(Reader::start).reports().collect();
            self.share_energy(reports, now.saturating_sub(SHARE_ENERGY_AFTER), world);
        }
        self.hand_over(world);
    }

    fn finish(&mut self, world: &mut World) {
        self.poll(world);
        self.finish_where(|_, _| true);
        let reports = self.meters.take().into_iter().flat_map(Reader::finish).collect();
        self.share_energy(reports, u64::MAX, world);
        self.hand_over(world);
        self.is_explained |= world.command_lacks_agent();
        self.explanation().into_iter().for_each(|(code, message)| world.warn(code, &message));
    }
}
