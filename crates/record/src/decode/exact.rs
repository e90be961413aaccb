//! Gets exact copies for the threads that need more than a fragment: from BPF where it is loaded, and otherwise from the
//! agent's signal handler, which can also copy a virtual thread's frozen frames.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use ascribe_attach::{Channel, Config};
use ascribe_linux::Pid;
use ascribe_linux::bpf::StackEnds;
use ascribe_linux::perf::Event;
use ascribe_native::Failure;
use ascribe_native::x86_64::Registers;
use rustc_hash::FxHashSet;

use super::agents::Agent;
use super::trace::{Extent, Trace};
use super::world::World;
use crate::start::Setting;
use crate::{MILLISECOND, Options, Target};

/// Room for the thread's first frame.
const ROOT_FRAME_BYTES: u64 = 256;
/// A thread whose stack's end moves more often switches between stacks, and gets fragments.
const MAX_STACK_MOVES: u8 = 4;
/// Of a thread's last 64 samples, this many must have needed the agent.
const NEEDY_SAMPLES: u32 = 2;
/// After this many samples without an answer, the thread blocks the signal or the program has taken it.
const MAX_UNANSWERED: u32 = 100;
const NEEDLESS_ANSWERS: u32 = 1000;
/// Each takes a descriptor.
const MAX_SIGNALLED: usize = 400;

/// A timer of ours that raises the agent's signal on one thread.
struct Signalling {
    _timer: Event,
    period: u64,
    has_answered: bool,
    unanswered: u32,
    needless: u32,
}

/// How one thread's stack is copied.
#[derive(Default)]
pub(crate) struct Copies {
    stack_end: Option<u64>,
    stack_moves: u8,
    /// One bit for each of the last samples.
    needy: u64,
    signalling: Option<Signalling>,
    is_deaf: bool,
}

impl Copies {
    /// Called for each of perf's samples in user mode, which the agent's then replace.
    pub(super) fn leaves_sampling_to_agent(&mut self) -> bool {
        let Some(signalling) = &mut self.signalling else { return false };
        signalling.unanswered += 1;
        let has_answered = signalling.has_answered;
        if signalling.unanswered > MAX_UNANSWERED {
            (self.signalling, self.is_deaf) = (None, true);
        }
        has_answered
    }

    /// Returns the weight of a sample that our signal caused.
    pub(super) fn answered(&mut self, was_needed: bool) -> Option<u64> {
        let signalling = self.signalling.as_mut()?;
        (signalling.has_answered, signalling.unanswered) = (true, 0);
        signalling.needless = if was_needed { 0 } else { signalling.needless + 1 };
        let weight = signalling.period;
        if signalling.needless > NEEDLESS_ANSWERS {
            (self.signalling, self.needy) = (None, 0);
        }
        Some(weight)
    }
}

/// An agent that was asked for, or why there is none.
type Loaded = Result<Channel, String>;

pub(super) struct ExactCopies {
    stack_ends: Option<StackEnds>,
    /// Threads that may have two sets of events. Only perf's own samples say which set they are from.
    doubled: FxHashSet<Pid>,
    period: u64,
    may_load_agent: bool,
    /// When and where our signal has lately interrupted threads.
    answers: VecDeque<(u64, (u64, u64))>,
    asked_for_agent: FxHashSet<Pid>,
    loaded: (Sender<Loaded>, Receiver<Loaded>),
}

impl ExactCopies {
    pub fn new(options: &Options, setting: &mut Setting) -> Self {
        Self {
            stack_ends: setting.stack_ends.take(),
            doubled: std::mem::take(&mut setting.found_late),
            // Off perf's period, or one timer could always strike while the other is being handled.
            period: options.period() / 100 * 97,
            may_load_agent: matches!(options.target, Target::Attach(_)),
            answers: VecDeque::new(),
            asked_for_agent: FxHashSet::default(),
            loaded: channel(),
        }
    }

    pub fn note_answer(&mut self, time: u64, registers: &Registers) {
        const REMEMBERED: usize = 4096;
        if self.answers.len() == REMEMBERED {
            self.answers.pop_front();
        }
        self.answers.push_back((time, (registers.sp(), registers.pc())));
    }

    /// Whether a sample fell into the delivery or handling of our own signal, whose sample has the same stack, whole,
    /// and stands for that time as well.
    pub fn interrupted_its_own(&self, time: u64, trail: &[(u64, u64)]) -> bool {
        self.answers.iter().any(|(answered, place)| answered.abs_diff(time) < MILLISECOND / 2 && trail.contains(place))
    }

