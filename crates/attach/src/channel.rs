//! The recorder's end of one agent.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use ascribe_jvm::class_name;
use ascribe_wire::calls::Arena;
use ascribe_wire::chain::Spec;
use ascribe_wire::control::{exit, request, status};
use ascribe_wire::{Control, Kind, Record, Ring};

/// The connection to the agent in one process image: after an `exec`, a new channel comes with the same pid.
///
/// Dropping it releases a held exit and detaches the agent. Nothing here notices that the process has died.
pub struct Channel {
    pid: u32,
    ring: Ring,
    buffer: Vec<u8>,
    malformed: u64,
    finish: Finish,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finish {
    NotAsked,
    Asked,
    Answered,
}

impl Channel {
    pub(crate) fn new(pid: u32, ring: Ring) -> Channel {
        ring.control().beat();
        Channel { pid, ring, buffer: Vec::new(), malformed: 0, finish: Finish::NotAsked }
    }

    /// The process's id in the recorder's PID namespace.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Where the process counts its calls, if it does.
    pub fn arena(&self) -> Option<&Arc<Arena>> {
        self.ring.arena()
    }

    /// Whether a JVM has started in the process. With `cpu_timer` a launched JVM connects before that.
    pub fn is_jvm(&self) -> bool {
        self.ring.control().status.has(status::JVM)
    }

    pub fn has_given_up(&self) -> bool {
        self.ring.control().status.has(status::GAVE_UP)
    }

    /// Whether it shares the agent with a recorder that came first.
    pub fn is_guest(&self) -> bool {
        self.ring.control().status.has(status::GUEST)
    }

    /// Nothing more will come, and the agent is free for a new attach.
    pub fn has_host_left(&self) -> bool {
        self.ring.control().status.has(status::HOST_LEFT)
    }

    /// The signal that makes the thread it is sent to send a `Cpu` record. `None` until the handler is installed, and
    /// once the program has put its own there: check again from time to time.
    pub fn signal(&self) -> Option<i32> {
        // Whatever the target claims, only a signal that is ignored by default is safe to send.
        Some(self.ring.control().signal.load(SeqCst)).filter(|&signal| signal == libc::SIGURG)
    }

    /// Hands over the records that have arrived, with class names as Java writes them, and tells the agent that the
    /// recorder is alive. Call it at least once a second: an agent that hears nothing for two does not hold its exit.
    pub fn drain(&mut self, mut handle: impl FnMut(Record)) {
        let control = self.ring.control();
        control.beat();
        self.ring.drain(&mut self.buffer, |bytes| {
            control.beat();
            match Record::decode(bytes) {
                Some(Record::Finished) if self.finish == Finish::Answered => {}
                Some(mut record) => {
                    match &mut record {
                        Record::Alloc { class, .. } | Record::Lock { class, .. } => *class = class_name(class),
                        Record::Holder { class, frames, .. } => {
                            *class = class_name(class);
                            for [class, _, file, _] in frames {
                                if let Some((package, _)) = class.rsplit_once('/').filter(|_| !file.is_empty()) {
                                    *file = format!("{package}/{file}");
                                }
                                *class = class_name(class);
                            }
                        }
                        Record::Finished => self.finish = Finish::Answered,
                        _ => {}
                    }
                    handle(record);
                }
                None => self.malformed += 1,
            }
        });
        // A native program has no thread to answer with, and nothing to add.
        if self.finish == Finish::Asked && !self.is_jvm() {
            self.finish = Finish::Answered;
            handle(Record::Finished);
        }
    }

    /// Tells the agent that the recorder is alive, for one that does not [`drain`](Self::drain) yet.
    pub fn keep_alive(&self) {
        self.ring.control().beat();
    }

    /// How many records did not fit into the ring, or were malformed.
    pub fn lost(&self) -> u64 {
        self.ring.control().lost.load(SeqCst).saturating_add(self.malformed)
    }

    /// The samples that have been lost since the last call, by kind: how many, and what they would have stood for.
    pub fn take_lost_samples(&self) -> impl Iterator<Item = (Kind, u64, u64)> {
        let counters = Control::WEIGHED.into_iter().zip(&self.ring.control().lost_samples);
        counters
            .map(|(kind, [count, weight])| (kind, count.swap(0, SeqCst), weight.swap(0, SeqCst)))
            .filter(|it| it.2 > 0)
    }

    /// Whether the agent holds the process just before its exit or `exec`. Once this has returned true, there are
    /// five seconds in which to drain, read the process's memory and call [`release`](Self::release).
    pub fn is_exiting(&self) -> bool {
        let flags = &self.ring.control().exit;
        let is_held = flags.has(exit::HELD);
        if is_held {
            flags.set(exit::SEEN);
        }
        is_held
    }

    /// Lets a held process go on. Keep the channel until the process is gone or replaced, since an `exec` can fail.
    pub fn release(&self) {
        self.ring.control().exit.clear(exit::HELD | exit::SEEN);
    }

    /// Has each capture from now on hold the thread's chain.
    pub fn set_chain(&self, spec: Spec) {
        if !self.ring.control().requests.has(request::COPY_CHAINS) {
            self.ring.control().set_chain(spec);
        }
    }

    /// Pauses or resumes all sources. A new channel is sampling.
    pub fn set_sampling(&self, sampling: bool) {
        let requests = &self.ring.control().requests;
        if sampling { requests.clear(request::PAUSE) } else { requests.set(request::PAUSE) }
    }

    /// Asks for the live objects and unfinished lock waits. A later `drain` brings them, then [`Record::Finished`].
    pub fn finish(&mut self) {
        if self.finish == Finish::NotAsked {
            self.finish = Finish::Asked;
        }
        self.ring.control().requests.set(request::FINISH);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.ring.control().requests.set(request::DETACH);
        self.release();
    }
}
