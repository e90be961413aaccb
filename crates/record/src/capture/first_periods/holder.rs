//! A thread that opens and holds timers. Opening takes too long for the capture thread, and there can be more timers
//! than one descriptor table has room for.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use ascribe_linux::perf::Event;
use ascribe_linux::{Pid, clock};
use rustc_hash::FxHashMap;

use super::weights::{Stretch, Timer};
use crate::capture::batch::Measure;
use crate::capture::events::{self, Output};

pub enum Request {
    Open(Pid),
    Close(Pid),
}

/// It is sent before the timers start, and so before their samples.
pub struct Opened {
    pub tid: Pid,
    pub cpu: u32,
    pub time: u64,
    /// With their events' ids.
    pub timers: [(u64, Timer); 2],
}

#[derive(Clone)]
pub struct Settings {
    pub outputs: Vec<Output>,
    pub stretch: Stretch,
    pub sees_kernel: bool,
    pub opened: Sender<Opened>,
}

pub struct Holder {
    requests: Option<Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Settings {
    fn open_on(&self, tid: Pid, output: &Output, number: u64) -> io::Result<[Event; 2]> {
        let cpu = output.cpu;
        let open = |timer: Timer| {
            let event = Event::open_timer(timer.period, self.sees_kernel, tid, cpu)?;
            output.connect(&event, Measure::FirstPeriods)?;
            io::Result::Ok(event)
        };
        let [single, repeating] = self.stretch.timers(number);
        let events = [open(single)?, open(repeating)?];
        let timers = [(events[0].id()?, single), (events[1].id()?, repeating)];
        self.opened.send(Opened { tid, cpu, time: clock::monotonic(), timers }).map_err(io::Error::other)?;
        events[0].enable_for(single.samples)?;
        events[1].enable_for(repeating.samples)?;
        Ok(events)
    }

    fn serve(&self, requests: Receiver<Request>) {
        let mut held: FxHashMap<Pid, Vec<Event>> = FxHashMap::default();
        let mut numbers: Vec<u64> =
            (0..self.outputs.len() as u64).map(|cpu| clock::monotonic() + (cpu << 40)).collect();
        for request in requests {
            let tid = match request {
                Request::Open(tid) => tid,
                Request::Close(tid) => {
                    held.remove(&tid);
                    continue;
                }
            };
            let Ok(allowed) = rustix::thread::sched_getaffinity(rustix::process::Pid::from_raw(tid as i32)) else {
                continue;
            };
            for (output @ &Output { cpu, .. }, number) in self.outputs.iter().zip(&mut numbers) {
                if (cpu as usize) < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(cpu as usize) {
                    *number += 1;
                    // The thread may have ended. Else it keeps its inherited timer.
                    let Ok(events) = self.open_on(tid, output, *number) else { break };
                    held.entry(tid).or_default().extend(events);
                }
            }
        }
    }
}

impl Holder {
    /// Also says whether it has a descriptor table of its own.
    pub fn start(settings: Settings) -> io::Result<(Self, bool)> {
        let ((requests, requested), (report, reported)) = (channel(), channel());
        let hold = move || {
            // SAFETY: the events never leave this thread, which uses no other descriptors than the outputs.
            let table = unsafe { ascribe_linux::unshare_descriptors(&events::descriptors(&settings.outputs)) };
            let _ = report.send(table.is_ok());
            settings.serve(requested);
        };
        let thread = Some(thread::Builder::new().name("ascribe-timers".into()).spawn(hold)?);
        Ok((Self { requests: Some(requests), thread }, reported.recv().map_err(io::Error::other)?))
    }

    pub fn ask(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}
