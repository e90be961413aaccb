//! One recording from start to seal: sets up the target, starts the threads, and passes signals on.

use std::io::{self, PipeWriter, Write};
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ascribe_linux::launch::Child;
use ascribe_linux::signals::{self, Signal, Signals};
use ascribe_linux::{clock, proc};

use crate::capture::{Backlog, Collector, Entrants, PollInterval};
use crate::decoder::Decoder;
use crate::error::Error;
use crate::members::Members;
use crate::options::Options;
use crate::setup::Status;
use crate::sink::BoundedSender;
use crate::start::{Progress, Started, start};
use crate::symbolize::ProfileWriter;
use crate::time::SECOND;

/// How long a command may take to end after SIGTERM before the profile is sealed without it. Container runtimes allow
/// ten seconds before they kill us both.
const GRACE: u64 = 4 * SECOND;
/// A service manager removes a unit's cgroup while it restarts it.
const CGROUP_RETURNS_WITHIN: u64 = 5 * SECOND;
const CHECK_EVERY: Duration = Duration::from_millis(200);
/// Half a minute of batches can wait while a large debug file loads.
const BATCHES_IN_FLIGHT: usize = 300;

pub struct Outcome {
    /// Of a launched command.
    pub status: Option<ExitStatus>,
    /// What went wrong after the target had started. The journal holds what came before.
    pub failure: Option<Error>,
}

struct Pipeline {
    stop: PipeWriter,
    collector: JoinHandle<()>,
    decoder: JoinHandle<()>,
    writer: JoinHandle<Result<(), Error>>,
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(format!("ascribe-{name}")).spawn(work)
}

impl Pipeline {
    fn spawn(started: Started, options: &Options, status: &Arc<Status>) -> io::Result<Self> {
        let Started { sampler, listener, begin_at, chunks, setup, .. } = started;
        let (captured, to_decode) = mpsc::channel();
        let (decoded, to_write) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (watch, breakpoints) = mpsc::channel();
        let (stopped, stop) = io::pipe()?;
        let backlog = Arc::new(Backlog::default());
        let sees_kernel = setup.is_tracked && setup.sees_kernel && !options.only_counts_calls();
        let collector = Collector {
            interval: PollInterval::new(options, sampler.is_some()),
            sampler,
            entrants: setup.members.cgroup().map(|_| Entrants::new(setup.members.clone())),
            listener,
            begin_at,
            stop: stopped,
            backlog: backlog.clone(),
            breakpoints,
            batches: captured,
        };
        let (decoders_options, writers_options, status) = (options.clone(), options.clone(), status.clone());
        Ok(Self {
            stop,
            collector: spawn("capture", || collector.run())?,
            decoder: spawn("decode", move || {
                Decoder::new(&decoders_options, setup, status, watch).run(
                    to_decode,
                    &backlog,
                    BoundedSender::new(decoded),
                );
            })?,
            writer: spawn("write", move || ProfileWriter::new(chunks, &writers_options, sees_kernel).run(to_write))?,
        })
    }

    fn has_failed(&self) -> bool {
        self.collector.is_finished() || self.decoder.is_finished() || self.writer.is_finished()
    }

    fn finish(mut self) -> Result<(), Error> {
        let _ = self.stop.write_all(&[0]);
        let collected = self.collector.join().map_err(|_| Error::Panicked("capture"));
        let decoded = self.decoder.join().map_err(|_| Error::Panicked("decoding"));
        self.writer.join().map_err(|_| Error::Panicked("writing"))?.and(collected).and(decoded)
    }
}

struct Watch<'a> {
    signals: &'a Signals,
    members: Members,
    /// When its cgroup was last there.
    seen_at: u64,
    child: Option<Child>,
    status: &'a Status,
    stop_at: u64,
}

impl Watch<'_> {
    fn handle(&mut self, signal: Signal) {
        match (signal.number, &self.child) {
            (libc::SIGCHLD, _) | (libc::SIGUSR1 | libc::SIGUSR2, None) => {}
            (_, None) => self.stop_at = 0,
            (number, Some(child)) => {
                if !signal.from_terminal {
                    signals::send(child.pid(), number);
                }
                if number == libc::SIGTERM {
                    self.stop_at = self.stop_at.min(clock::monotonic() + GRACE);
                }
            }
        }
    }

    /// Waits a moment, and says whether the target is still there.
    fn target_runs(&mut self) -> bool {
        let until_stop = Duration::from_nanos(self.stop_at.saturating_sub(clock::monotonic()));
        if let Some(signal) =
            self.signals.wait(if until_stop.is_zero() { CHECK_EVERY } else { until_stop.min(CHECK_EVERY) })
        {
            self.handle(signal);
        }
        match (&self.child, &self.members) {
            (Some(child), _) => child.try_wait().map(|ended| self.status.ended.set(ended)).is_none(),
            (None, Members::Tree(pid)) => proc::is_running(*pid),
            (None, Members::Cgroup(directory)) => {
                if directory.exists() {
                    self.seen_at = clock::monotonic();
                }
                clock::monotonic() < self.seen_at + CGROUP_RETURNS_WITHIN
            }
        }
    }
}

/// Records until the target ends, the time is up, or a signal says so. It must be called before any thread starts.
pub fn record(options: &Options, mut progress: impl FnMut(Progress)) -> Result<Outcome, Error> {
    crate::log::start()?;
    let signals = Signals::block().map_err(Error::during("take over signals"))?;
    ascribe_linux::retain_freed_memory();
    ascribe_linux::survive_truncated_files();
    let mut started = start(options, &signals, &mut progress)?;
    let begin = clock::monotonic() + options.delay.as_nanos() as u64;
    let stop_at = options.duration.map_or(u64::MAX, |duration| begin + duration.as_nanos() as u64);
    let status = Arc::new(Status::default());
    let (members, child, seen_at) = (started.setup.members.clone(), started.child.take(), clock::monotonic());
    let mut watch = Watch { signals: &signals, members, seen_at, child, status: &status, stop_at };

    let pipeline = Pipeline::spawn(started, options, &status).map_err(Error::during("start the recorder's threads"));
    let result = pipeline.and_then(|pipeline| {
        while watch.target_runs() && clock::monotonic() < watch.stop_at && !pipeline.has_failed() {
            let elapsed = Duration::from_nanos(clock::monotonic().saturating_sub(begin));
            progress(Progress::Recording { elapsed, samples: status.samples.load(Ordering::Relaxed) });
        }
        pipeline.finish()
    });
    if watch.child.is_some() && status.ended.get().is_none() {
        if result.is_ok() {
            progress(Progress::SavedEarly);
        }
        while watch.target_runs() {}
    }
    Ok(Outcome { status: status.ended.get().map(|ended| ended.status), failure: result.err() })
}
