//! What is known of the agent in one process.

use ascribe_attach::Channel;
use ascribe_linux::Pid;
use ascribe_model::Track;

pub struct Agent {
    pub channel: Channel,
    pub has_finished: bool,
    /// Since when it holds its process just before the exit.
    pub held_since: Option<u64>,
    pub lost: u64,
    /// The threads that count calls, by their numbers in the arena. The first is the main thread.
    pub counting_threads: Vec<CountingThread>,
    /// The snapshot has the code of this many of the arena's functions.
    pub mapped_functions: u32,
}

pub struct CountingThread {
    pub tid: Pid,
    /// Empty unless its runtime gave it one.
    pub name: String,
    /// It outlives the thread.
    pub track: Track,
}

impl Agent {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            has_finished: false,
            held_since: None,
            lost: 0,
            counting_threads: Vec::new(),
            mapped_functions: 0,
        }
    }
}
