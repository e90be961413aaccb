//! Takes each batch through the stages between capture and naming: process state, unwinding and the sources.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use ascribe_linux::{Pid, clock};
use ascribe_model::{Diagnostic, Track};
use ascribe_native::{Failure, RawFrame};

use crate::capture::{Backlog, Breakpoints, Input, Measure, SampleBatch};
use crate::chain_copies::ChainCopies;
use crate::exact_copies::{ExactCopies, Need, Tally};
use crate::options::{Options, SourceKind};
use crate::process::{Cause, Event, Loss, Observation, Observed, ProcessManager, ProcessSnapshot};
use crate::setup::{Setup, Status};
use crate::sink::{BoundedSender, DecodedBatch, Sink};
use crate::sources::{self, Source};
use crate::time::{MILLISECOND, SECOND};
use crate::unwind::{Unwound, WalkerSetup, Workers};

/// The write thread works best on much at once, while the traces are still in the processor's cache.
const SEND_EVERY: u64 = 400 * MILLISECOND;
const FULL_BATCH_ENTRIES: usize = 1000;
/// How long an agent may take to list the objects that are still live.
const FINISH_WITHIN: u64 = 15 * SECOND;

pub struct Decoder {
    processes: ProcessManager,
    pub workers: Workers,
    exact_copies: ExactCopies,
    chain_copies: ChainCopies,
    sources: Vec<Box<dyn Source>>,
    sink: Sink,
    status: Arc<Status>,
    needs_agents_last_words: bool,
    /// Of the last sample that needed its thread's stack as it is now, which soon changes.
    read_live_at: u64,
}

impl Decoder {
    pub fn new(options: &Options, mut setup: Setup, status: Arc<Status>, breakpoints: Sender<Breakpoints>) -> Self {
        let walker = WalkerSetup::new(options);
        let sources = sources::for_options(options, &setup, &status, walker, breakpoints);
        let metrics = sources.iter().flat_map(|source| source.metrics()).collect();
        Self {
            processes: ProcessManager::new(options, &mut setup),
            workers: Workers::new(options, walker),
            exact_copies: ExactCopies::new(options, &mut setup),
            chain_copies: ChainCopies::new(setup.copy_plans),
            sources,
            sink: Sink { metrics, ..Sink::default() },
            status,
            read_live_at: 0,
            needs_agents_last_words: [SourceKind::Alloc, SourceKind::Lock].iter().any(|it| options.has(it)),
        }
    }

    fn offer_event(&mut self, time: u64, track: &Arc<Track>, event: &Event, process: &ProcessSnapshot) {
        for source in &mut self.sources {
            source.on_event(time, track, event, process, &mut self.sink);
        }
    }

    fn offer_sample(&mut self, mut unwound: Unwound, mut process: Arc<ProcessSnapshot>) {
        if let Some(failure @ (Failure::UnknownCode | Failure::UnknownJvm)) = unwound.trace.failure
            && let Some(better) = self.processes.refresh(&process, unwound.sample.stack.time, failure)
        {
            let (again, discoveries) = self.workers.unwind_again(&better, unwound);
            self.sink.discoveries.append(discoveries);
            unwound = again;
            process = better;
        }
        let Unwound { sample, trace, .. } = &unwound;
        if trace.is_live_read
            || matches!(
                trace.failure,
                Some(Failure::Cut | Failure::AlternateStack | Failure::FrozenFrames | Failure::NoChain)
            )
        {
            self.read_live_at = sample.time;
        }
        if let Cause::Cpu { weight } = sample.cause {
            if !sample.is_from_agent && self.exact_copies.interrupted_its_own(&unwound) {
                return;
            }
            if let Some(current) = self.processes.table().by_key(process.key)
                && (!sample.is_from_agent || !sample.stack.chain.is_empty())
                && self.exact_copies.review(&unwound, current, &mut self.sink.notes) == Need::Agent
            {
                self.processes.attach_agent(process.key);
            }
            // The code that it ran while the recorder was stopped is gone by now.
            let during = self.processes.table().outage.latest();
            if during.contains(&sample.time) && (trace.failure.is_some() || trace.frames.contains(&RawFrame::Gap)) {
                self.sink.notes.count_lost(1);
                let loss = Event::Lost { kind: Loss::Of(Measure::CpuTime), samples: 1, weight, during };
                return self.offer_event(sample.time, &sample.track, &loss, &process);
            }
        }
        for source in &mut self.sources {
            source.on_sample(&unwound, &process, &mut self.sink);
        }
    }

