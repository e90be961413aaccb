//! The agent's own thread in a JVM. It answers the recorder's requests, and ends with the session.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

use ascribe_wire::control::{request, status};
use ascribe_wire::{Control, now};

use super::sources::{detach, detach_guest, finish, finish_guest, must_find_threads, uses_jvmti};
use super::{buffer_sizes, holders, live, waits};
use crate::entry::{guarded, lock, poll};
use crate::guest::GUEST;
use crate::hotspot::frozen;
use crate::hotspot::instance::{JVM, Jvm};
use crate::hotspot::jni::{Attached, Jni};
use crate::sending::SILENCE_LIMIT;
use crate::session::{self, Session};
use crate::{lifecycle, next, signals, threads};

pub const THREAD_NAME: &CStr = c"ascribe-agent";
const ROUND: Duration = Duration::from_millis(100);
/// A minute. Counted in rounds, so that time does not pass while program and recorder are suspended together.
const ROUNDS_UNTIL_ABANDONED: u32 = 600;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

pub fn spawn() -> bool {
    IS_RUNNING.store(true, SeqCst);
    let mut thread = 0 as libc::pthread_t;
    // SAFETY: `run` ignores its argument, and `thread` is detached only once it has been filled in.
    let is_spawned = signals::with_all_blocked(|| unsafe {
        next::pthread_create()(&mut thread, ptr::null(), run, ptr::null_mut()) == 0 && libc::pthread_detach(thread) == 0
    });
    if !is_spawned {
        IS_RUNNING.store(false, SeqCst);
    }
    is_spawned
}

/// Whether a recorder is still at work. One that is not is detached.
fn is_at_work(control: &Control) -> bool {
    if control.silence() > SILENCE_LIMIT {
        control.requests.set(request::DETACH);
    }
    !control.requests.has(request::DETACH)
}

/// Returns whether a guest may come.
pub fn evict_guest() -> bool {
    IS_RUNNING.load(SeqCst)
        && GUEST.with(|guest| is_at_work(guest.ring.control())) != Some(true)
        && poll(|| GUEST.with(|_| ()).is_none())
}

/// Ends the current session, unless its recorder is still at work. Returns whether a new one may open.
pub fn evict() -> bool {
    let is_in_use = session::with(|session| is_at_work(session.control()));
    let is_free = is_in_use != Some(true) && poll(|| !IS_RUNNING.load(SeqCst));
    if is_free {
        // A preloaded agent that the JVM never loaded has a session but no thread.
        lifecycle::close();
    }
    is_free
}

extern "C-unwind" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, THREAD_NAME.as_ptr()) };
    if let Some(jvm) = JVM.get() {
        guarded(|| session::with(|session| serve(jvm, session)));
        guarded(|| with_jni(jvm, |jni| detach(jvm, jni)));
    }
    IS_RUNNING.store(false, SeqCst);
    ptr::null_mut()
}

/// Runs `work` on the agent's thread, which becomes a Java thread only if a source needs that.
fn with_jni(jvm: &Jvm, work: impl Fn(Option<Jni>)) {
    let is_needed = !jvm.is_dead.load(SeqCst) && session::with(|session| uses_jvmti(jvm, session)) == Some(true);
    if !is_needed || !jvm.vm.attached(THREAD_NAME, |jni| work(Some(jni))) {
        work(None);
    }
}

/// What the thread remembers of one recorder.
#[derive(Default)]
struct Served {
    silent_rounds: u32,
    has_finished: bool,
}

enum Step {
    Continue,
    Finish,
    Detach,
}

impl Served {
    fn next_step(&mut self, control: &Control) -> Step {
        self.silent_rounds = if control.silence() > SILENCE_LIMIT { self.silent_rounds + 1 } else { 0 };
        if self.silent_rounds >= ROUNDS_UNTIL_ABANDONED {
            control.status.set(status::GAVE_UP);
            Step::Detach
        } else if control.requests.has(request::DETACH) {
            Step::Detach
        } else if control.requests.has(request::FINISH) && !mem::replace(&mut self.has_finished, true) {
            Step::Finish
        } else {
            Step::Continue
        }
    }
}

/// Samples the holders of locks. The thread becomes a Java thread once there is a wait, and stays one.
struct HolderSampling {
    attached: Option<Attached>,
    looked_at: u64,
    rest: Duration,
}

impl HolderSampling {
    /// Returns the time until the next look.
    fn look(&mut self, jvm: &Jvm, session: &Session) -> Duration {
        let period = Duration::from_nanos(now() - self.looked_at);
        if period < self.rest {
            return self.rest - period;
        }
        self.looked_at = now();
        self.rest = (self.rest * 2).min(ROUND);
        if waits::are_any() && session.is_sampling() && session.control().silence() < SILENCE_LIMIT {
            if self.attached.is_none() {
                self.attached = holders::thread_group().and_then(|group| jvm.vm.attach(THREAD_NAME, Some(group)));
            }
            if let Some((attached, &jvmti)) = self.attached.as_ref().zip(jvm.jvmti.get()) {
                self.rest = holders::sample(jvmti, session, attached.jni, period.as_nanos() as u64);
            }
        }
        self.rest
    }
}

fn serve(jvm: &Jvm, session: &Session) {
    let control = session.control();
    let (mut own, mut guest) = (Served::default(), Served::default());
    let mut holders = HolderSampling { attached: None, looked_at: now(), rest: ROUND };
    let samples_buffers = session.config.alloc_interval.is_some() && jvm.structs.version() < Some(11);
    threads::follow_this_thread(session);
    loop {
        let requests = control.requests.get();
        match own.next_step(control) {
            Step::Continue => {}
            Step::Finish => with_jni(jvm, |jni| finish(jvm, session, jni)),
            Step::Detach => return,
        }
        match GUEST.with(|it| guest.next_step(it.ring.control())) {
            None | Some(Step::Continue) => {}
            Some(Step::Finish) => with_jni(jvm, |jni| finish_guest(jvm, session, jni)),
            Some(Step::Detach) => {
                with_jni(jvm, |jni| detach_guest(jvm, session, jni));
                guest = Served::default();
            }
        }
        signals::renew_claim(session);
        if must_find_threads(session) {
            threads::follow_all_threads(session);
        }
        if frozen::is_layout_wanted(jvm) && jvm.is_running() {
            jvm.vm.attached(THREAD_NAME, |jni| frozen::learn_layout(jvm, session, Some(jni)));
            frozen::learn_layout(jvm, session, None);
        }
        let mut rest = ROUND;
        if *lock(&jvm.is_unfinished) && !jvm.is_dead.load(SeqCst) {
            waits::flush(session, false);
            live::sweep(jvm, session);
            rest = rest.min(holders.look(jvm, session));
        }
        if samples_buffers {
            buffer_sizes::vary(jvm.structs);
        }
        let is_busy = frozen::is_layout_wanted(jvm) || samples_buffers && own.silent_rounds == 0;
        control.requests.wait(requests, if is_busy { ROUND / 10 } else { rest });
    }
}
