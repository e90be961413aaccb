//! Everything that can fail before the first sample, in an order that leaves nothing behind when it does.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use ascribe_attach::{Channel, Config, Listener};
use ascribe_linux::bpf::StackEnds;
use ascribe_linux::launch::{Child, Held};
use ascribe_linux::signals::Signals;
use ascribe_linux::{Pid, clock, proc};
use ascribe_model::{Diagnostic, RunInfo};
use ascribe_native::Platform;
use rustc_hash::FxHashSet;
use rustix::fs::Mode;
use rustix::process::umask;

use crate::capture::{Sampler, explain_perf_denial};
use crate::naming::Chunks;
use crate::{Engine, Error, Options, SourceKind, Target, platform};

/// Shorter waits are sampled, and weighted up.
const LOCK_THRESHOLD: Duration = Duration::from_micros(100);
/// A process may start threads while its others are being attached.
const ATTACH_ROUNDS: usize = 3;

/// What the decoder needs to know of how the recording was set up.
pub(crate) struct Setting {
    pub root: Pid,
    /// Perf events report forks, exits and mappings. Otherwise they are read from /proc.
    pub is_tracked: bool,
    pub sees_kernel: bool,
    /// Set if sampling began with the command's `exec`.
    pub began: Option<u64>,
    pub cpu_before_exec: u64,
    pub stack_ends: Option<StackEnds>,
    /// Threads that started while the others were being attached.
    pub found_late: FxHashSet<Pid>,
    pub agents: Vec<Channel>,
    pub notes: Vec<Diagnostic>,
}

