//! Everything that can fail before the first sample, in an order that leaves nothing behind when it does.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use ascribe_attach::{Channel, Config, Listener};
use ascribe_linux::launch::{Child, Held};
use ascribe_linux::signals::{Signal, Signals};
use ascribe_linux::{Pid, clock, kernel, proc};
use ascribe_model::{Diagnostic, RunInfo};
use rustc_hash::FxHashSet;
use rustix::fs::Mode;
use rustix::process::umask;

use crate::capture::{Sampler, explain_perf_denial};
use crate::error::Error;
use crate::members::Members;
use crate::options::{Engine, Options, SourceKind, Target};
use crate::process::is_from_jar;
use crate::runtime::hotspot::Recompiling;
use crate::setup::Setup;
use crate::symbolize::Chunks;
use crate::{distortion, platform};

/// Shorter waits are sampled, and weighted up.
const LOCK_THRESHOLD: Duration = Duration::from_micros(100);
/// A process may start threads while its others are being attached.
const ATTACH_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The recording will start when the JVM has compiled its code again.
    Recompiling,
    /// With what that has cost.
    Recompiled(&'a str),
    Recording {
        elapsed: Duration,
        samples: u64,
    },
    /// The profile is complete, and the command still runs.
    SavedEarly,
}

pub(crate) struct Started {
    pub sampler: Option<Sampler>,
    pub listener: Option<Listener>,
    pub begin_at: Option<u64>,
    pub child: Option<Child>,
    pub chunks: Chunks,
    pub setup: Setup,
}

/// The way of sampling that was chosen.
struct Capture {
    sampler: Option<Sampler>,
    /// Why there is no sampler, unless that was asked for.
    denial: Option<String>,
    agent: Config,
}

impl Capture {
    fn choose(options: &Options) -> Result<Self, Error> {
        let (sampler, denial) = match options.engine {
            Some(Engine::Signal) => (None, None),
            _ => Sampler::prepare(options)?.map_or_else(|why| (None, Some(why)), |sampler| (Some(sampler), None)),
        };
        let counter = options.sources.iter().find(|source| matches!(source, SourceKind::Counter { .. }));
        let insists = options.engine.filter(|&engine| engine != Engine::Signal).map(|_| "--engine".to_string());
        if sampler.is_none()
            && let Some(what) = counter.map(|source| format!("-e {source}")).or(insists)
        {
            return Err(Error::PerfDenied {
                what,
                why: denial.unwrap_or("--engine signal rules them out: leave it out".into()),
            });
        }
        let needs_timers = sampler.is_none() && options.samples_cpu();
        let may_interrupt_calls = !kernel::Version::running().defers_cpu_timer_signals();
        let are_timers_unsafe = may_interrupt_calls && proc::has_tickless_cpus();
        let lacks_bpf = sampler.as_ref().is_some_and(|sampler| sampler.copy_plans().is_none());
        let times_python = lacks_bpf && options.samples_cpu() && !are_timers_unsafe;
        if needs_timers && are_timers_unsafe {
            return Err(Error::SignalsUnsafe(denial.unwrap_or("leave out --engine signal".into())));
        }
        let agent = Config {
            alloc_interval: options.has(&SourceKind::Alloc).then_some(options.alloc_interval),
            lock_threshold: options.has(&SourceKind::Lock).then_some(LOCK_THRESHOLD),
            cpu_timer: needs_timers.then(|| Duration::from_nanos(options.period())),
            python_timer: times_python.then(|| Duration::from_nanos(options.period())),
            is_timer_in_user_mode: may_interrupt_calls || times_python,
            recompile: options.recompile,
            calls: options.has(&SourceKind::Calls).then(|| options.calls.clone()),
            spans: options.spans.clone(),
            variables: options.has(&SourceKind::Data),
            devices: options.has(&SourceKind::Accel) && matches!(options.target, Target::Launch(_)),
            native_interval: options.has(&SourceKind::NativeMemory).then_some(options.alloc_interval),
            parked_threads: options.has(&SourceKind::Wall),
            // An executor's time would be counted twice.
            may_be_guest: !is_from_jar(),
        };
        Ok(Self { sampler, denial, agent })
    }

    /// What cannot be recorded without the agent, if anything.
    fn need_for_agent(&self) -> Option<String> {
        let timers = match &self.denial {
            Some(why) => format!("{why}\nSampling without perf events"),
            None => "--engine signal".into(),
        };
        let Config { alloc_interval, lock_threshold, cpu_timer, recompile, devices, .. } = self.agent;
        let needs = [
            cpu_timer.map(|_| timers),
            alloc_interval.map(|_| "-e alloc".into()),
            lock_threshold.map(|_| "-e lock".into()),
            self.agent.native_interval.map(|_| "-e nativemem".into()),
            self.agent.calls.as_ref().map(|_| "-e calls".into()),
            self.agent.spans.first().map(|_| "--span".into()),
            devices.then(|| "-e accel".into()),
        ];
        needs.into_iter().flatten().next().or(recompile.then(|| "--recompile".into()))
    }

