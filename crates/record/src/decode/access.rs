//! From a sample to the memory that it stalls on.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ascribe_data::x86_64::{Listing, Plan, Processor};
use ascribe_data::{Found, Guess, Lines, Moment, Recoverer};
use ascribe_linux::perf::Sample;
use ascribe_linux::{Pid, numa};
use ascribe_model::access::{LOCAL, REMOTE, Recovery};
use ascribe_native::{Memory, ModuleId, RawFrame, Stack};
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::places::{Locator, Place, Surroundings};
use super::process::Process;
use super::{Trace, World};
use crate::capture::Measure;

/// The code around a pc whose function is unknown or very long.
const WINDOW: u64 = 192;
const LARGEST_FUNCTION: u64 = 256 << 10;
const MAX_PLANS: usize = 50_000;
const MAX_LISTED_INSTRUCTIONS: usize = 300_000;
const MAX_FIRST_TOUCHES: usize = 200_000;
/// A page that the kernel does not place for us is taken to be where one this close was first touched.
const NEIGHBOURHOOD: u64 = 2 << 20;

/// What becomes an event's variable and its attributes.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub place: Option<Place>,
    /// Only if the element is known, and not just the variable.
    pub address: Option<u64>,
    pub recovery: Option<Recovery>,
    pub locality: Option<&'static str>,
    pub level: Option<&'static str>,
    pub stride: Option<u64>,
    pub sharing: Option<&'static str>,
}

/// What one process's samples have shown so far.
#[derive(Default)]
pub(super) struct Accesses {
    recoverer: Recoverer<Place>,
    lines: Option<Lines>,
    /// The node of the CPU that first touched each sampled address.
    first_touches: BTreeMap<u64, u32>,
    pub surroundings: Surroundings,
}

/// What holds for all processes.
pub(crate) struct Planner {
    processor: Processor,
    nodes_of_cpus: Vec<u32>,
    interval: u64,
    /// By module and address in the process.
    functions: FxHashMap<(ModuleId, u64, u64), Rc<Listing>>,
    listed_instructions: usize,
    plans: FxHashMap<(ModuleId, u64, u64), Rc<Plan>>,
}

impl Planner {
    pub fn new(interval: u64) -> Self {
        let (processor, nodes_of_cpus) = (Processor::of_this_machine(), numa::nodes_of_cpus());
        let (functions, plans) = Default::default();
        Self { processor, nodes_of_cpus, interval, functions, listed_instructions: 0, plans }
    }

    fn plan_in_window(&self, code: &dyn Memory, pc: u64, bias: u64) -> Plan {
        let start = pc.saturating_sub(WINDOW);
        let listing = Listing::around(&code.up_to(start.wrapping_sub(bias), 2 * WINDOW as usize), start, pc);
        listing.map(|listing| listing.plan(pc, self.processor, &|_, _| Vec::new())).unwrap_or_default()
    }

    fn plan(&mut self, process: &Process, modules: &mut Modules, pc: u64) -> Rc<Plan> {
        let Some((module, bias)) = process.space.module_at(pc, &mut modules.of(process.pid)) else {
            // Generated code may be replaced at any time.
            return self.plan_in_window(&process.memory, pc, 0).into();
        };
        if let Some(known) = self.plans.get(&(module.id, *bias, pc)) {
            return known.clone();
        }
        if self.plans.len() >= MAX_PLANS || self.listed_instructions >= MAX_LISTED_INSTRUCTIONS {
            (self.plans, self.functions, self.listed_instructions) = Default::default();
        }
        let plan = match module.function_at(pc.wrapping_sub(*bias)).filter(|it| it.end - it.start <= LARGEST_FUNCTION) {
            Some(function) => {
                let listing = self.functions.entry((module.id, *bias, function.start)).or_insert_with(|| {
                    let code = module.up_to(function.start, (function.end - function.start) as usize);
                    let listing = Listing::sweep(&code, function.start.wrapping_add(*bias));
                    self.listed_instructions += listing.len();
                    listing.into()
                });
                listing.plan(pc, self.processor, &|address, len| module.up_to(address.wrapping_sub(*bias), len))
            }
            None => self.plan_in_window(&**module, pc, *bias),
        };
        self.plans.entry((module.id, *bias, pc)).or_insert(plan.into()).clone()
    }

    fn node_of(&self, cpu: Option<u32>) -> Option<u32> {
        self.nodes_of_cpus.get(cpu? as usize).copied()
    }

    fn locality(&self, process: &Process, cpu: Option<u32>, address: Option<u64>) -> Option<&'static str> {
        if self.nodes_of_cpus.is_empty() {
            return Some(LOCAL);
        }
        let address = address?;
        let near = || {
            let touches = process
                .accesses
                .first_touches
                .range(address.saturating_sub(NEIGHBOURHOOD)..address.saturating_add(NEIGHBOURHOOD));
            touches.min_by_key(|(touched, _)| touched.abs_diff(address)).map(|(_, node)| *node)
        };
        let home = numa::node_of_page(process.pid, address).or_else(near)?;
        Some(if home == self.node_of(cpu)? { LOCAL } else { REMOTE })
    }
}

