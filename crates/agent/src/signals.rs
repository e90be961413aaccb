//! The signal handler that samples the thread it interrupts.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{mem, ptr};

use ascribe_wire::{Head, Kind, NoteCode};

use crate::capture::Snapshot;
use crate::entry::guarded;
use crate::session::{self, Session};
use crate::timers::Expiry;
use crate::{next, x86_64};

/// It is ignored by default, so one that arrives after a detach or an `exec` does no harm.
pub const SIGNAL: c_int = libc::SIGURG;

/// `SIG_DFL` or `SIG_IGN`: what the program believes the signal's action to be.
static DISPLACED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

extern "C" fn handle(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with SA_SIGINFO.
    let (info, context) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    guarded(|| session::with(|session| sample(session, info, context)));
}

fn sample(session: &Session, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let expiry = Expiry::of(info);
    if let Some(expiry) = expiry.filter(|_| session.is_detaching()) {
        // A native program has no agent thread to do this.
        return expiry.disarm();
    }
    // Also while paused, or that time would be charged later.
    let weight = expiry.map_or(0, |expiry| expiry.weight(session));
    // SI_KERNEL is a socket's urgent data.
    if session.is_sampling() && info.si_code != libc::SI_KERNEL {
        let head = Head { kind: Kind::Cpu, value: weight, detail: 0, text: "" };
        Snapshot::new(&x86_64::interrupted_registers(context)).send(session, &head);
    }
}

fn own_handler() -> libc::sighandler_t {
    handle as *const () as usize
}

fn current_handler() -> libc::sighandler_t {
    // SAFETY: zero is a valid sigaction, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        next::sigaction()(SIGNAL, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(handler: libc::sighandler_t, flags: c_int) {
    // SAFETY: zero is a valid sigaction, and the handler is `handle`, which is never unloaded, or no function at all.
    unsafe {
        let mut action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        // Another handler that interrupted this one and never returned would leave a record unfinished. That includes
        // glibc's for thread cancellation, which sigfillset leaves out.
        (&raw mut action.sa_mask).write_bytes(0xff, 1);
        next::sigaction()(SIGNAL, &action, ptr::null_mut());
    }
}

pub fn is_function(handler: libc::sighandler_t) -> bool {
    handler != libc::SIG_DFL && handler != libc::SIG_IGN
}

/// Installs the handler, unless the program has its own. Call it again to notice one that came later.
pub fn claim(session: &Session) {
    match current_handler() {
        handler if handler == own_handler() => {}
        handler if is_function(handler) => return concede(session),
        handler => {
            DISPLACED.store(handler, SeqCst);
            set_handler(own_handler(), libc::SA_SIGINFO | libc::SA_RESTART);
        }
    }
    session.control().signal.store(SIGNAL, SeqCst);
}

pub fn is_claimed(session: &Session) -> bool {
    session.control().signal.load(SeqCst) != 0
}

/// Leaves the signal to the program, and stops raising it.
pub fn concede(session: &Session) {
    session.control().signal.store(0, SeqCst);
    session.timers.delete_all();
    let message = match session.config.cpu_timer {
        Some(_) => "the program handles SIGURG itself, so it cannot be sampled without perf events",
        None => "the program handles SIGURG itself, so the agent cannot copy deep stacks or virtual threads' frames",
    };
    session.note(NoteCode::SignalClash, message);
}

/// Puts back the action that `claim` found.
pub fn restore() {
    if current_handler() == own_handler() {
        set_handler(DISPLACED.load(SeqCst), 0);
    }
}

/// Some libraries start their workers with every signal blocked.
pub fn unblock_on_this_thread() {
    // SAFETY: zero is the empty set.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}