    /// Walks the stacks that have been observed, and offers all observations to the sources in their order.
    fn flush(&mut self) {
        let mut jobs = Vec::new();
        // None stands for the next sample.
        let mut order = Vec::new();
        for Observation { process, what } in self.processes.take_observations() {
            match what {
                Observed::Sample(mut sample) => {
                    if self.exact_copies.admit(&mut sample) {
                        jobs.push((process.clone(), sample));
                        order.push((process, None));
                    } else if let Some(Tally { samples, weight }) = self.exact_copies.take_missed(sample.track.id) {
                        self.sink.notes.warn_of_many(
                            samples,
                            "lost",
                            "samples were lost where a thread blocked the agent's signal",
                        );
                        let loss = Event::Lost {
                            kind: Loss::Of(Measure::CpuTime),
                            samples,
                            weight,
                            during: sample.time..sample.time,
                        };
                        order.push((process, Some((sample.time, sample.track, loss))));
                    }
                }
                Observed::Event { track, event: Event::ThreadStarted { parent }, .. } => {
                    self.exact_copies.thread_started(track.tid as Pid, parent);
                }
                Observed::Event { time, track, event: Event::Timed } => self.exact_copies.thread_timed(track.id, time),
                Observed::Event { track, event: Event::ThreadEnded, .. } => {
                    self.exact_copies.thread_ended(track.tid as Pid)
                }
                Observed::Event { time, track, event } => order.push((process, Some((time, track, event)))),
            }
        }
        if order.is_empty() {
            return;
        }
        self.status.samples.fetch_add(jobs.len() as u64, Ordering::Relaxed);
        let (unwound, discoveries) = self.workers.unwind(jobs);
        if discoveries.is_urgent {
            self.read_live_at = clock::monotonic();
        }
        self.sink.discoveries.append(discoveries);
        let mut unwound = unwound.into_iter();
        for (process, event) in order {
            if let Some((time, track, event)) = event {
                self.offer_event(time, &track, &event, &process);
            } else if let Some(sample) = unwound.next() {
                self.offer_sample(sample, process);
            }
        }
    }

    fn observe(&mut self, inputs: Vec<(u64, Input)>, until: u64) {
        for (time, item) in self.processes.begin_batch(inputs, until) {
            if item.needs_flush() {
                self.flush();
            }
            self.processes.apply(time, item);
        }
        self.flush();
    }

    /// Takes what can be read of a process only while it lives.
    fn settle(&mut self, pid: Pid) {
        self.processes.settle(pid);
        if self.processes.table().began.is_some() {
            for source in &mut self.sources {
                source.settle(pid, self.processes.table(), &mut self.sink);
            }
        }
    }

    pub fn decode(&mut self, inputs: Vec<(u64, Input)>, until: u64) {
        self.observe(inputs, until);
        self.processes.end_batch(until);
        for (process, source) in self.chain_copies.arrange(self.processes.table(), until, &mut self.sink.notes) {
            self.processes.set_chain_source(process, source);
        }
        self.flush();
        if self.processes.table().began.is_some() {
            for source in &mut self.sources {
                source.poll(self.processes.table(), &mut self.sink);
            }
        }
        for pid in self.processes.exiting() {
            self.settle(pid);
            self.processes.release_exit(pid);
        }
        self.processes.unmap_unused_code();
        self.flush();
        self.exact_copies.forget_ended(self.processes.table());
    }

    pub fn finish(&mut self) {
        self.exact_copies.stop();
        for pid in self.processes.stop_sampling() {
            self.settle(pid);
            self.processes.close(pid);
        }
        self.flush();
        for source in &mut self.sources {
            source.finish(self.processes.table(), &mut self.sink);
        }
        if self.status.ended.get().is_some_and(|ended| ended.status.signal() == Some(libc::SIGKILL)) {
            let message = "the command was killed, so what it had yet to report is missing, and its last Java frames may be unnamed";
            self.sink.notes.warn(Diagnostic::KILLED, message);
        }
        let deadline = clock::monotonic() + FINISH_WITHIN;
        while self.needs_agents_last_words && self.processes.ask_agents_to_finish() && clock::monotonic() < deadline {
            std::thread::sleep(Duration::from_millis(2));
            self.observe(Vec::new(), u64::MAX);
        }
    }

    pub fn take_batch(&mut self) -> DecodedBatch {
        let processes = self.processes.take_changes(&mut self.sink.notes);
        let modules = self.processes.modules().take_changes();
        DecodedBatch { sink: std::mem::take(&mut self.sink), modules, processes, receipt: Arc::default() }
    }

    pub fn run(mut self, batches: Receiver<SampleBatch>, backlog: &Backlog, mut output: BoundedSender) {
        ascribe_linux::hurry_this_thread();
        let mut sent_at = 0;
        for mut batch in &batches {
            // Each round empties the agents' rings, so a round for each late batch would never catch up with a full one.
            // A new agent's ring must be read before its process can end, and so it ends the round.
            while !batch.has_agent
                && let Ok(later) = batches.try_recv()
            {
                batch.append(later);
            }
            let SampleBatch { until, inputs, bytes, .. } = batch;
            self.decode(inputs, until);
            backlog.decoded(bytes, until);
            backlog.hurry(self.processes.urgent_at().max(self.read_live_at) + SECOND);
            let has_released_modules = self.processes.modules().release_unmapped();
            if until - sent_at >= SEND_EVERY || self.sink.entries.len() >= FULL_BATCH_ENTRIES || has_released_modules {
                sent_at = until;
                if !output.send(self.take_batch()) {
                    return;
                }
            }
        }
        self.finish();
        output.send(self.take_batch());
        // Sealing begins when the sender is gone, and should find the caches' memory free.
        drop(self);
    }
}
