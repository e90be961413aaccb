//! The connection to one recorder, from hello or attach until detach.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ascribe_wire::calls::Arena;
use ascribe_wire::control::request;
use ascribe_wire::{Config, Control, Encoder, Head, Kind, LaunchConfig, NoteCode, Ring, heap};

use crate::guest::GUEST;
use crate::published::Published;
use crate::sending;
use crate::timers::Timers;

static CURRENT: Published<Session> = Published::none();

pub struct Session {
    pub config: Config,
    /// `None` after an attach.
    pub launch: Option<LaunchConfig>,
    pub timers: Timers,
    pid: u32,
    ring: Ring,
    notes_sent: AtomicU32,
    /// Whether the recorder has something to decode, for which it may need the process.
    pub has_samples: AtomicBool,
}

/// Runs `work` on the current session, if there is one. It is async-signal-safe.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&Session) -> T) -> Option<T> {
    CURRENT.with(work)
}

/// Makes a new session the current one, of which there must be none.
pub fn publish(ring: Ring, config: Config, launch: Option<LaunchConfig>) {
    let (timers, notes_sent, has_samples) = Default::default();
    let session = Session { config, launch, timers, pid: std::process::id(), ring, notes_sent, has_samples };
    CURRENT.set(session);
}

/// Takes the current session away, and frees it once its users have left. It must not be called inside [`with`].
pub fn unpublish() {
    CURRENT.take();
}

/// In a forked child, lets go of the parent's session and returns its launch configuration.
pub fn drop_inherited() -> Option<LaunchConfig> {
    GUEST.take_inherited();
    let Session { launch, timers, .. } = CURRENT.take_inherited()?;
    // Timers are not inherited, and another thread may have been changing their table.
    std::mem::forget(timers);
    launch
}

impl Session {
    pub fn control(&self) -> &Control {
        self.ring.control()
    }

    pub fn arena(&self) -> Option<&Arc<Arena>> {
        self.ring.arena()
    }

    /// False in a child that shares or copied the process's memory without running fork handlers.
    pub fn is_in_own_process(&self) -> bool {
        self.pid == std::process::id()
    }

    pub fn is_detaching(&self) -> bool {
        self.control().requests.has(request::DETACH)
    }

    pub fn is_sampling(&self) -> bool {
        !self.control().requests.has(request::PAUSE | request::DETACH) || GUEST.with(|_| ()).is_some()
    }

    /// A source's setting: the session's own, or else its guest's.
    pub fn setting<T>(&self, of: impl Fn(&Config) -> Option<T>) -> Option<T> {
        of(&self.config).or_else(|| GUEST.with(|guest| of(&guest.config))?)
    }

    /// Whether the session or its guest does.
    pub fn wants(&self, test: impl Fn(&Config) -> bool) -> bool {
        self.setting(|config| test(config).then_some(())).is_some()
    }

    /// Sends a record whose head is followed by at most `size` bytes from `body`, or counts it as lost.
    pub fn send_with(&self, head: &Head, size: usize, body: impl Fn(&mut Encoder)) -> bool {
        let is_sent_to_guest = GUEST.with(|guest| guest.takes(head) && guest.send_with(head, size, &body));
        if !self.config.takes(head.kind) {
            return is_sent_to_guest == Some(true);
        }
        let is_sent = sending::send(&self.ring, head, size, &body);
        if is_sent && !heap::is_preparatory(head) {
            self.has_samples.store(true, Relaxed);
        }
        is_sent
    }

    pub fn send(&self, head: &Head) -> bool {
        self.send_with(head, 0, |_| {})
    }

    /// Tells the user of a limitation, once.
    pub fn note(&self, code: NoteCode, message: &str) {
        let bit = 1 << code as u32;
        if self.notes_sent.fetch_or(bit, Relaxed) & bit == 0 {
            self.list(code, message);
        }
    }

    /// Tells the user of one of many limitations with the same code.
    pub fn list(&self, code: NoteCode, message: &str) {
        self.send(&Head { kind: Kind::Note, value: 0, detail: code as u64, text: message });
    }
}
