//! The agent's own thread in a JVM. It answers the recorder's requests, and ends with the session.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

use ascribe_wire::control::request;

use super::{JVM, Jvm, frozen, must_find_threads, waits};
use crate::entry::{guarded, lock, poll};
use crate::session::{self, Session, UNHEARD};
use crate::{next, signals, timers};

pub const THREAD_NAME: &CStr = c"ascribe-agent";
const ROUND: Duration = Duration::from_millis(100);
/// A minute. Counted in rounds, so that time does not pass while program and recorder are suspended together.
const ROUNDS_UNTIL_ABANDONED: u32 = 600;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

pub fn spawn() -> bool {
    IS_RUNNING.store(true, SeqCst);
    // SAFETY: zero is a valid signal set and thread handle, and `run` ignores its argument.
    let is_spawned = unsafe {
        let (mut all, mut previous, mut thread) = mem::zeroed();
        // The thread inherits this mask, and so takes no signal that is meant for the program.
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let error = next::pthread_create()(&mut thread, ptr::null(), run, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        error == 0 && libc::pthread_detach(thread) == 0
    };
    if !is_spawned {
        IS_RUNNING.store(false, SeqCst);
    }
    is_spawned
}

/// Ends the current session, unless its recorder is still at work. Returns whether a new one may open.
pub fn evict() -> bool {
    let is_in_use = session::with(|session| {
        if session.control().silence() > UNHEARD {
            session.control().requests.set(request::DETACH);
        }
        !session.is_detaching()
    });
    let is_free = is_in_use != Some(true) && poll(|| !IS_RUNNING.load(SeqCst));
    if is_free {
        // A preloaded agent that the JVM never loaded has a session but no thread.
        session::close();
    }
    is_free
}

extern "C-unwind" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, THREAD_NAME.as_ptr()) };
    if let Some(jvm) = JVM.get() {
        guarded(|| session::with(|session| serve(jvm, session)));
        guarded(|| jvm.with_jni(|jni| jvm.detach(jni)));
    }
    IS_RUNNING.store(false, SeqCst);
    ptr::null_mut()
}

fn serve(jvm: &Jvm, session: &Session) {
    let control = session.control();
    let (mut unheard_rounds, mut has_finished) = (0, false);
    timers::follow_this_thread(session);
    while unheard_rounds < ROUNDS_UNTIL_ABANDONED {
        let requests = control.requests.get();
        if requests & request::DETACH != 0 {
            return;
        }
        if requests & request::FINISH != 0 && !mem::replace(&mut has_finished, true) {
            jvm.with_jni(|jni| jvm.finish(session, jni));
        }
        if signals::is_claimed(session) {
            signals::claim(session);
        }
        if must_find_threads(session) {
            timers::follow_all_threads(session);
        }
        if frozen::is_layout_wanted(jvm) && jvm.is_running() {
            jvm.vm.attached(THREAD_NAME, |jni| frozen::learn_layout(jvm, session, Some(jni)));
            frozen::learn_layout(jvm, session, None);
        }
        if *lock(&jvm.is_unfinished) {
            waits::flush_long(session);
        }
        control.requests.wait(requests, if frozen::is_layout_wanted(jvm) { ROUND / 10 } else { ROUND });
        unheard_rounds = if control.silence() > UNHEARD { unheard_rounds + 1 } else { 0 };
    }
}
