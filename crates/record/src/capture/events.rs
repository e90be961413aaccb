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

use super::Measure;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub spec: EventSpec,
    pub measure: Measure,
    pub is_fine_gear: bool,
}

/// One opened event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opened {
    pub id: u64,
    pub tid: Pid,
    pub measure: Measure,
    pub fixed_period: Option<u64>,
}

/// Descriptors that stay open, in the main table, for as long as any group lives.
#[derive(Clone)]
pub(super) struct Outputs {
    /// With their CPUs.
    pub rings: Vec<(u32, RawFd)>,
    pub program: Option<RawFd>,
}

pub(super) enum Request {
    Enable { fine_gear: bool, enabled: bool },
    CountLost(Plan),
}

pub(super) struct Group {
    requests: Option<Sender<Request>>,
    answers: Receiver<u64>,
    holder: Option<JoinHandle<()>>,
}

fn open_all(plans: &[Plan], tids: &[Pid], outputs: &Outputs) -> io::Result<Vec<(Event, Plan, Opened)>> {
    // SAFETY: the sampler drops its groups before its rings and its program.
    let borrow = |fd: RawFd| unsafe { BorrowedFd::borrow_raw(fd) };
    let mut events = Vec::new();
    for &tid in tids {
        for (&(cpu, ring), &plan) in outputs.rings.iter().flat_map(|ring| plans.iter().map(move |plan| (ring, plan))) {
            let event = match Event::open(&plan.spec, tid, cpu) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                // The event is for another kind of core.
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) && plan.measure == Measure::Load => continue,
                result => result?,
            };
            event.write_to(borrow(ring))?;
            if let Some(program) = outputs.program.filter(|_| plan.measure == Measure::CpuTime) {
                event.run_program(borrow(program))?;
            }
            let opened = Opened { id: event.id()?, tid, measure: plan.measure, fixed_period: plan.spec.fixed_period() };
            events.push((event, plan, opened));
        }
    }
    Ok(events)
}

fn serve(events: &[(Event, Plan, Opened)], request: Request) -> u64 {
    match request {
        Request::Enable { fine_gear, enabled } => {
            let chosen = events.iter().filter(|(_, plan, _)| plan.is_fine_gear == fine_gear);
            chosen.filter(|(event, ..)| event.set_enabled(enabled).is_ok()).count() as u64
        }
        Request::CountLost(of) => events
            .iter()
            .filter(|(_, plan, _)| (plan.measure, plan.is_fine_gear) == (of.measure, of.is_fine_gear))
            .map(|(event, ..)| event.lost())
            .sum(),
    }
}

impl Group {
    /// A thread that has ended meanwhile is skipped.
    pub fn open(plans: &[Plan], tids: &[Pid], outputs: &Outputs, own_table: bool) -> io::Result<(Self, Vec<Opened>)> {
        let (plans, tids, outputs) = (plans.to_vec(), tids.to_vec(), outputs.clone());
        let ((requests, requested), (answer, answers), (report, reported)) = (channel(), channel(), channel());
        let hold = move || {
            // SAFETY: the events never leave this thread, and the outputs were open before.
            let table = if own_table { unsafe { ascribe_linux::unshare_descriptors() } } else { Ok(()) };
            match table.and_then(|()| open_all(&plans, &tids, &outputs)) {
                Ok(events) => {
                    let _ = report.send(Ok(events.iter().map(|(.., opened)| *opened).collect()));
                    let _ = requested.into_iter().try_for_each(|request| answer.send(serve(&events, request)));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        let holder = Some(thread::Builder::new().name("ascribe-events".into()).spawn(hold)?);
        Ok((Self { requests: Some(requests), answers, holder }, reported.recv().map_err(io::Error::other)??))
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
