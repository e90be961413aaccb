//! One recording from start to seal: sets up the target, starts the threads, and passes signals on.

use std::io::{self, PipeWriter, Write};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ascribe_linux::launch::{Child, Ended};
use ascribe_linux::signals::{self, Signal, Signals};
use ascribe_linux::{Pid, clock, proc};

use crate::capture::{Backlog, Collector, Tempo};
use crate::decode::Decoder;
use crate::naming::Scribe;
use crate::start::{Started, start};
use crate::{Error, Options, SECOND};

/// How long a command may take to end after SIGTERM before the profile is sealed without it. Container runtimes allow
/// ten seconds before they kill us both.
const GRACE: u64 = 4 * SECOND;
const CHECK_EVERY: Duration = Duration::from_millis(200);
/// Half a minute of reports can wait while a large debug file loads.
const REPORTS_IN_FLIGHT: usize = 300;

#[derive(Clone, Copy, Debug)]
pub enum Progress {
    Recording {
        elapsed: Duration,
        samples: u64,
    },
    /// The profile is complete, and the command still runs.
    SavedEarly,
}

pub struct Outcome {
    /// Of a launched command.
    pub status: Option<ExitStatus>,
    /// What went wrong after the target had started. The journal holds what came before.
    pub failure: Option<Error>,
}

/// What the threads of a recording share.
#[derive(Default)]
pub(crate) struct Shared {
    pub samples: AtomicU64,
    /// The launched command's final account, once it has ended.
    pub ended: OnceLock<Ended>,
}

struct Pipeline {
    stop: PipeWriter,
    collector: JoinHandle<()>,
    decoder: JoinHandle<()>,
    scribe: JoinHandle<Result<(), Error>>,
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(format!("ascribe-{name}")).spawn(work)
}

impl Pipeline {
    fn spawn(started: Started, options: &Options, shared: &Arc<Shared>) -> io::Result<Self> {
        let Started { sampler, listener, begin_at, chunks, setting, .. } = started;
        let ((parcels, parcels_in), (reports, reports_in)) = (mpsc::channel(), mpsc::sync_channel(REPORTS_IN_FLIGHT));
        let ((stopped, stop), backlog) = (io::pipe()?, Arc::new(Backlog::default()));
        let (watch, breakpoints) = mpsc::channel();
        let tempo = Tempo::new(options, sampler.is_some());
        let sees_kernel = setting.is_tracked && setting.sees_kernel && !options.only_counts_calls();
        let collector = Collector {
            sampler,
            listener,
            begin_at,
            stop: stopped,
            backlog: backlog.clone(),
            breakpoints,
            parcels,
            tempo,
        };
        let (options, scribes_options, shared) = (options.clone(), options.clone(), shared.clone());
        Ok(Self {
            stop,
            collector: spawn("capture", || collector.run())?,
            decoder: spawn("decode", move || {
                Decoder::new(options, setting, shared, watch).run(parcels_in, &backlog, reports)
            })?,
            scribe: spawn("write", move || Scribe::new(chunks, &scribes_options, sees_kernel).run(reports_in))?,
        })
    }

    fn has_failed(&self) -> bool {
        self.collector.is_finished() || self.decoder.is_finished() || self.scribe.is_finished()
    }

    fn finish(mut self) -> Result<(), Error> {
        let _ = self.stop.write_all(&[0]);
        let collected = self.collector.join().map_err(|_| Error::Panicked("capture"));
        let decoded = self.decoder.join().map_err(|_| Error::Panicked("decoding"));
        self.scribe.join().map_err(|_| Error::Panicked("writing"))?.and(collected).and(decoded)
    }
}

struct Watch<'a> {
    signals: &'a Signals,
    pid: Pid,
    child: Option<Child>,
    shared: &'a Shared,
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
        match &self.child {
            Some(child) => child.try_wait().map(|ended| self.shared.ended.set(ended)).is_none(),
            None => proc::is_running(self.pid),
        }
    }
}

/// Records until the target ends, the time is up, or a signal says so. It must be called before any thread starts.
pub fn record(options: &Options, mut progress: impl FnMut(Progress)) -> Result<Outcome, Error> {
    let signals = Signals::block().map_err(Error::during("take over signals"))?;
    ascribe_linux::retain_freed_memory();
    ascribe_linux::survive_truncated_files();
    let mut started = start(options, &signals)?;
    let begin = clock::monotonic() + options.delay.as_nanos() as u64;
    let stop_at = options.duration.map_or(u64::MAX, |duration| begin + duration.as_nanos() as u64);
    let shared = Arc::new(Shared::default());
    let mut watch =
        Watch { signals: &signals, pid: started.setting.root, child: started.child.take(), shared: &shared, stop_at };

    let pipeline = Pipeline::spawn(started, options, &shared).map_err(Error::during("start the recorder's threads"));
    let result = pipeline.and_then(|pipeline| {
        while watch.target_runs() && clock::monotonic() < watch.stop_at && !pipeline.has_failed() {
            let elapsed = Duration::from_nanos(clock::monotonic().saturating_sub(begin));
            progress(Progress::Recording { elapsed, samples: shared.samples.load(Ordering::Relaxed) });
        }
        pipeline.finish()
    });
    if watch.child.is_some() && shared.ended.get().is_none() {
        if result.is_ok() {
            progress(Progress::SavedEarly);
        }
        while watch.target_runs() {}
    }
    Ok(Outcome { status: shared.ended.get().map(|ended| ended.status), failure: result.err() })
}