/// The same stack, with its leaf at the instruction that is blamed.
fn blaming(trace: &Arc<Trace>, pc: u64, instruction: u64) -> Arc<Trace> {
    let mut frames = trace.frames.clone();
    if let Some(RawFrame::Native { address, .. }) = frames.first_mut() {
        *address = address.wrapping_add(instruction.wrapping_sub(pc));
    }
    Arc::new(Trace { frames, kernel: Vec::new(), ..**trace })
}

impl World {
    /// Sorts out, before their stacks are walked, the samples of memory that say nothing of a variable.
    pub(super) fn is_of_interest(&self, measure: Measure, sample: &Sample) -> bool {
        match measure {
            // A page that is there already has a size. A JVM's objects do not stay on the pages that they first touch.
            Measure::FirstTouch => {
                sample.details[0].unwrap_or(0) == 0 && !self.processes.get(&sample.pid).is_some_and(Process::has_jvm)
            }
            // IBS samples every kind of operation, and may not be able to leave the kernel's out.
            Measure::Load => sample.kernel.is_empty() && (sample.address as i64) > 0,
            _ => true,
        }
    }

    /// The access of the timer sample that was traced last. None if it fell after anything else.
    pub fn blame(&mut self, planner: &mut Planner, tid: Pid, trace: &Arc<Trace>) -> Option<(Arc<Trace>, Access)> {
        let process = self.processes.get_mut(&trace.pid)?;
        let (copy, walk, modules) = self.tracer.last_sample();
        process.accesses.surroundings.note_stack(tid, walk);
        let registers = copy.registers.as_ref().filter(|_| trace.kernel.is_empty())?;
        let (plan, memory) = (planner.plan(process, modules, registers.pc()), process.memory);
        let stack = Stack { start: registers.sp(), bytes: &copy.stack };
        let moment = Moment { time: copy.time, registers, stack, caller: walk.trail.get(1).copied(), memory: &memory };

        let mut recoverer = std::mem::take(&mut process.accesses.recoverer);
        let mut locator = Locator { process, modules, tid, time: copy.time, registers };
        let operand = moment.blamed(&plan);
        let found = operand
            .filter(|it| !it.is_thread_local)
            .and_then(|it| recoverer.recover(it, &moment, &mut |guess| locator.locate(guess)));
        recoverer.look_ahead(&plan, &moment, &mut |guess| locator.locate(guess));
        process.accesses.recoverer = recoverer;

        let (operand, stride) = (operand?, moment.large_stride(operand?));
        let address = found.as_ref().filter(|found| found.guess.has_element).map(|found| found.guess.address);
        let recovery = found.as_ref().map(|found| if plan.is_ahead { Recovery::Ahead } else { found.guess.recovery });
        let lines = process.accesses.lines.get_or_insert_with(|| Lines::new(planner.interval));
        let certain = address.filter(|_| recovery.is_some_and(Recovery::is_exact));
        let sharing = certain.and_then(|address| lines.touch(copy.time, tid, address, operand.is_write));
        let (locality, trace) =
            (planner.locality(process, copy.cpu, address), blaming(trace, registers.pc(), operand.instruction));
        let (place, recovery) = match found {
            _ if operand.is_thread_local => (Some(Place::ThreadLocal), Some(Recovery::Exact)),
            Some(Found { place: None, guess }) => (self.place_elsewhere(trace.pid, guess.address), recovery),
            found => (found.and_then(|found| found.place), recovery),
        };
        self.name_what_is_missing(trace.pid);
        Some((trace, Access { place, address, recovery, locality, level: None, stride, sharing }))
    }

    /// The access at an address that came with the sample that was traced last.
    pub fn reported(
        &mut self,
        planner: &Planner,
        (pid, tid): (Pid, Pid),
        address: u64,
        is_first_touch: bool,
    ) -> Option<Access> {
        let process = self.processes.get_mut(&pid)?;
        let (copy, walk, modules) = self.tracer.last_sample();
        process.accesses.surroundings.note_stack(tid, walk);
        let recovery = Recovery::Reported;
        let guess = Guess { address, anchors: [address; 2], recovery, has_element: true, is_long_shot: false };
        let place =
            Locator { process, modules, tid, time: copy.time, registers: copy.registers.as_ref()? }.locate(&guess);
        let touches = &mut process.accesses.first_touches;
        if is_first_touch && touches.len() < MAX_FIRST_TOUCHES {
            touches.extend(planner.node_of(copy.cpu).map(|node| (address, node)));
        }
        let locality = (!is_first_touch).then(|| planner.locality(process, copy.cpu, Some(address))).flatten();
        let place = place.or_else(|| self.place_elsewhere(pid, address));
        Some(Access { place, address: Some(address), recovery: Some(recovery), locality, ..Access::default() })
    }
}
