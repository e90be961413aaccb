//! Which events a recording needs.

use std::io;

use ascribe_linux::perf::{Counter, Event, EventSpec, Rate, Start};
use ascribe_linux::proc;

use super::events::Plan;
use super::gears::Gears;
use super::{Measure, explain_perf_denial};
use crate::{Error, Options, SECOND, SourceKind, Target};

/// Page faults and the like come in bursts that outrun the kernel's own choice of a period.
const DISCRETE_PERIOD: u64 = 101;

fn counter_plan(name: &str, spec: EventSpec, index: usize) -> Result<Plan, Error> {
    let refuse = |why: String| Err(Error::Counter { name: name.into(), why });
    if spec.counter.is_kernel_only() && !spec.kernel {
        return refuse("it happens in the kernel; set kernel.perf_event_paranoid to 1, or run with CAP_PERFMON".into());
    }
    match Event::open(&spec, 0, proc::online_cpus().first().copied().unwrap_or(0)) {
        Ok(_) => Ok(Plan { spec, measure: Measure::Counter(index), is_fine_gear: false }),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => refuse(explain_perf_denial(&error)),
        Err(_) => refuse("this machine cannot sample it (virtual machines often hide the PMU); `ascribe doctor` lists the events that work".into()),
    }
}

/// The first carries the records of mappings and threads, and the second is the fine gear if there is one.
pub(super) fn plans(options: &Options, kernel: bool, gears: Option<&Gears>) -> Result<Vec<Plan>, Error> {
    let at_exec = matches!(options.target, Target::Launch(_)) && options.delay.is_zero();
    let spec = EventSpec {
        counter: if options.samples_cpu() { Counter::CPU_CLOCK } else { Counter::DUMMY },
        rate: Rate::Period(options.period()),
        start: if at_exec { Start::OnExec } else { Start::OnEnable },
        kernel,
        tracking: true,
    };
    let mut plans = vec![Plan { spec, measure: Measure::CpuTime, is_fine_gear: false }];
    if let Some(gears) = gears {
        let spec = EventSpec { rate: Rate::Period(gears.fine_period), start: Start::OnEnable, tracking: false, ..spec };
        plans.push(Plan { spec, measure: Measure::CpuTime, is_fine_gear: true });
    }
    for (index, source) in options.sources.iter().enumerate() {
        if let SourceKind::Counter { name, counter, period } = source {
            let usual = counter.is_discrete().then_some(if counter.is_kernel_only() { 1 } else { DISCRETE_PERIOD });
            let rate = period.or(usual).map_or(Rate::Frequency((SECOND / options.period()).max(1)), Rate::Period);
            plans.push(counter_plan(name, EventSpec { counter: *counter, rate, tracking: false, ..spec }, index)?);
        }
    }
    Ok(plans)
}
