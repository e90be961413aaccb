//! Holds the events of a group of threads.
//!
//! Attaching takes events for each thread on each CPU, which can be more descriptors than a process may have. The limit
//! is on a descriptor table, so each group lives on a thread of ours that can have a table of its own.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use ascribe_linux::Pid;
use ascribe_linux::perf::{Event, EventSpec};

use super::batch::Measure;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub spec: EventSpec,
    pub measure: Measure,
    pub is_fast_timer: bool,
}

impl Plan {
    fn is_same(&self, other: &Self) -> bool {
        self.measure == other.measure && self.is_fast_timer == other.is_fast_timer
    }
}

/// One opened event.
#[derive(Clone, Copy, Debug)]
pub struct Opened {
    pub id: u64,
    pub tid: Pid,
    pub measure: Measure,
    pub fixed_period: Option<u64>,
    /// Its thread was being attached, and so may have inherited the same event as well.
    pub may_be_doubled: bool,
}

/// Where one CPU's events write. The descriptors stay open, in the main table, for as long as any group lives.
#[derive(Clone, Copy)]
pub struct Output {
    pub cpu: u32,
    pub ring: RawFd,
    pub program: Option<RawFd>,
    /// For events whose samples only perf can take.
    pub chain_program: Option<RawFd>,
}

impl Output {
    pub fn connect(&self, event: &Event, measure: Measure) -> io::Result<()> {
        // SAFETY: the sampler drops whatever holds events before its rings and its programs.
        let borrow = |fd: RawFd| unsafe { BorrowedFd::borrow_raw(fd) };
        event.write_to(borrow(self.ring))?;
        let program = match measure {
            Measure::CpuTime => self.program,
            Measure::FirstPeriods | Measure::FirstTouch | Measure::Counter(_) => self.chain_program,
            Measure::Load | Measure::Breakpoint => None,
        };
        program.map_or(Ok(()), |program| event.run_program(borrow(program)))
    }
}

pub fn descriptors(outputs: &[Output]) -> Vec<RawFd> {
    outputs.iter().flat_map(|output| [Some(output.ring), output.program, output.chain_program]).flatten().collect()
}

#[derive(Clone, Copy)]
pub enum Request {
    Enable {
        fast_timer: bool,
        enabled: bool,
    },
    CountLost {
        plan: Plan,
        cpu: u32,
    },
    /// Zero if no thread has any of the events any more.
    CountLiving,
}

struct Held {
    event: Event,
    plan: Plan,
    cpu: u32,
    opened: Opened,
}

pub struct Group {
    pub ids: Vec<u64>,
    requests: Option<Sender<Request>>,
    answers: Receiver<u64>,
    holder: Option<JoinHandle<()>>,
}

fn open_one(plan: Plan, tid: Pid, output: &Output) -> io::Result<Held> {
    let event = Event::open(&plan.spec, tid, output.cpu)?;
    output.connect(&event, plan.measure)?;
    let fixed_period = plan.spec.fixed_period();
    let opened = Opened { id: event.id()?, tid, measure: plan.measure, fixed_period, may_be_doubled: false };
    Ok(Held { event, plan, cpu: output.cpu, opened })
}

/// A processor with two kinds of core has a PMU for each, whose events open only on its own.
pub fn is_for_other_cores(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOENT)
}

fn open_all(plans: &[Plan], tids: &[Pid], outputs: &[Output]) -> io::Result<Vec<Held>> {
    let mut events = Vec::new();
    'threads: for &tid in tids {
        for output in outputs {
            for &plan in plans {
                match open_one(plan, tid, output) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue 'threads,
                    Err(error)
                        if is_for_other_cores(&error)
                            && matches!(plan.measure, Measure::Load | Measure::Counter(_)) => {}
                    result => events.push(result?),
                }
            }
        }
    }
    Ok(events)
}

fn serve(events: &[Held], request: Request) -> u64 {
    let mut count = 0;
    for held in events {
        match request {
            Request::Enable { fast_timer, enabled } if held.plan.is_fast_timer == fast_timer => {
                let _ = held.event.set_enabled(enabled);
            }
            Request::CountLost { plan, cpu } if held.cpu == cpu && held.plan.is_same(&plan) => {
                count += held.event.lost()
            }
            Request::CountLiving if count == 0 && !held.event.has_ended() => count = 1,
            _ => {}
        }
    }
    count
}

impl Group {
    /// A thread that has ended meanwhile is skipped.
    pub fn open(plans: &[Plan], tids: &[Pid], outputs: &[Output], own_table: bool) -> io::Result<(Self, Vec<Opened>)> {
        let (plans, tids, outputs) = (plans.to_vec(), tids.to_vec(), outputs.to_vec());
        let ((requests, requested), (answer, answers), (report, reported)) = (channel(), channel(), channel());
        let hold = move || {
            if own_table {
                // Without one the events may still fit, and otherwise the error names the limit on open files.
                // SAFETY: the events never leave this thread, and the outputs were open before.
                let _ = unsafe { ascribe_linux::unshare_descriptors(&descriptors(&outputs)) };
            }
            match open_all(&plans, &tids, &outputs) {
                Ok(events) => {
                    let _ = report.send(Ok(events.iter().map(|held| held.opened).collect()));
                    for request in requested {
                        let _ = answer.send(serve(&events, request));
                    }
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        let holder = Some(thread::Builder::new().name("ascribe-events".into()).spawn(hold)?);
        let mut group = Self { ids: Vec::new(), requests: Some(requests), answers, holder };
        let opened: Vec<Opened> = reported.recv().map_err(io::Error::other)??;
        group.ids = opened.iter().map(|it| it.id).collect();
        Ok((group, opened))
    }

    pub fn ask(&self, request: Request) -> u64 {
        let sent = self.requests.as_ref().and_then(|requests| requests.send(request).ok());
        sent.and_then(|()| self.answers.recv().ok()).unwrap_or(0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.requests = None;
        self.holder.take().map(JoinHandle::join);
    }
}
