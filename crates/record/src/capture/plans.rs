//! Which events a recording needs.

use std::io;

use ascribe_linux::perf::{Counter, Event, EventSpec, LoadEvent, Rate, Start, load_events};
use ascribe_linux::{numa, proc};
use ascribe_model::Diagnostic;

use super::adaptive_period::AdaptivePeriod;
use super::batch::Measure;
use super::events::{Plan, is_for_other_cores};
use super::permission::explain_perf_denial;
use crate::error::Error;
use crate::options::{Options, SourceKind, Target};
use crate::time::SECOND;

/// Page faults and the like come in bursts that outrun the kernel's own choice of a period.
const DISCRETE_PERIOD: u64 = 101;
/// A sample costs about as much as a fault, so this keeps a program that only faults within 3%.
const FAULT_PERIOD: u64 = 47;
const HUGE_FAULT_PERIOD: u64 = 7;

fn counter_plan(name: &str, spec: EventSpec, index: usize, notes: &mut Vec<Diagnostic>) -> Result<Plan, Error> {
    let refuse = |why: String| Err(Error::Counter { name: name.into(), why });
    if spec.counter.is_kernel_only() && !spec.kernel {
        return refuse("it happens in the kernel; set kernel.perf_event_paranoid to 1, or run with CAP_PERFMON".into());
    }
    let tries: Vec<_> = proc::online_cpus().into_iter().map(|cpu| Event::open(&spec, 0, cpu).map(drop)).collect();
    let (all, others) = (tries.len(), tries.iter().filter(|it| it.as_ref().is_err_and(is_for_other_cores)).count());
    match tries.into_iter().reduce(Result::or).unwrap_or(Ok(())) {
        Ok(()) => {
            if others > 0 {
                let message = format!("`{name}` is not counted on {others} of {all} CPUs, which are another kind of core; keep the program off them with taskset");
                notes.push(Diagnostic::warning("partial-counter", message));
            }
            Ok(Plan { spec, measure: Measure::Counter(index), is_fast_timer: false })
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => refuse(explain_perf_denial(&error)),
        Err(_) => refuse("this machine cannot sample it (virtual machines often hide the PMU); `ascribe doctor` lists the events that work".into()),
    }
}

/// Page faults for first touches, and the hardware's samples of loads if they can be had.
fn data_plans(options: &Options, spec: EventSpec, notes: &mut Vec<Diagnostic>) -> Vec<Plan> {
    let plan = |counter, period, measure| Plan {
        spec: EventSpec { counter, rate: Rate::Period(period), tracking: false, ..spec },
        measure,
        is_fast_timer: false,
    };
    let faults = if numa::has_huge_pages_always() { HUGE_FAULT_PERIOD } else { FAULT_PERIOD };
    let mut plans = vec![plan(Counter::FIRST_TOUCHES, faults, Measure::FirstTouch)];
    let milliseconds = (options.interval.as_millis() as u64).max(1);
    for LoadEvent { name, counter, period } in load_events() {
        let plan = plan(counter, period * milliseconds, Measure::Load);
        let tries = proc::online_cpus().into_iter().map(|cpu| Event::open(&plan.spec, 0, cpu).map(drop));
        notes.push(match tries.reduce(Result::or) {
            Some(Err(error)) => {
                let remedy = match error.kind() {
                    io::ErrorKind::PermissionDenied => "run with CAP_PERFMON",
                    _ if name == "IBS" => "it can follow a process only from Linux 6.2 on",
                    _ => "a virtual machine may hide it",
                };
                let message = format!("there is no latency, since the kernel refuses {name} ({error}); {remedy}");
                Diagnostic::warning("no-latency", message)
            }
            _ => {
                plans.push(plan);
                Diagnostic::info("latency", format!("latency and memory levels come from {name}"))
            }
        });
    }
    plans
}

/// The first carries the records of mappings and threads, and the second is the fast timer if there is one.
pub fn plans(
    options: &Options,
    kernel: bool,
    adaptive: Option<&AdaptivePeriod>,
    notes: &mut Vec<Diagnostic>,
) -> Result<Vec<Plan>, Error> {
    let at_exec = matches!(options.target, Target::Launch(_)) && options.delay.is_zero();
    let spec = EventSpec {
        counter: if options.samples_cpu() { Counter::CPU_CLOCK } else { Counter::DUMMY },
        rate: Rate::Period(options.period()),
        start: if at_exec { Start::OnExec } else { Start::OnEnable },
        kernel,
        tracking: true,
    };
    let mut plans = vec![Plan { spec, measure: Measure::CpuTime, is_fast_timer: false }];
    if let Some(adaptive) = adaptive {
        let spec =
            EventSpec { rate: Rate::Period(adaptive.fast_period), start: Start::OnEnable, tracking: false, ..spec };
        plans.push(Plan { spec, measure: Measure::CpuTime, is_fast_timer: true });
    }
    for (index, source) in options.sources.iter().enumerate() {
        if let SourceKind::Counter { name, counter, period } = source {
            let usual = counter.is_discrete().then_some(if counter.is_kernel_only() { 1 } else { DISCRETE_PERIOD });
            let rate = period.or(usual).map_or(Rate::Frequency((SECOND / options.period()).max(1)), Rate::Period);
            plans.push(counter_plan(
                name,
                EventSpec { counter: *counter, rate, tracking: false, ..spec },
                index,
                notes,
            )?);
        }
    }
    if options.has(&SourceKind::Data) {
        plans.extend(data_plans(options, spec, notes));
    }
    Ok(plans)
}
