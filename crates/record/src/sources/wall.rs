//! `-e wall`: every thread's elapsed time, on and off the CPU, without a signal to any thread that sleeps.
//!
//! Time on the CPU comes from the CPU samples, and time waiting for one from the scheduler's account. A poll that finds
//! a thread blocked stands for the time halfway to the polls on either side, which is unbiased for waits of any length.
//! But on a busy machine the recorder tends to get its turn just when threads block. So the weights are corrected
//! towards the exact blocked time: what has elapsed and was neither running nor runnable.

use std::sync::Arc;

use ascribe_linux::proc::{Blocked, Schedule, ThreadFiles};
use ascribe_linux::{Pid, clock};
use ascribe_model::{Metric, Unit, marker, metric, state};
use ascribe_native::x86_64::Registers;
use ascribe_native::{Failure, Memory};
use rustc_hash::FxHashMap;

use super::{Observation, Source, Timer, cpu};
use crate::decode::{Code, Copy, Detail, Entry, Trace, World};
use crate::{MILLISECOND, Options, SECOND};

/// With more threads than this, one that has not run for a while is polled less often.
const MANY_THREADS: usize = 64;
const SLOWEST_POLL: u64 = 500 * MILLISECOND;
/// One poll may keep the decoder from its samples for this long. The threads that it misses go first next time.
const LONGEST_POLL: u64 = 4 * MILLISECOND;
/// A wait goes into the profile in pieces, so that a recording that is cut off has nearly all of it.
const LONGEST_PIECE: u64 = 500 * MILLISECOND;
/// A running thread's account lags by up to a tick, or by its wait for a CPU.
const LAG: u64 = 100 * MILLISECOND;
const LARGEST_CORRECTION: f64 = 4.0;
/// A thread's waits may get this much more than it has been blocked for so far.
const LARGEST_ADVANCE: i64 = 30 * MILLISECOND as i64;
const COPY_SIZES: [usize; 3] = [16 << 10, 128 << 10, 2 << 20];

/// A stretch of blocked time under one stack.
struct Wait {
    trace: Arc<Trace>,
    detail: Detail,
    start: u64,
    length: u64,
}

struct Watched {
    files: ThreadFiles,
    /// The schedule at `polled_at`.
    schedule: Schedule,
    polled_at: u64,
    /// When it was last seen to have run.
    ran_at: u64,
    /// Blocked time that no stack has got yet. It is too high while the thread's account lags.
    owed: i64,
    /// Where it was blocked at `polled_at`.
    wait: Option<Wait>,
}

pub(super) struct Wall {
    metric: Metric,
    timer: Timer,
    threads: FxHashMap<(Pid, Pid), Watched>,
    /// Threads that start after this have empty accounts then.
    watching_since: Option<u64>,
}

pub(super) fn metric() -> Metric {
    Metric::new(metric::WALL, Unit::Nanoseconds)
}

/// None if the thread ran while its stack was being read.
fn blocked_stack(
    world: &mut World,
    files: ThreadFiles,
    blocked: Blocked,
    schedule: Schedule,
) -> Option<(Arc<Trace>, Detail)> {
    // /proc does not say which mode the registers are of, and a 64-bit stack hardly ever lies this low.
    if blocked.sp >> 32 == 0 && crate::platform::of_process(files.pid).is_some_and(|it| !it.is_x86_64()) {
        let copy = Copy { time: clock::monotonic(), ..Copy::default() };
        let (trace, _) = world.trace(files.pid, files.tid, copy, Vec::new());
        return Some((trace, Detail::Blocked { system_call: None, on_monitor: false }));
    }
    let process = world.processes.get_mut(&files.pid)?;
    let (memory, java) = (process.memory, process.java_thread(files.tid).zip(process.jvm()));
    let on_monitor = java.as_ref().is_some_and(|(thread, (jvm, _))| jvm.waits_for_monitor(&memory, *thread));
    let resume = java.and_then(|(thread, (jvm, _))| jvm.last_java_frame(&memory, thread));
    let mut trace = None;
    for size in COPY_SIZES {
        let stack = memory.up_to(blocked.sp, size);
        files.schedule().filter(|after| *after == schedule)?;
        let (registers, is_all) = (Some(Registers::frame(blocked.pc, blocked.sp, None)), stack.len() < size);
        let copy = Copy { time: clock::monotonic(), registers, stack, is_exact: true, resume, ..Copy::default() };
        if trace.insert(world.trace(files.pid, files.tid, copy, Vec::new()).0).failure != Some(Failure::Cut) || is_all {
            break;
        }
    }
    Some((trace?, Detail::Blocked { system_call: blocked.system_call, on_monitor }))
}

impl Watched {
    /// Credits the current wait with `sampled` time, corrected by what is owed.
    fn pay(&mut self, sampled: u64) {
        if let Some(wait) = &mut self.wait {
            let correction = (self.owed as f64 - sampled as f64) / LAG as f64;
            let corrected = (sampled as f64 * (1.0 + correction).clamp(0.0, LARGEST_CORRECTION)) as i64;
            let paid = corrected.min(self.owed + LARGEST_ADVANCE).max(0);
            wait.length += paid as u64;
            self.owed -= paid;
        }
    }

    fn flush(&mut self, metric: &Metric, world: &mut World) {
        let Some(wait) = self.wait.as_mut().filter(|wait| wait.length > 0) else { return };
        let entry = Entry::sample(wait.start, metric.id, wait.length, Code::Stack(wait.trace.clone()))
            .with(wait.detail.clone());
        world.emit(self.files.pid, self.files.tid, Entry { duration: Some(wait.length), ..entry });
        (wait.start, wait.length) = (wait.start + wait.length, 0);
    }

