//! What the capture thread hands on.

use ascribe_attach::Channel;
use ascribe_linux::Pid;
use ascribe_linux::perf::{Record, Sample};
use ascribe_model::Diagnostic;

/// What a sample counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    CpuTime,
    /// CPU time by a quiet thread's own timers. It leaves this thread as `CpuTime`.
    FirstPeriods,
    /// The source at this index of the options.
    Counter(usize),
    /// A page fault, for `-e data`.
    FirstTouch,
    /// A PEBS or IBS sample, for `-e data`.
    Load,
    /// A hit of one of the [`Breakpoints`].
    Breakpoint,
}

/// Asks for a sample whenever a thread of the process runs one of these instructions.
pub struct Breakpoints {
    pub pid: Pid,
    pub addresses: Vec<u64>,
}

pub enum Input {
    /// Sampling has started, on processes that may have been running for a while.
    Began,
    Sample(Measure, Sample),
    /// Mappings, names, forks and exits.
    Change(Record),
    /// Records that found a ring full or were skipped, and how much of `measure` they would have stood for.
    Lost {
        /// The process and the thread, if they are known.
        thread: Option<(Pid, Pid)>,
        count: u64,
        measure: Measure,
        weight: u64,
    },
    /// Records of forks and mappings may be missing, though no ring was full.
    Missed,
    /// A process of the cgroup that no fork has announced.
    Entered(Pid),
    Agent(Channel),
    Note(Diagnostic),
}

pub fn stack_bytes(inputs: &[(u64, Input)]) -> usize {
    inputs.iter().map(|(_, input)| if let Input::Sample(_, sample) = input { sample.stack.len() } else { 0 }).sum()
}

/// Everything that happened up to `until`, with its times.
pub struct SampleBatch {
    pub until: u64,
    pub inputs: Vec<(u64, Input)>,
    /// Of stack copies.
    pub bytes: usize,
    pub has_agent: bool,
}

impl SampleBatch {
    pub fn append(&mut self, mut later: Self) {
        self.until = later.until;
        self.inputs.append(&mut later.inputs);
        self.bytes += later.bytes;
        self.has_agent |= later.has_agent;
    }
}