pub(crate) struct Started {
    pub sampler: Option<Sampler>,
    pub listener: Option<Listener>,
    pub begin_at: Option<u64>,
    pub child: Option<Child>,
    pub chunks: Chunks,
    pub setting: Setting,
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
        let agent = Config {
            alloc_interval: options.has(&SourceKind::Alloc).then_some(options.alloc_interval),
            lock_threshold: options.has(&SourceKind::Lock).then_some(LOCK_THRESHOLD),
            cpu_timer: (sampler.is_none() && options.samples_cpu()).then(|| Duration::from_nanos(options.period())),
            recompile: options.recompile,
            calls: options.has(&SourceKind::Calls).then(|| options.calls.clone()),
            spans: options.spans.clone(),
            variables: options.has(&SourceKind::Data),
            devices: options.has(&SourceKind::Accel) && matches!(options.target, Target::Launch(_)),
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
            self.agent.calls.as_ref().map(|_| "-e calls".into()),
            self.agent.spans.first().map(|_| "--span".into()),
            devices.then(|| "-e accel".into()),
        ];
        needs.into_iter().flatten().next().or(recompile.then(|| "--recompile".into()))
    }

    fn follow(&mut self, pid: Pid, tids: &[Pid]) -> Result<(), Error> {
        let Some(sampler) = &mut self.sampler else { return Ok(()) };
        sampler.follow(tids).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Error::NoAccess(pid),
            _ => Error::PerfDenied { what: "sampling".into(), why: explain_perf_denial(&error) },
        })
    }

    fn info(&self, options: &Options, mut command: Vec<String>) -> RunInfo {
        if options.redact {
            command.truncate(1);
        }
        RunInfo {
            command,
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

    fn into_started(mut self, root: Pid, chunks: Chunks, options: &Options) -> Started {
        let mut notes = self.sampler.as_mut().map(|sampler| std::mem::take(&mut sampler.notes)).unwrap_or_default();
        notes.extend(self.denial.filter(|_| options.samples_cpu()).map(|why| {
            Diagnostic::warning(
                "no-perf-events",
                format!("sampled by signals, at the kernel's tick rate at most, since {why}"),
            )
        }));
        notes.extend(options.warning.clone());
        notes.extend(crate::distortion::notes(options));
        let setting = Setting {
            root,
            is_tracked: self.sampler.is_some(),
            sees_kernel: self.sampler.as_ref().is_none_or(|sampler| sampler.sees_kernel),
            began: None,
            cpu_before_exec: 0,
            stack_ends: self.sampler.as_ref().and_then(Sampler::stack_ends),
            found_late: self.sampler.as_ref().map(|sampler| sampler.late.clone()).unwrap_or_default(),
            agents: Vec::new(),
            notes,
        };
        let begin_at = Some(clock::monotonic() + options.delay.as_nanos() as u64);
        Started { sampler: self.sampler, listener: None, begin_at, child: None, chunks, setting }
    }
}

fn launch(command: &[OsString], options: &Options, signals: &Signals) -> Result<Started, Error> {
    let name = command.first().cloned().unwrap_or_default();
    let platform = platform::of_command(&name);
    platform::check(platform, format!("`{}`", name.display()))?;
    let mut capture = Capture::choose(options)?;
    let (listener, no_agent) = match (Listener::new(&capture.agent), capture.need_for_agent()) {
        (Ok(listener), _) => (Some(listener), None),
        (Err(cause), Some(what)) => return Err(Error::Agent { what, cause }),
        (Err(cause), None) => {
            (None, Some(format!("a JVM's last samples may be unnamed, since there is no agent: {cause}")))
        }
    };
    let mut environment = listener.as_ref().map(Listener::environment).unwrap_or_default();
    // A JVM does not start if it cannot load its agent.
    environment.retain(|(variable, _)| platform != Some(Platform::Musl) || variable != "JAVA_TOOL_OPTIONS");
    let held = Held::fork(command, environment, signals).map_err(Error::during("start a process"))?;
    let pid = held.pid();
    capture.follow(pid, &[pid])?;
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
    let mut started = Started { listener, child: Some(child), ..capture.into_started(pid, chunks, options) };
    started.setting.notes.extend(no_agent.map(|message| Diagnostic::warning("no-agent", message)));
    if options.delay.is_zero() {
        (started.begin_at, started.setting.began, started.setting.cpu_before_exec) =
            (None, Some(began), cpu_before_exec);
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
fn keep_new_files_private() {
    let private = Mode::RGRP | Mode::WGRP | Mode::ROTH | Mode::WOTH;
    umask(umask(private) | private);
}

fn attach(pid: Pid, options: &Options) -> Result<Started, Error> {
    check_attachable(pid)?;
    platform::check(platform::of_process(pid), format!("process {pid}"))?;
    if proc::user(pid).is_none_or(|user| !user.is_ours()) {
        keep_new_files_private();
    }
    let mut capture = Capture::choose(options)?;
    let chunks = Chunks::create(options, capture.info(options, proc::command_line(pid)))?;
    let mut notes = Vec::new();
    let mut connect = || {
        // Before the agent has code compiled again.
        if options.recompile {
            crate::decode::switch_on_exact_inlining(pid);
        }
        let load = |what| ascribe_attach::attach(pid, &capture.agent).map_err(|cause| Error::Agent { what, cause });
        let mut agent = capture.need_for_agent().map(load).transpose()?;
        if agent.is_none() && options.target.spark_class().is_some() {
            let hooked = load("finding Spark's operators".into());
            agent = hooked.map_err(|error| notes.push(Diagnostic::warning("no-agent", error.to_string()))).ok();
        }
        let mut followed = FxHashSet::default();
        for _ in 0..ATTACH_ROUNDS {
            let readable = proc::process_tree(pid).into_iter().filter(|&member| proc::mappings(member).is_ok());
            let found: Vec<Pid> = readable.flat_map(proc::threads).filter(|&tid| followed.insert(tid)).collect();
            capture.follow(pid, &found)?;
        }
        Ok(agent)
    };
    match connect() {
        Ok(agent) => {
            let mut started = capture.into_started(pid, chunks, options);
            started.setting.agents.extend(agent);
            started.setting.notes.append(&mut notes);
            Ok(started)
        }
        Err(error) => {
            chunks.discard();
            Err(error)
        }
    }
}

pub(crate) fn start(options: &Options, signals: &Signals) -> Result<Started, Error> {
    match &options.target {
        Target::Launch(command) => launch(command, options, signals),
        Target::Attach(pid) => attach(*pid, options),
    }
}
