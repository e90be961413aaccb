//! The signal handler that samples the thread it interrupts.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{mem, ptr};

use ascribe_wire::{Head, Kind, NoteCode};

use crate::capture::Snapshot;
use crate::entry::guarded;
use crate::guest::GUEST;
use crate::session::{self, Session};
use crate::timers::{Expiry, SIGNAL};
use crate::{arch, next};

/// What a perf event raises its signal with.
const POLL_IN: c_int = 1;

/// What the program believes the signal's action to be. It is a function only while the signal is shared.
static DISPLACED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static DISPLACED_FLAGS: AtomicI32 = AtomicI32::new(0);
static IS_SHARED: AtomicBool = AtomicBool::new(false);

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with SA_SIGINFO.
    let (details, registers) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    if is_shared() && !is_own(details) {
        return pass_on(signal, info, context);
    }
    guarded(|| session::with(|session| sample(session, details, registers)));
}

/// Whether one of the agent's timers or of the recorder's has raised it.
pub fn is_own(info: &libc::siginfo_t) -> bool {
    info.si_signo == SIGNAL && (info.si_code == POLL_IN || Expiry::of(info).is_some())
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let handler = DISPLACED.load(SeqCst);
    if is_function(handler) {
        // SAFETY: it is the program's handler. One that takes only the signal ignores the other arguments.
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = unsafe { mem::transmute(handler) };
        handler(signal, info, context);
    }
}

/// From now on the program may have a handler too, which gets the signals that are not the agent's.
pub fn share() {
    IS_SHARED.store(true, SeqCst);
}

pub fn is_shared() -> bool {
    IS_SHARED.load(SeqCst)
}

pub fn has_programs_handler() -> bool {
    is_function(DISPLACED.load(SeqCst))
}

/// What the program takes the signal's action to be, after [`share`].
pub fn programs_action() -> libc::sigaction {
    // SAFETY: zero is a valid sigaction.
    libc::sigaction {
        sa_sigaction: DISPLACED.load(SeqCst),
        sa_flags: DISPLACED_FLAGS.load(SeqCst),
        ..unsafe { mem::zeroed() }
    }
}

/// The agent's own signals arrive in no system call, so the program decides whether the signal restarts those.
pub fn set_programs_action(action: &libc::sigaction) {
    DISPLACED.store(action.sa_sigaction, SeqCst);
    DISPLACED_FLAGS.store(action.sa_flags, SeqCst);
    let restarts = if is_function(action.sa_sigaction) { action.sa_flags & libc::SA_RESTART } else { libc::SA_RESTART };
    set_handler(own_handler(), libc::SA_SIGINFO | restarts);
}

pub fn is_installed() -> bool {
    current_handler() == own_handler()
}

pub fn is_blocked_on_this_thread() -> bool {
    // SAFETY: zero is a valid signal set, and the call only fills it in.
    unsafe {
        let mut blocked = mem::zeroed();
        next::pthread_sigmask()(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, SIGNAL) == 1
    }
}

/// The two recorders' perf events differ in the numbers of their descriptors.
fn is_guests(info: &libc::siginfo_t) -> bool {
    const DESCRIPTOR_OFFSET: usize = 24;
    // SAFETY: with this code, the kernel has put the descriptor there.
    info.si_code == POLL_IN && unsafe { *ptr::from_ref(info).byte_add(DESCRIPTOR_OFFSET).cast::<c_int>() } % 2 == 1
}

fn sample(session: &Session, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let expiry = Expiry::of(info);
    if let Some(expiry) = expiry.filter(|_| session.is_detaching()) {
        // A native program has no agent thread to do this.
        return expiry.disarm();
    }
    // Also while paused, or that time would be charged later.
    let weight = expiry.map_or(0, |expiry| expiry.weight(&session.config));
    // SI_KERNEL is a socket's urgent data.
    if session.is_sampling() && info.si_code != libc::SI_KERNEL {
        let head = Head { kind: Kind::Cpu, value: weight, detail: 0, text: "" };
        let registers = arch::interrupted_registers(context);
        let snapshot = Snapshot::new(&registers).with_chain(session);
        if is_guests(info) {
            GUEST.with(|guest| guest.send_with(&head, snapshot.size(), &|encoder| snapshot.write(session, encoder)));
        } else {
            snapshot.send(session, &head);
        }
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

/// Installs the handler, unless the program has its own.
pub fn claim(session: &Session) {
    match current_handler() {
        handler if handler == own_handler() => {}
        handler if is_function(handler) => return give_up(session),
        handler => {
            DISPLACED.store(handler, SeqCst);
            set_handler(own_handler(), libc::SA_SIGINFO | libc::SA_RESTART);
        }
    }
    session.control().signal.store(SIGNAL, SeqCst);
}

/// Notices a handler that the program has installed since [`claim`].
pub fn renew_claim(session: &Session) {
    if is_claimed(session) {
        claim(session);
    }
}

pub fn is_claimed(session: &Session) -> bool {
    session.control().signal.load(SeqCst) != 0
}

/// Leaves the signal to the program, and stops raising it.
pub fn give_up(session: &Session) {
    session.control().signal.store(0, SeqCst);
    GUEST.with(|guest| guest.ring.control().signal.store(0, SeqCst));
    session.timers.delete_all();
    let message = match session.config.cpu_timer {
        Some(_) => "the program uses SIGURG itself, so it cannot be sampled without perf events",
        None => "the program uses SIGURG itself, so the agent cannot copy deep stacks or virtual threads' frames",
    };
    session.note(NoteCode::SignalClash, message);
}

/// Puts back the action that `claim` found.
pub fn restore() {
    if is_installed() {
        set_handler(DISPLACED.load(SeqCst), DISPLACED_FLAGS.load(SeqCst));
    }
}

/// Some libraries start their workers with every signal blocked.
pub fn unblock_on_this_thread() {
    // SAFETY: zero is the empty set.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, SIGNAL);
        next::pthread_sigmask()(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Runs `spawn`, whose new thread inherits a full mask, and so takes no signal that is meant for the program.
pub fn with_all_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zero is a valid signal set.
    unsafe {
        let (mut all, mut previous) = mem::zeroed();
        libc::sigfillset(&mut all);
        next::pthread_sigmask()(libc::SIG_SETMASK, &all, &mut previous);
        let result = spawn();
        next::pthread_sigmask()(libc::SIG_SETMASK, &previous, ptr::null_mut());
        result
    }
}