    pub fn inherit(&mut self, tid: Pid, parent: Pid) {
        if self.doubled.contains(&parent) {
            self.doubled.insert(tid);
        }
    }

    pub fn forget(&self, tid: Pid) {
        self.stack_ends.iter().for_each(|ends| ends.set(tid, None));
    }

    /// Returns whether BPF will copy enough from now on.
    fn tell_stack_end(&self, world: &mut World, pid: Pid, tid: Pid, extent: Extent) -> Option<bool> {
        let (ends, process) = (self.stack_ends.as_ref()?, world.processes.get_mut(&pid)?);
        let Copies { stack_end: known, stack_moves, .. } =
            process.threads.get(&tid).filter(|it| it.ended_at.is_none())?.copies;
        let end = match extent {
            _ if stack_moves > MAX_STACK_MOVES || self.doubled.contains(&tid) => return Some(false),
            Extent::Root(sp) if known.is_none() => sp + ROOT_FRAME_BYTES,
            // The ring was full, or the stack is past BPF's limit.
            Extent::Beyond { sp, was_exact: false } if known.is_some_and(|end| end > sp) => return Some(true),
            Extent::Beyond { sp, .. } => match process.read_mappings() {
                Some(mappings) => mappings.iter().find(|mapping| (mapping.start..mapping.end).contains(&sp))?.end,
                None => return Some(true),
            },
            _ => return Some(true),
        };
        let copies = &mut process.threads.get_mut(&tid)?.copies;
        copies.stack_moves += u8::from(known != Some(end));
        copies.stack_end = Some(end).filter(|_| copies.stack_moves <= MAX_STACK_MOVES);
        ends.set(tid, copies.stack_end);
        Some(true)
    }

    /// Attaching waits for the JVM, so it gets a thread of its own.
    fn load_agent(&mut self, pid: Pid) {
        if self.may_load_agent && self.asked_for_agent.insert(pid) {
            let loaded = self.loaded.0.clone();
            let load =
                move || loaded.send(ascribe_attach::attach(pid, &Config::default()).map_err(|error| error.to_string()));
            let _ = std::thread::Builder::new().name("ascribe-attach".into()).spawn(load);
        }
    }

    pub fn connect_loaded_agents(&mut self, world: &mut World) {
        for result in self.loaded.1.try_iter() {
            match result {
                Ok(channel) => {
                    _ = world.processes.get_mut(&channel.pid()).map(|process| process.agent = Some(Agent::new(channel)))
                }
                Err(why) => world.warn(
                    "no-agent",
                    &format!("deep stacks and virtual threads stay cut, since there is no agent: {why}"),
                ),
            }
        }
    }

    /// Learns from one of perf's samples.
    pub fn review(&mut self, world: &mut World, pid: Pid, tid: Pid, trace: &Trace, extent: Extent) -> Option<()> {
        let bpf_suffices = self.tell_stack_end(world, pid, tid, extent) == Some(true);
        let is_needy =
            trace.failure == Some(Failure::FrozenFrames) || trace.failure == Some(Failure::Cut) && !bpf_suffices;
        let process = world.processes.get_mut(&pid).filter(|process| process.has_jvm())?;
        let copies = &mut process.threads.get_mut(&tid).filter(|thread| thread.ended_at.is_none())?.copies;
        copies.needy = copies.needy << 1 | u64::from(is_needy && trace.kernel.is_empty());
        // A carrier of virtual threads will need it all the time.
        let is_habit = copies.needy.count_ones() >= NEEDY_SAMPLES || trace.failure == Some(Failure::FrozenFrames);
        if !is_needy || !is_habit || copies.signalling.is_some() || copies.is_deaf {
            return None;
        }
        let Some(agent) = &process.agent else {
            self.load_agent(pid);
            return None;
        };
        let signal = agent.channel.signal()?;
        if process.threads.values().filter(|thread| thread.copies.signalling.is_some()).count() < MAX_SIGNALLED {
            let _timer = Event::signalling(tid, self.period, signal).ok()?;
            let signalling =
                Signalling { _timer, period: self.period, has_answered: false, unanswered: 0, needless: 0 };
            process.threads.get_mut(&tid)?.copies.signalling = Some(signalling);
            let message = "threads with deep stacks or virtual threads were sampled by the agent's signal handler";
            world.out.note(ascribe_model::Diagnostic::info("agent-copies", message));
        }
        Some(())
    }

    pub fn stop(&mut self, world: &mut World) {
        let threads = world.processes.values_mut().flat_map(|process| process.threads.values_mut());
        threads.for_each(|thread| thread.copies.signalling = None);
    }
}
