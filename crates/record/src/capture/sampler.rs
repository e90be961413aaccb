//! The perf events of one recording, with their rings and the BPF program.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use ascribe_linux::bpf::{StackCopier, StackEnds};
use ascribe_linux::perf::{Counter, EventSpec, Rate, Record, Ring, Sample, Start};
use ascribe_linux::{Pid, clock, proc};
use ascribe_model::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{Group, Opened, Outputs, Plan, Request};
use super::gears::Gears;
use super::plans::plans;
use super::{Breakpoints, Input, Measure, explain_bpf_denial, explain_perf_denial, may_sample_kernel};
use crate::{Engine, Error, Options};

const RINGS_BUDGET: usize = 32 << 20;
const LARGEST_RING: usize = 4 << 20;
/// A smaller one holds so few fragments that a short stall of the recorder loses some.
pub(crate) const COMFORTABLE_RING: usize = 1 << 20;
const SMALLEST_RING: usize = 128 << 10;
/// Descriptors left for everything else.
const RESERVED_FILES: usize = 100;

pub(crate) struct Sampler {
    // Dropped before the rings and the copier, whose descriptors they borrow.
    groups: Vec<Group>,
    rings: Vec<Ring>,
    copier: Option<StackCopier>,
    plans: Vec<Plan>,
    opened: FxHashMap<u64, Opened>,
    /// Threads that were found late, and so may have inherited events as well.
    pub late: FxHashSet<Pid>,
    /// For those and their descendants: whose events count.
    chosen_origin: FxHashMap<Pid, Pid>,
    gears: Option<Gears>,
    lost_by_rings: u64,
    lost_by_plan: Vec<u64>,
    pub sees_kernel: bool,
    pub notes: Vec<Diagnostic>,
}

/// The largest rings that the limit on locked memory allows.
pub(crate) fn allocate_rings(cpus: &[u32]) -> io::Result<(Vec<Ring>, usize)> {
    let mut size = 1 << (RINGS_BUDGET / cpus.len().max(1)).clamp(COMFORTABLE_RING, LARGEST_RING).ilog2();
    loop {
        match cpus.iter().map(|&cpu| Ring::new(cpu, size)).collect() {
            Err(_) if size > SMALLEST_RING => size /= 2,
            result => return result.map(|rings| (rings, size)),
        }
    }
}

impl Sampler {
    /// Prepares all that does not depend on the target. The inner error says why there are no perf events.
    pub fn prepare(options: &Options) -> Result<Result<Self, String>, Error> {
        let sees_kernel = match may_sample_kernel() {
            Ok(sees_kernel) => sees_kernel,
            Err(error) => return Ok(Err(explain_perf_denial(&error))),
        };
        let cpus = proc::online_cpus();
        let gears = Gears::new(options.period()).filter(|_| options.samples_cpu());
        let mut notes = Vec::new();
        let plans = plans(options, sees_kernel, gears.as_ref(), &mut notes)?;
        let load = || StackCopier::load(cpus.iter().max().map_or(1, |last| last + 1));
        let copier = match options.engine {
            _ if !options.samples_cpu() => None,
            Some(Engine::Bpf) => Some(load().map_err(|error| Error::BpfDenied(explain_bpf_denial(&error)))?),
            Some(_) => None,
            None => load().ok(),
        };
        let Ok((rings, ring_size)) = allocate_rings(&cpus) else {
            return Ok(Err("the limit on locked memory leaves no room for their buffers: raise `ulimit -l`".into()));
        };
        let small_rings = (ring_size < COMFORTABLE_RING).then(|| {
            let kibibytes = ring_size >> 10;
            let message = format!("locked memory is limited, so the sample buffers were shrunk to {kibibytes} KiB for each CPU; raise `ulimit -l` if samples are lost");
            Diagnostic::warning("small-buffers", message)
        });
        let (groups, opened, late, chosen_origin) = Default::default();
        notes.extend(small_rings);
        Ok(Ok(Self {
            groups,
            rings,
            copier,
            plans,
            opened,
            late,
            chosen_origin,
            gears,
            lost_by_rings: 0,
            lost_by_plan: Vec::new(),
            sees_kernel,
            notes,
        }))
    }