    fn emit_runnable(&self, metric: &Metric, world: &mut World, now: u64, time: u64) {
        let ThreadFiles { pid, tid } = self.files;
        let code = world.thread(pid, tid, now).last_trace.clone().map_or(Code::Marker(marker::UNKNOWN), Code::Stack);
        world.emit(
            pid,
            tid,
            Entry::counted(self.polled_at, now, metric.id, time, code).with(Detail::State(state::RUNNABLE)),
        );
    }

    fn poll(&mut self, metric: &Metric, world: &mut World) -> Option<()> {
        let (schedule, now) = (self.files.schedule()?, clock::monotonic());
        let (elapsed, runnable) = (now - self.polled_at, schedule.runnable.saturating_sub(self.schedule.runnable));
        self.owed += elapsed as i64 - (schedule.running.saturating_sub(self.schedule.running) + runnable) as i64;
        if runnable > 0 {
            self.emit_runnable(metric, world, now, runnable);
        }
        let has_run = std::mem::replace(&mut self.schedule, schedule) != schedule;
        self.polled_at = now;
        // A thread that has been woken looks unchanged until it gets a CPU.
        let may_be_woken = now - self.ran_at < SECOND;
        if !has_run && self.wait.is_some() && (!may_be_woken || self.files.blocked().is_some()) {
            self.pay(elapsed);
            if self.wait.as_ref()?.length >= (now - self.ran_at).clamp(LONGEST_PIECE, 10 * LONGEST_PIECE) / 2 {
                self.flush(metric, world);
            }
            return Some(());
        }

        self.ran_at = now;
        let next = self.files.blocked().and_then(|blocked| blocked_stack(world, self.files, blocked, schedule));
        self.pay(elapsed / 2);
        self.flush(metric, world);
        self.wait = next.map(|(trace, detail)| Wait { trace, detail, start: now - elapsed / 2, length: 0 });
        self.pay(elapsed / 2);
        let owed = self.owed.max(0) as u64;
        if self.wait.is_none() && has_run && owed > 2 * LAG {
            let unseen =
                Entry::counted(now.saturating_sub(owed), now, metric.id, owed - LAG, Code::Marker(marker::UNKNOWN));
            world.emit(self.files.pid, self.files.tid, unseen.with(Detail::State(state::WAITING)));
            self.owed = LAG as i64;
        }
        Some(())
    }
}

impl Wall {
    pub fn new(options: &Options) -> Self {
        Self {
            metric: metric(),
            timer: Timer::new(options.period()),
            threads: FxHashMap::default(),
            watching_since: None,
        }
    }

    fn follow_threads(&mut self, world: &mut World, now: u64) {
        let living = |world: &World, files: ThreadFiles| {
            let thread = world.processes.get(&files.pid).and_then(|process| process.threads.get(&files.tid));
            thread.map_or(Err(None), |thread| thread.ended_at.map_or(Ok(()), |at| Err(Some(at))))
        };
        let ended: Vec<_> = self.threads.extract_if(|_, watched| living(world, watched.files).is_err()).collect();
        for (_, mut watched) in ended {
            if let Err(Some(ended_at)) = living(world, watched.files) {
                let sampled = ended_at.saturating_sub(watched.polled_at) / 2;
                watched.owed += sampled as i64;
                watched.pay(sampled);
                watched.flush(&self.metric, world);
            }
        }

        let since = *self.watching_since.get_or_insert(now);
        for process in world.processes.values() {
            for (&tid, thread) in process.threads.iter().filter(|(_, thread)| thread.ended_at.is_none()) {
                self.threads.entry((process.pid, tid)).or_insert_with(|| {
                    let files = ThreadFiles { pid: process.pid, tid };
                    let (schedule, polled_at) = match thread.started_at > since {
                        true => (Schedule::default(), thread.started_at),
                        false => (files.schedule().unwrap_or_default(), clock::monotonic()),
                    };
                    Watched { files, schedule, polled_at, ran_at: polled_at, owed: 0, wait: None }
                });
            }
        }
    }
}

impl Source for Wall {
    fn metrics(&self) -> Vec<Metric> {
        vec![self.metric.clone()]
    }

    fn observe(&mut self, observation: &Observation, world: &mut World) {
        if let Some(entry) = cpu::entry(observation, &self.metric) {
            world.emit(observation.pid, observation.tid, entry.with(Detail::State(state::RUNNING)));
            self.threads
                .entry((observation.pid, observation.tid))
                .and_modify(|watched| watched.ran_at = watched.polled_at);
        }
    }

    fn poll(&mut self, world: &mut World) {
        let Some(now) = self.timer.due() else { return };
        if self.watching_since.is_none() && (ThreadFiles { pid: world.root, tid: world.root }).is_hidden() {
            world.warn("no-wall", "blocked time is missing, since /proc does not show where threads wait; run with CAP_SYS_PTRACE, or launch the program under ascribe");
        }
        self.follow_threads(world, now);
        let are_many = self.threads.len() > MANY_THREADS;
        let due_at =
            |it: &Watched| it.polled_at + if are_many { ((it.polled_at - it.ran_at) / 4).min(SLOWEST_POLL) } else { 0 };
        let mut due: Vec<_> = self.threads.values_mut().filter(|watched| due_at(watched) <= now).collect();
        due.sort_unstable_by_key(|watched| due_at(watched));
        let deadline = clock::monotonic() + LONGEST_POLL;
        for watched in due.into_iter().take_while(|_| clock::monotonic() < deadline) {
            watched.poll(&self.metric, world);
        }
    }

    fn settle(&mut self, pid: Pid, world: &mut World) {
        self.follow_threads(world, clock::monotonic());
        for watched in self.threads.values_mut().filter(|watched| watched.files.pid == pid) {
            watched.poll(&self.metric, world);
            watched.flush(&self.metric, world);
        }
    }
}