    fn follow(&mut self, pid: Pid, tids: &[Pid]) -> Result<(), Error> {
        let Some(sampler) = &mut self.sampler else { return Ok(()) };
        sampler.follow(pid, tids).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Error::NoAccess(pid),
            _ => Error::PerfDenied { what: "sampling".into(), why: explain_perf_denial(&error) },
        })
    }

    fn info(&self, options: &Options, words: Vec<String>) -> RunInfo {
        RunInfo {
            command: if options.full_command { words } else { ascribe_model::command::shortened(&words) },
            full_command: options.full_command,
            host: proc::host_name(),
            started: clock::monotonic() as i64 + clock::epoch_offset() + options.delay.as_nanos() as i64,
            sources: options.sources.iter().map(SourceKind::to_string).collect(),
            interval: options.interval.as_nanos() as i64,
            engine: match &self.sampler {
                _ if options.only_counts_calls() => String::new(),
                sampler => sampler.as_ref().map_or("the agent's signal handler", Sampler::engine).into(),
            },
            labels: options.labels.clone(),
        }
    }

    fn into_started(mut self, members: Members, chunks: Chunks, options: &Options) -> Started {
        let mut notes = self.sampler.as_mut().map(|sampler| std::mem::take(&mut sampler.notes)).unwrap_or_default();
        notes.extend(self.denial.filter(|_| options.samples_cpu()).map(|why| {
            Diagnostic::warning(
                "no-perf-events",
                format!("sampled by signals, at the kernel's tick rate at most, since {why}"),
            )
        }));
        notes.extend(options.warning.clone());
        notes.extend(distortion::notes(options));
        let setup = Setup {
            members,
            is_tracked: self.sampler.is_some(),
            sees_kernel: self.sampler.as_ref().map_or(!self.agent.is_timer_in_user_mode, |sampler| sampler.sees_kernel),
            began: None,
            cpu_before_exec: 0,
            copy_plans: self.sampler.as_ref().and_then(Sampler::copy_plans),
            found_late: self.sampler.as_ref().map(|sampler| sampler.found_late().clone()).unwrap_or_default(),
            agent_config: self.agent,
            agents: Vec::new(),
            notes,
        };
        let begin_at = Some(clock::monotonic() + options.delay.as_nanos() as u64);
        Started { sampler: self.sampler, listener: None, begin_at, child: None, chunks, setup }
    }
}

fn launch(command: &[OsString], options: &Options, signals: &Signals) -> Result<Started, Error> {
    let name = command.first().cloned().unwrap_or_default();
    platform::check(platform::of_command(&name), format!("`{}`", name.display()))?;
    let mut capture = Capture::choose(options)?;
    let (listener, no_agent) = match (Listener::new(&capture.agent), capture.need_for_agent()) {
        (Ok(listener), _) => (Some(listener), None),
        (Err(cause), Some(what)) => return Err(Error::Agent { what, cause }),
        (Err(cause), None) => {
            (None, Some(format!("a JVM's last samples may be unnamed, since there is no agent: {cause}")))
        }
    };
    let environment = listener.as_ref().map(Listener::environment).unwrap_or_default();
    let held = Held::fork(command, environment, signals).map_err(Error::during("start a process"))?;
    let pid = held.pid();
    capture.follow(pid, &[pid])?;
    // After the fork, so that the command keeps its own umask.
    if options.full_command {
        keep_new_files_private();
    }
    let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let chunks = Chunks::create(options, capture.info(options, words.clone()))?;

    let (began, cpu_before_exec) = (clock::monotonic(), clock::process_cpu(pid).unwrap_or(0));
    let child = match held.release() {
        Ok(child) => child,
        Err(cause) => {
            chunks.discard();
            let command = words.into_iter().next().unwrap_or_default();
            let is_missing = cause.kind() == io::ErrorKind::NotFound;
            return Err(if is_missing { Error::NoCommand(command) } else { Error::NotExecutable { command, cause } });
        }
    };
    let mut started =
        Started { listener, child: Some(child), ..capture.into_started(Members::Tree(pid), chunks, options) };
    started.setup.notes.extend(no_agent.map(|message| Diagnostic::warning("no-agent", message)));
    if options.delay.is_zero() {
        started.begin_at = None;
        started.setup.began = Some(began);
        started.setup.cpu_before_exec = cpu_before_exec;
    }
    Ok(started)
}

fn check_attachable(pid: Pid) -> Result<(), Error> {
    match proc::thread_group(pid) {
        Some(group) if group != pid => Err(Error::NotAProcess { tid: pid, pid: group }),
        _ if !proc::is_running(pid) => Err(Error::NoProcess(pid)),
        _ => proc::mappings(pid).map(drop).map_err(|_| Error::NoAccess(pid)),
    }
}