    pub fn engine(&self) -> &'static str {
        match (&self.copier, self.sees_kernel) {
            (Some(_), _) => "perf events with BPF",
            (None, true) => "perf events",
            (None, false) => "perf events in user mode",
        }
    }

    pub fn stack_ends(&self) -> Option<StackEnds> {
        self.copier.as_ref().map(StackCopier::stack_ends)
    }

    /// Opens events on `tids`, which their future threads and children inherit.
    pub fn follow(&mut self, tids: &[Pid]) -> io::Result<()> {
        if !self.groups.is_empty() {
            self.late.extend(tids);
        }
        self.open(&self.plans.clone(), tids)
    }

    /// Returns what the user should know of the outcome.
    pub fn watch(&mut self, Breakpoints { pid, addresses }: &Breakpoints) -> Diagnostic {
        let plan = |&address: &u64| {
            let (counter, rate) = (Counter::execution_of(address), Rate::Period(1));
            let spec = EventSpec { counter, rate, start: Start::OnEnable, kernel: false, tracking: false };
            Plan { spec, measure: Measure::Refill, is_fine_gear: false }
        };
        let earlier = self.groups.len();
        let outcome = self.open(&addresses.iter().map(plan).collect::<Vec<_>>(), &proc::threads(*pid));
        self.groups[earlier..]
            .iter()
            .for_each(|group| _ = group.ask(Request::Enable { fine_gear: false, enabled: true }));
        let message = match outcome {
            Ok(()) => {
                "on JDK 8, allocation is only estimated, from when threads take new buffers: some is missed, large objects \
                 can be charged to small ones, and live objects are not known; use JDK 11 or later"
                    .into()
            }
            Err(error) => {
                format!("allocation is not recorded: JDK 8 needs hardware breakpoints ({error}); use JDK 11 or later")
            }
        };
        Diagnostic::warning("alloc-jdk-8", message)
    }

    fn open(&mut self, plans: &[Plan], tids: &[Pid]) -> io::Result<()> {
        let outputs = Outputs {
            rings: self.rings.iter().map(|ring| (ring.cpu(), ring.as_fd().as_raw_fd())).collect(),
            program: self.copier.as_ref().map(|copier| copier.program().as_raw_fd()),
        };
        let per_thread = self.rings.len() * plans.len();
        let room = (proc::raise_open_file_limit() as usize).saturating_sub(RESERVED_FILES + self.rings.len());
        let own_tables = self.opened.len() + tids.len() * per_thread > room / 2;
        for tids in tids.chunks((room / 2 / per_thread).max(1)) {
            let (group, opened) = Group::open(plans, tids, &outputs, own_tables)?;
            self.groups.push(group);
            self.opened.extend(opened.into_iter().map(|opened| (opened.id, opened)));
        }
        Ok(())
    }

    fn enable(&self, fine_gear: bool, enabled: bool) {
        for group in &self.groups {
            group.ask(Request::Enable { fine_gear, enabled });
        }
    }

    pub fn start(&self) {
        self.enable(false, true);
    }

    pub fn stop(&self) {
        self.enable(true, false);
        self.enable(false, false);
    }

    pub fn rings(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(AsFd::as_fd)
    }

    /// A ring says only how many records it `lost`. Since Linux 6.0 each event knows its own share.
    pub fn count_losses(&mut self, lost: u64, inputs: &mut Vec<(u64, Input)>) {
        self.lost_by_rings += lost;
        self.lost_by_plan.resize(self.plans.len(), 0);
        let mut totals: Vec<u64> = self
            .plans
            .iter()
            .map(|&plan| self.groups.iter().map(|group| group.ask(Request::CountLost(plan))).sum())
            .collect();
        let is_fine = self.gears.as_ref().is_some_and(Gears::is_fine);
        if totals.iter().all(|&total| total == 0) {
            totals.clone_from(&self.lost_by_plan);
            totals[usize::from(is_fine)] += self.lost_by_rings.saturating_sub(self.lost_by_plan.iter().sum());
        }
        for ((plan, total), reported) in self.plans.iter().zip(totals).zip(&mut self.lost_by_plan) {
            let count = total.saturating_sub(std::mem::replace(reported, total));
            let counts = plan.spec.counter != Counter::DUMMY
                && (plan.measure != Measure::CpuTime || plan.is_fine_gear || !is_fine);
            let weight = match plan.spec.rate {
                Rate::Period(period) if counts => count.saturating_mul(period),
                _ => 0,
            };
            inputs.extend(
                (count > 0).then(|| (clock::monotonic(), Input::Lost { count, measure: plan.measure, weight })),
            );
        }
    }

    /// None for the second sample of a thread that has both inherited events and its own.
    fn measure(&mut self, sample: &mut Sample) -> Option<Measure> {
        let Some(opened) = self.opened.get(&sample.event) else { return Some(Measure::CpuTime) };
        sample.period = opened.fixed_period.unwrap_or(sample.period);
        let is_first_origin = self.late.is_empty()
            || opened.measure == Measure::Refill
            || *self.chosen_origin.entry(sample.tid).or_insert(opened.tid) == opened.tid;
        is_first_origin.then_some(opened.measure)
    }

    fn input(&mut self, record: Record, lost: &mut u64) -> Option<Input> {
        Some(match record {
            Record::Sample(mut sample) => Input::Sample(self.measure(&mut sample)?, sample),
            Record::Lost { count } => {
                *lost += count;
                return None;
            }
            Record::Throttled => Input::Note(Diagnostic::warning(
                "rate-limited",
                "the kernel paused sampling at kernel.perf_event_max_sample_rate; use a longer interval (-i)",
            )),
            Record::Exited { tid, .. } => {
                self.chosen_origin.remove(&tid);
                Input::Change(record)
            }
            change => Input::Change(change),
        })
    }

    /// Returns the share of the fullest ring of exact copies that was in use.
    pub fn drain(&mut self, inputs: &mut Vec<(u64, Input)>) -> f64 {
        let (mut rings, mut lost) = (std::mem::take(&mut self.rings), 0);
        for ring in &mut rings {
            ring.drain(|time, record| inputs.extend(self.input(record, &mut lost).map(|input| (time, input))));
        }
        self.rings = rings;
        if lost > 0 {
            self.count_losses(lost, inputs);
        }
        let mut copy = |time, sample| inputs.push((time, Input::Sample(Measure::CpuTime, sample)));
        self.copier.as_mut().map_or(0.0, |copier| copier.drain(&mut copy))
    }

    pub fn shift_gears(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64) {
        let Some(mut gears) = self.gears.take() else { return };
        if gears.observe(inputs, until) {
            self.enable(true, !gears.is_fine());
            gears.shifted(clock::monotonic());
            let message = format!(
                "threads were too short-lived for the interval, so they were sampled every {} µs for a while",
                gears.fine_period.div_ceil(1000)
            );
            inputs.extend(gears.is_fine().then(|| (until, Input::Note(Diagnostic::info("short-threads", message)))));
        }
        self.gears = Some(gears);
    }
}
