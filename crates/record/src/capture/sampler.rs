//! The perf events of one recording.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use ascribe_linux::bpf::{CopyPlans, StackCopier};
use ascribe_linux::perf::{Counter, EventSpec, Rate, Record, Ring, Sample, Start};
use ascribe_linux::{Pid, clock, proc};
use ascribe_model::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::adaptive_period::AdaptivePeriod;
use super::batch::{Breakpoints, Input, Measure};
use super::cpus::Cpus;
use super::events::{Group, Opened, Output, Plan, Request};
use super::first_periods::FirstPeriods;
use super::losses::Losses;
use super::permission::{explain_bpf_denial, explain_perf_denial, may_sample_kernel};
use super::plans::plans;
use super::rings::{Buffers, COMFORTABLE_RING, allocate_rings};
use crate::error::Error;
use crate::members::Members;
use crate::options::{Engine, Options, Target};

/// Descriptors left for everything else.
const RESERVED_FILES: usize = 100;
/// Threads may start while the others get their events.
const OPENING_ROUNDS: usize = 5;
const REMEMBERED_GROUPS: usize = 16;

/// Tells which event a sample is of.
#[derive(Default)]
struct OpenedEvents {
    by_id: FxHashMap<u64, Opened>,
    /// Threads that were found late, and so may have inherited events as well.
    late: FxHashSet<Pid>,
    /// For those and their descendants: whose events count.
    chosen_origin: FxHashMap<Pid, Pid>,
    closed: VecDeque<Vec<u64>>,
}

impl OpenedEvents {
    /// Its last samples may still be in the rings, so it is a much older group that is forgotten now.
    fn forget(&mut self, group: &Group) {
        self.closed.push_back(group.ids.clone());
        if self.closed.len() > REMEMBERED_GROUPS {
            for id in self.closed.pop_front().unwrap_or_default() {
                self.by_id.remove(&id);
            }
        }
    }

    /// None for the second sample of a thread that has both inherited events and its own.
    fn measure(&mut self, sample: &mut Sample) -> Option<Measure> {
        let Some(opened) = self.by_id.get(&sample.event) else { return Some(Measure::FirstPeriods) };
        sample.period = opened.fixed_period.unwrap_or(sample.period);
        let is_first_origin = self.late.is_empty()
            || !opened.may_be_doubled
            || *self.chosen_origin.entry(sample.tid).or_insert(opened.tid) == opened.tid;
        is_first_origin.then_some(opened.measure)
    }

