//! Applies perf's records of forks, execs, exits, names and mappings, and hands on its samples.

use ascribe_linux::Pid;
use ascribe_linux::perf::{self, Record};

use super::observation::{Cause, Event};
use super::table::ProcessTable;
use crate::capture::Measure;
use crate::stack::StackSnapshot;

fn fork(table: &mut ProcessTable, time: u64, (pid, tid): (Pid, Pid), (parent_pid, parent_tid): (Pid, Pid)) {
    let name = table.thread(parent_pid, parent_tid, time).kernel_name.clone();
    if pid != parent_pid {
        let parent = table.process(parent_pid, time);
        let (parent, runtimes) = (parent.snapshot.clone(), parent.runtimes.forked());
        table.start_process(pid, &name, time).inherit(&parent, runtimes);
        if table.left_out.contains(&parent_pid) {
            table.left_out.insert(pid);
        }
        table.add_process_event(pid, time, Event::Forked { parent: parent.key });
    } else {
        match table.process(pid, time).threads.get_mut(&tid) {
            // Its agent or /proc was ahead of this record.
            Some(known) if known.ended_at.is_none() => known.started_at = known.started_at.min(time),
            _ => table.start_thread(pid, tid, name, time),
        }
    }
    table.add_thread_event(pid, tid, time, Event::ThreadStarted { parent: parent_tid });
}

pub fn apply_change(table: &mut ProcessTable, time: u64, change: Record) {
    match change {
        Record::Mapped { pid, mapping } => table.process(pid, time).map(mapping, time),
        Record::Forked { pid, tid, parent_pid, parent_tid } => fork(table, time, (pid, tid), (parent_pid, parent_tid)),
        Record::Named { pid, name, by_exec: true, .. } => {
            table.start_process(pid, &name, time);
            table.add_thread_event(pid, pid, time, Event::ThreadEnded);
        }
        Record::Named { pid, tid, name, .. } => {
            let process = table.process_with(pid, tid, time);
            if let Some(thread) = process.threads.get_mut(&tid) {
                thread.set_kernel_name(&name, &|name| process.runtimes.role_of_thread(name));
            }
        }
        Record::Exited { pid, tid } => {
            if let Some(thread) = table.processes.get_mut(&pid).and_then(|process| process.threads.get_mut(&tid)) {
                thread.ended_at = Some(time);
                table.add_thread_event(pid, tid, time, Event::ThreadEnded);
            }
        }
        Record::Sample(_) | Record::Lost { .. } | Record::Throttled => {}
    }
}

/// None for a sample that says nothing, which is then not worth a walk.
fn cause_of(table: &ProcessTable, measure: Measure, sample: &perf::Sample) -> Option<Cause> {
    let &perf::Sample { pid, period, instruction, address, details, .. } = sample;
    match measure {
        Measure::CpuTime | Measure::FirstPeriods => Some(Cause::Cpu { weight: period }),
        Measure::Counter(source) => Some(Cause::Counter { source, count: period }),
        Measure::FirstTouch => {
            // A page that is there already has a size.
            let is_new_page = details[0].unwrap_or(0) == 0;
            let do_objects_move = table.get(pid).is_some_and(|process| process.snapshot.properties.moves_objects);
            (is_new_page && !do_objects_move).then_some(Cause::FirstTouch { address, faults: period })
        }
        Measure::Load => {
            // IBS samples every kind of operation, and may not be able to leave the kernel's out.
            let is_users_access = sample.kernel.is_empty() && (address as i64) > 0;
            let [cycles, data_source] = details.map(Option::unwrap_or_default);
            is_users_access.then_some(Cause::Load { instruction, address, cycles, data_source })
        }
        Measure::Breakpoint => table.began.map(|_| Cause::Breakpoint),
    }
}

pub fn add_sample(table: &mut ProcessTable, time: u64, measure: Measure, sample: perf::Sample) {
    let Some(cause) = cause_of(table, measure, &sample) else { return };
    let stack = StackSnapshot {
        time,
        registers: sample.registers.map(Into::into),
        bytes: sample.stack,
        kernel: sample.kernel,
        interrupted: sample.interrupted,
        chain: sample.chain,
        frame_pointer_walk: sample.frame_pointer_walk,
        is_exact: sample.event == 0,
        cpu: Some(sample.cpu),
        ..StackSnapshot::default()
    };
    table.add_sample((sample.pid, sample.tid), time, cause, stack, false);
}