/// Others may not learn from a profile what they could not from its process. They can still find it, and be told why
/// it does not open.
pub fn keep_new_files_private() {
    let private = Mode::RGRP | Mode::WGRP | Mode::ROTH | Mode::WOTH;
    umask(umask(private) | private);
}

/// Waits until the recompiled code has settled, and returns what that has cost.
fn await_recompiled(
    mut recompiling: Recompiling,
    agent: &mut Channel,
    signals: &Signals,
    progress: &mut dyn FnMut(Progress),
) -> Result<Diagnostic, Error> {
    agent.set_sampling(false);
    progress(Progress::Recompiling);
    loop {
        let is_to_stop = |signal: Signal| ![libc::SIGCHLD, libc::SIGUSR1, libc::SIGUSR2].contains(&signal.number);
        if signals.wait(Duration::from_millis(100)).is_some_and(is_to_stop) {
            return Err(Error::StoppedWhileRecompiling);
        }
        if !proc::is_running(agent.pid()) {
            return Err(Error::NoProcess(agent.pid()));
        }
        agent.keep_alive();
        if let Some(cost) = recompiling.poll() {
            progress(Progress::Recompiled(&cost.message));
            return Ok(cost);
        }
    }
}

fn attach(
    pid: Pid,
    options: &Options,
    signals: &Signals,
    progress: &mut dyn FnMut(Progress),
) -> Result<Started, Error> {
    check_attachable(pid)?;
    platform::check(platform::of_process(pid), format!("process {pid}"))?;
    if options.full_command || proc::user(pid).is_none_or(|user| !user.is_ours()) {
        keep_new_files_private();
    }
    let mut capture = Capture::choose(options)?;
    let create = |capture: &Capture| Chunks::create(options, capture.info(options, proc::command_line(pid)));
    let mut chunks = create(&capture)?;
    let mut notes = Vec::new();
    let mut connect = || {
        let recompiling = options.recompile.then(|| Recompiling::begin(pid));
        let load = |what| ascribe_attach::attach(pid, &capture.agent).map_err(|cause| Error::Agent { what, cause });
        let mut agent = capture.need_for_agent().map(load).transpose()?;
        if let Some((recompiling, agent)) = recompiling.zip(agent.as_mut()) {
            notes.push(await_recompiled(recompiling, agent, signals, progress)?);
        }
        if agent.is_none() && options.target.runs_engine() {
            let hooked = match load("finding the engine's operators".into()) {
                // Its time would be counted twice.
                Err(busy @ Error::Agent { cause: ascribe_attach::Error::Busy(_), .. }) if is_from_jar() => {
                    return Err(busy);
                }
                hooked => hooked,
            };
            agent = hooked.map_err(|error| notes.push(Diagnostic::warning("no-agent", error.to_string()))).ok();
        }
        let mut followed = FxHashSet::default();
        for _ in 0..ATTACH_ROUNDS {
            let found: Vec<Pid> =
                Members::Tree(pid).threads().into_iter().filter(|&tid| followed.insert(tid)).collect();
            capture.follow(pid, &found)?;
        }
        Ok(agent)
    };
    match connect() {
        Ok(agent) => {
            // The directory was made first so that a refusal would cost the program nothing. Its clock starts now.
            if options.recompile {
                chunks.discard();
                chunks = create(&capture)?;
            }
            let mut started = capture.into_started(Members::Tree(pid), chunks, options);
            started.setup.agents.extend(agent);
            started.setup.notes.append(&mut notes);
            Ok(started)
        }
        Err(error) => {
            chunks.discard();
            Err(error)
        }
    }
}

/// Its processes get their events once the recording has begun, as do those that enter later.
fn watch_cgroup(directory: &Path, options: &Options) -> Result<Started, Error> {
    let members = Members::Cgroup(directory.into());
    let pids = members.processes();
    if let Some(&first) = pids.first().filter(|_| members.threads().is_empty() && members.processes() == pids) {
        return Err(Error::NoAccess(first));
    }
    // Whose processes will enter is not known.
    keep_new_files_private();
    let capture = Capture::choose(options)?;
    let words = pids.iter().min().map(|&oldest| proc::command_line(oldest)).unwrap_or_default();
    let chunks = Chunks::create(options, capture.info(options, words))?;
    let mut started = capture.into_started(members, chunks, options);
    if started.sampler.is_none() {
        let message = "without perf events, only the cgroup's JVMs are sampled";
        started.setup.notes.push(Diagnostic::warning("unsampled-process", message));
    }
    Ok(started)
}

pub(crate) fn start(
    options: &Options,
    signals: &Signals,
    progress: &mut dyn FnMut(Progress),
) -> Result<Started, Error> {
    match &options.target {
        Target::Launch(command) => launch(command, options, signals),
        Target::Attach(pid) => attach(*pid, options, signals, progress),
        Target::Cgroup(directory) => watch_cgroup(directory, options),
    }
}