    fn input(&mut self, record: Record) -> Option<Input> {
        Some(match record {
            Record::Sample(mut sample) => Input::Sample(self.measure(&mut sample)?, sample),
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

    /// Returns how many records the ring has lost.
    fn drain(&mut self, ring: &mut Ring, inputs: &mut Vec<(u64, Input)>) -> u64 {
        let mut lost = 0;
        ring.drain(|time, record| {
            if let Record::Lost { count } = record {
                lost += count;
            } else if let Some(input) = self.input(record) {
                inputs.push((time, input));
            }
        });
        lost
    }
}

pub struct Sampler {
    // Dropped before the buffers, whose descriptors they borrow.
    groups: Vec<Group>,
    first_periods: Option<FirstPeriods>,
    /// More come with the CPUs that threads gain.
    buffers: Vec<Buffers>,
    cpus: Cpus,
    members: Members,
    plans: Vec<Plan>,
    opened: OpenedEvents,
    adaptive: Option<AdaptivePeriod>,
    /// Of the samples of CPU time, if there are any.
    period: Option<u64>,
    is_sampling: bool,
    has_breakpoints: bool,
    losses: Losses,
    pub sees_kernel: bool,
    pub notes: Vec<Diagnostic>,
}

impl Sampler {
    /// Prepares all that needs no thread of the target. The inner error says why there are no perf events.
    pub fn prepare(options: &Options) -> Result<Result<Self, String>, Error> {
        let threads = match options.target {
            Target::Launch(_) => vec![0],
            Target::Attach(pid) => Members::Tree(pid).threads(),
            Target::Cgroup(_) => Vec::new(),
        };
        Self::prepare_on(options, Cpus::for_threads(&threads))
    }

    fn prepare_on(options: &Options, cpus: Cpus) -> Result<Result<Self, String>, Error> {
        let sees_kernel = match may_sample_kernel() {
            Ok(sees_kernel) => sees_kernel,
            Err(error) => return Ok(Err(explain_perf_denial(&error))),
        };
        let adaptive = AdaptivePeriod::new(options.period()).filter(|_| options.samples_cpu());
        let mut notes = Vec::new();
        let plans = plans(options, sees_kernel, adaptive.as_ref(), &mut notes)?;
        let load = || StackCopier::load(&cpus.covered, None);
        let copier = match options.engine {
            _ if !options.samples_cpu() => None,
            Some(Engine::Bpf) => Some(load().map_err(|error| Error::BpfDenied(explain_bpf_denial(&error)))?),
            Some(_) => None,
            None => load().inspect_err(|error| tracing::info!("there are no copies by BPF: {error}")).ok(),
        };
        let Ok((rings, ring_size)) = allocate_rings(&cpus.covered) else {
            return Ok(Err("the limit on locked memory leaves no room for their buffers: raise `ulimit -l`".into()));
        };
        if ring_size < COMFORTABLE_RING {
            let kibibytes = ring_size >> 10;
            let message = format!(
                "locked memory is limited, so the sample buffers were shrunk to {kibibytes} KiB for each CPU; raise `ulimit -l` if samples are lost"
            );
            notes.push(Diagnostic::warning("small-buffers", message));
        }
        Ok(Ok(Self {
            groups: Vec::new(),
            first_periods: None,
            buffers: vec![Buffers { rings, copier }],
            cpus,
            members: Members::default(),
            is_sampling: plans[0].spec.start == Start::OnExec,
            plans,
            opened: OpenedEvents::default(),
            adaptive,
            period: options.samples_cpu().then(|| options.period()),
            has_breakpoints: false,
            losses: Losses::default(),
            sees_kernel,
            notes,
        }))
    }

    pub fn engine(&self) -> &'static str {
        match (&self.buffers[0].copier, self.sees_kernel) {
            (Some(_), _) => "perf events with BPF",
            (None, true) => "perf events",
            (None, false) => "perf events in user mode",
        }
    }

    pub fn copy_plans(&self) -> Option<CopyPlans> {
        self.buffers[0].copier.as_ref().map(|copier| copier.plans.clone())
    }

    pub fn found_late(&self) -> &FxHashSet<Pid> {
        &self.opened.late
    }

    fn outputs(&self) -> Vec<Output> {
        self.buffers.iter().flat_map(Buffers::outputs).collect()
    }

    /// How many events one descriptor table can hold.
    fn room(&self) -> usize {
        (proc::raise_open_file_limit() as usize).saturating_sub(RESERVED_FILES + self.cpus.covered.len())
    }

    fn open(
        &mut self,
        plans: &[Plan],
        tids: &[Pid],
        outputs: &[Output],
        may_be_doubled: bool,
    ) -> io::Result<Vec<Group>> {
        let (room, per_thread) = (self.room(), outputs.len() * plans.len());
        let own_tables = self.opened.by_id.len() + tids.len() * per_thread > room / 2;
        let mut groups = Vec::new();
        for tids in tids.chunks((room / 2 / per_thread).max(1)) {
            let (group, opened) = Group::open(plans, tids, outputs, own_tables)?;
            groups.push(group);
            self.opened.by_id.extend(opened.into_iter().map(|it| (it.id, Opened { may_be_doubled, ..it })));
        }
        Ok(groups)
    }

    fn add_threads(&mut self, tids: &[Pid]) {
        self.cpus.follow(tids);
        let Some(period) = self.period else { return };
        let (outputs, room) = (self.outputs(), self.room());
        let new = || FirstPeriods::new(period, self.sees_kernel, outputs, room);
        let first_periods = self.first_periods.get_or_insert_with(new);
        for &tid in tids {
            first_periods.add_thread(tid, 0);
        }
    }

    /// Opens events on `tids`, which their future threads and children inherit.
    pub fn follow(&mut self, root: Pid, tids: &[Pid]) -> io::Result<()> {
        self.members = Members::Tree(root);
        if !self.groups.is_empty() {
            self.opened.late.extend(tids);
        }
        let groups = self.open(&self.plans.clone(), tids, &self.outputs(), true)?;
        self.groups.extend(groups);
        self.add_threads(tids);
        Ok(())
    }

    /// Gives all threads events on more CPUs.
    fn widen(&mut self, cpus: &[u32]) -> io::Result<()> {
        let copier = self.copy_plans().map(|plans| StackCopier::load(cpus, Some(plans))).transpose()?;
        let buffers = Buffers { rings: allocate_rings(cpus)?.0, copier };
        let outputs: Vec<Output> = buffers.outputs().collect();
        self.buffers.push(buffers);
        let members = self.members.clone();
        let tids = self.open_on_running(&outputs, || members.threads())?;
        self.first_periods = None;
        self.add_threads(&tids);
        Ok(())
    }

    /// Gives each of the threads that `list` finds exactly one set of events, and returns them.
    fn open_on_running(&mut self, outputs: &[Output], mut list: impl FnMut() -> Vec<Pid>) -> io::Result<Vec<Pid>> {
        let mut plans = self.plans.clone();
        for plan in &mut plans {
            plan.spec.start = Start::OnEnable;
        }
        let mut tids = list();
        for round in 0..=OPENING_ROUNDS {
            let groups = self.open(&plans, &tids, outputs, false)?;
            for group in &groups {
                group.ask(Request::Enable { fast_timer: false, enabled: self.is_sampling });
                group.ask(Request::Enable { fast_timer: true, enabled: self.is_sampling && self.is_fast() });
            }
            // A thread that has started meanwhile may or may not have inherited them.
            let before = FxHashSet::from_iter(std::mem::replace(&mut tids, list()));
            if round == OPENING_ROUNDS || tids.iter().all(|tid| before.contains(tid)) {
                self.groups.extend(groups);
                break;
            }
            for group in groups {
                self.opened.forget(&group);
            }
        }
        Ok(tids)
    }

    /// For processes that descend from none that is followed.
    pub fn admit(&mut self, list_threads: impl FnMut() -> Vec<Pid>) -> io::Result<()> {
        for ended in self.groups.extract_if(.., |group| group.ask(Request::CountLiving) == 0) {
            self.opened.forget(&ended);
        }
        let tids = self.open_on_running(&self.outputs(), list_threads)?;
        self.add_threads(&tids);
        Ok(())
    }

    /// Follows threads to CPUs that they could not run on before. `inputs` are the latest.
    pub fn follow_affinities(&mut self, inputs: &mut Vec<(u64, Input)>) {
        let gained = self.cpus.take_gained(inputs);
        if gained.is_empty() {
            return;
        }
        let note = match self.widen(&gained) {
            Ok(()) => {
                Diagnostic::info("more-cpus", "threads moved to more CPUs, where their first milliseconds are missing")
            }
            Err(error) => {
                let message = format!(
                    "threads moved to CPUs where they could not be sampled ({error}); start ascribe on all CPUs that the program will use"
                );
                Diagnostic::warning("more-cpus", message)
            }
        };
        let now = clock::monotonic();
        inputs.push((now, Input::Note(note)));
        inputs.push((now, Input::Missed));
    }

    /// Returns what the user should know of the outcome.
    pub fn watch(&mut self, Breakpoints { pid, addresses }: &Breakpoints) -> Diagnostic {
        let plan = |&address: &u64| {
            let (counter, rate) = (Counter::execution_of(address), Rate::Period(1));
            let spec = EventSpec { counter, rate, start: Start::OnEnable, kernel: false, tracking: false };
            Plan { spec, measure: Measure::Breakpoint, is_fast_timer: false }
        };
        let plans: Vec<Plan> = addresses.iter().map(plan).collect();
        let message = match self.open(&plans, &proc::threads(*pid), &self.outputs(), false) {
            Ok(groups) => {
                for group in groups {
                    group.ask(Request::Enable { fast_timer: false, enabled: true });
                    self.groups.push(group);
                }
                self.has_breakpoints = true;
                "before JDK 11, allocation is estimated from the objects that fill a thread's buffers: a loop that \
                 repeats exactly can favour its large objects, and live objects are not known; use JDK 11 or later"
                    .into()
            }
            Err(error) => {
                format!(
                    "allocation is not recorded: JDK 8 to 10 need hardware breakpoints ({error}); use JDK 11 or later"
                )
            }
        };
        Diagnostic::warning("alloc-jdk-8", message)
    }

    fn enable(&self, fast_timer: bool, enabled: bool) {
        for group in &self.groups {
            group.ask(Request::Enable { fast_timer, enabled });
        }
    }

    pub fn start(&mut self) {
        self.is_sampling = true;
        self.enable(false, true);
    }

    pub fn stop(&mut self) {
        self.is_sampling = false;
        self.enable(true, false);
        self.enable(false, false);
        if let Some(first_periods) = &mut self.first_periods {
            first_periods.places.close_all();
        }
    }

    pub fn rings(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let of_timers = self.first_periods.iter().flat_map(|it| it.places.rings());
        self.buffers.iter().flat_map(|buffers| &buffers.rings).chain(of_timers).map(AsFd::as_fd)
    }

    /// They become readable when the BPF programs want the recorder to wake.
    pub fn wake_ups(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.buffers.iter().filter_map(|buffers| Some(buffers.copier.as_ref()?.reader.as_fd()))
    }

    pub fn set_calm(&mut self, is_calm: bool) {
        for copier in self.buffers.iter_mut().filter_map(|buffers| buffers.copier.as_mut()) {
            copier.reader.set_calm(is_calm);
        }
    }

    fn is_fast(&self) -> bool {
        self.adaptive.as_ref().is_some_and(AdaptivePeriod::is_fast)
    }

    fn read_losses(&self, cpu: u32) -> Vec<u64> {
        let of_plan = |&plan: &Plan| self.groups.iter().map(|group| group.ask(Request::CountLost { plan, cpu })).sum();
        self.plans.iter().map(of_plan).collect()
    }

    /// Reading events takes long enough to cause the next loss. So only the ring's own are read, and only if several
    /// kinds write to it.
    fn count_losses(&mut self, cpu: u32, count: u64, inputs: &mut Vec<(u64, Input)>) {
        let has_one_kind = self.plans.iter().all(|plan| plan.measure == Measure::CpuTime)
            && !self.has_breakpoints
            && self.adaptive.as_ref().is_none_or(|it| !it.has_been_fast())
            && self.first_periods.as_ref().is_none_or(|it| !it.places.uses_usual_rings());
        let totals = if has_one_kind { None } else { Some(self.read_losses(cpu)) };
        self.losses.add(cpu, count, totals, &self.plans, self.is_fast(), inputs);
    }

    /// A ring tells of a loss only with its next record.
    pub fn count_last_losses(&mut self, inputs: &mut Vec<(u64, Input)>) {
        for output in self.outputs() {
            let totals = Some(self.read_losses(output.cpu));
            self.losses.add(output.cpu, 0, totals, &self.plans, self.is_fast(), inputs);
        }
    }

    pub fn drain(&mut self, inputs: &mut Vec<(u64, Input)>) {
        let (mut losses, now) = (Vec::new(), clock::monotonic());
        for Buffers { rings, copier } in &mut self.buffers {
            let first = inputs.len();
            for ring in rings.iter_mut() {
                let lost = self.opened.drain(ring, inputs);
                if lost > 0 {
                    losses.push((ring.cpu(), lost));
                }
            }
            if let Some(first_periods) = &mut self.first_periods {
                let own = first_periods.places.rings_mut().filter(|own| rings.iter().any(|it| it.cpu() == own.cpu()));
                let lost: u64 = own.map(|ring| self.opened.drain(ring, inputs)).sum();
                inputs.extend((lost > 0).then(|| (now, first_periods.loss(lost))));
            }
            let Some(StackCopier { reader, .. }) = copier else { continue };
            let copies = reader.drain();
            for (time, input) in &mut inputs[first..] {
                if let Input::Sample(_, sample) = input {
                    reader.add_chain(*time, sample);
                }
            }
            reader.forget_chains(now);
            inputs.extend(copies.into_iter().map(|(time, sample)| (time, Input::Sample(Measure::CpuTime, sample))));
        }
        for (cpu, count) in losses {
            self.count_losses(cpu, count, inputs);
        }
    }

    /// Leaves each moment of a thread's CPU time to one timer.
    pub fn weigh_samples(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64) {
        if let Some(first_periods) = &mut self.first_periods {
            first_periods.observe(inputs, until, self.is_sampling);
        }
        self.adapt_period(inputs, until);
        for (_, input) in inputs {
            if let Input::Sample(measure @ Measure::FirstPeriods, _) = input {
                *measure = Measure::CpuTime;
            }
        }
    }

    fn adapt_period(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64) {
        let Some(mut adaptive) = self.adaptive.take() else { return };
        if adaptive.observe(inputs, until) {
            self.enable(true, !adaptive.is_fast());
            adaptive.switched(clock::monotonic());
            if adaptive.is_fast() {
                let message = format!(
                    "threads were too short-lived for the interval, so they were sampled every {} µs for a while",
                    adaptive.fast_period.div_ceil(1000)
                );
                inputs.push((until, Input::Note(Diagnostic::info("short-threads", message))));
            }
        }
        self.adaptive = Some(adaptive);
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::{Duration, Instant};

    use rustix::thread::{CpuSet, sched_setaffinity};

    use super::*;

    #[test]
    fn a_thread_is_followed_to_a_cpu_that_it_gains() {
        let [first, second, ..] = proc::online_cpus()[..] else { return eprintln!("SKIPPED: it needs two CPUs") };
        let mut child = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
        let pin = |cpu: u32| {
            let mut set = CpuSet::new();
            set.set(cpu as usize);
            sched_setaffinity(rustix::process::Pid::from_raw(child.id() as i32), &set).unwrap();
        };
        pin(first);
        let options = Options::new(Target::Attach(child.id()), "unused".into());
        let mut sampler = Sampler::prepare_on(&options, Cpus::new(vec![first], vec![second])).unwrap().unwrap();
        sampler.follow(child.id(), &[child.id()]).unwrap();
        sampler.start();
        let deadline = Instant::now() + Duration::from_secs(30);
        let mut rings_when_sampled_on = |cpu: u32| {
            let mut inputs = Vec::new();
            while !inputs.iter().any(|(_, it)| matches!(it, Input::Sample(_, sample) if sample.cpu == cpu))
                && Instant::now() < deadline
            {
                std::thread::sleep(Duration::from_millis(5));
                sampler.drain(&mut inputs);
                sampler.follow_affinities(&mut inputs);
            }
            sampler.rings().count()
        };
        let before = rings_when_sampled_on(first);
        pin(second);
        let after = rings_when_sampled_on(second);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(Instant::now() < deadline, "no sample came");
        assert_eq!([before, after], [1, 2]);
    }
}
