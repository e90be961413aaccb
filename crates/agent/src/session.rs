//! The connection to one recorder, from hello or attach until detach.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::time::Duration;

use ascribe_wire::calls::Arena;
use ascribe_wire::control::request;
use ascribe_wire::{Config, Control, Encoder, Head, Invitation, Kind, NoteCode, Ring};

use crate::entry::poll;
use crate::timers::Timers;
use crate::{exit, hello, signals};

/// After this much silence samples are only counted as lost, so that a dead recorder costs the program little.
pub const UNHEARD: Duration = Duration::from_secs(5);

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
/// The calls of [`with`] in progress. A signal handler cannot take a lock.
static USERS: AtomicUsize = AtomicUsize::new(0);

pub struct Session {
    pub config: Config,
    /// `None` after an attach.
    pub invitation: Option<Invitation>,
    pub timers: Timers,
    pid: u32,
    ring: Ring,
    notes_sent: AtomicU32,
    has_sent: AtomicBool,
}

/// Runs `work` on the current session, if there is one. It is async-signal-safe.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&Session) -> T) -> Option<T> {
    struct User;
    impl Drop for User {
        fn drop(&mut self) {
            USERS.fetch_sub(1, SeqCst);
        }
    }

    if CURRENT.load(Relaxed).is_null() {
        return None;
    }
    USERS.fetch_add(1, SeqCst);
    let _user = User;
    // SAFETY: `close` unpublishes a session before it waits for the users to leave, and frees it only then.
    unsafe { CURRENT.load(SeqCst).as_ref() }.map(work)
}

/// Starts a session with the recorder that launched this program. Returns whether it answered.
pub fn open_invited(invitation: Invitation) -> bool {
    hello::greet(&invitation).map(|ring| open(ring, invitation.config.clone(), Some(invitation))).is_some()
}

/// Opens the session of a launched program at its first call into the agent, if `wants` its configuration.
/// Returns whether there is a session that it wants. A recorder that has not answered is not asked again.
pub fn join(wants: impl Fn(&Config) -> bool) -> bool {
    /// The process in which a thread is opening it. A fork would copy a mutex while it is held.
    static OPENING: AtomicU32 = AtomicU32::new(0);
    static IS_UNANSWERED: AtomicBool = AtomicBool::new(false);

    let existing = || with(|session| wants(&session.config));
    existing().unwrap_or_else(|| {
        let invitation = (!IS_UNANSWERED.load(Relaxed)).then(hello::invitation).flatten();
        let Some(invitation) = invitation.filter(|invitation| wants(&invitation.config)) else { return false };
        let pid = std::process::id();
        while OPENING.swap(pid, SeqCst) == pid {
            std::thread::yield_now();
        }
        let is_open = existing().unwrap_or_else(|| open_invited(invitation));
        IS_UNANSWERED.store(!is_open, Relaxed);
        OPENING.store(0, SeqCst);
        is_open
    })
}

/// Starts a session. There must be no current one.
pub fn open(ring: Ring, config: Config, invitation: Option<Invitation>) {
    let (timers, notes_sent, has_sent) = Default::default();
    let session = Session { config, invitation, timers, pid: std::process::id(), ring, notes_sent, has_sent };
    CURRENT.store(Box::into_raw(Box::new(session)), SeqCst);
    exit::hold_at_exit();
}

/// Ends the current session with its timers, handler and ring. It must not be called inside [`with`].
pub fn close() {
    with(|session| {
        session.control().signal.store(0, SeqCst);
        session.timers.delete_all();
        signals::restore();
    });
    let session = CURRENT.swap(ptr::null_mut(), SeqCst);
    if session.is_null() {
        return;
    }
    // A user that never leaves, such as a thread that the JVM froze on its way out, costs a leak and not a hang.
    if poll(|| USERS.load(SeqCst) == 0) {
        // SAFETY: the pointer came from `open`, and no one else can reach it any more.
        drop(unsafe { Box::from_raw(session) });
    }
}

/// In a forked child, lets go of the parent's session and returns its invitation.
pub fn disown() -> Option<Invitation> {
    let session = CURRENT.swap(ptr::null_mut(), SeqCst);
    USERS.store(0, SeqCst);
    // SAFETY: the pointer came from `open`, and the parent's other threads do not exist here.
    let Session { invitation, timers, .. } = *(!session.is_null()).then(|| unsafe { Box::from_raw(session) })?;
    // Timers are not inherited, and another thread may have been changing their table.
    std::mem::forget(timers);
    invitation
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
        !self.control().requests.has(request::PAUSE | request::DETACH)
    }

    pub fn has_sent(&self) -> bool {
        self.has_sent.load(Relaxed)
    }

    /// Sends a record whose head is followed by at most `size` bytes from `body`, or counts it as lost.
    pub fn send_with(&self, head: &Head, size: usize, body: impl FnOnce(&mut Encoder)) -> bool {
        let is_sent = self.control().silence() < UNHEARD
            && self.ring.push(head.size() + size, |buffer| {
                let mut encoder = Encoder::new(buffer);
                encoder.head(head);
                body(&mut encoder);
            });
        if is_sent {
            self.has_sent.store(true, Relaxed);
        } else {
            self.control().lost.fetch_add(1, Relaxed);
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
