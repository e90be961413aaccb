//! Gives each thread a timer, for when perf events are denied.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io, ptr};

use ascribe_wire::NoteCode;

use crate::entry::{guarded, lock};
use crate::next::StartRoutine;
use crate::session::{self, Session};
use crate::timers::Timer;
use crate::{memory, signals, weights};

static ARE_INTERCEPTED: AtomicBool = AtomicBool::new(false);

/// Whether new threads get their timers from the preloaded `pthread_create`.
pub fn are_intercepted() -> bool {
    ARE_INTERCEPTED.load(Relaxed)
}

pub fn intercept() {
    ARE_INTERCEPTED.store(true, Relaxed);
}

fn add(session: &Session, thread: i32, timers: &mut BTreeMap<i32, Timer>) {
    let Some(interval) = session.config.timer_interval() else { return };
    if !signals::is_claimed(session) || session.is_detaching() {
        return;
    }
    match Timer::start(thread, interval, session.config.is_timer_in_user_mode) {
        Ok(timer) => _ = timers.insert(thread, timer),
        // The thread has ended.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
        Err(error) => {
            let message = format!("some threads are not sampled, since they got no timer: {error}; see ulimit -i");
            session.note(NoteCode::TimerFailed, &message);
        }
    }
}

/// Samples the calling thread until it ends.
pub fn follow_this_thread(session: &Session) {
    if session.config.cpu_timer.is_some() && signals::is_claimed(session) {
        signals::unblock_on_this_thread();
        time_this_thread(session);
    }
}

/// Gives the calling thread a timer until it ends. Returns whether it has one.
pub fn time_this_thread(session: &Session) -> bool {
    static THREAD_END: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    extern "C" fn forget(_: *mut c_void) {
        let settle = |session: &Session| {
            let timer = lock(&session.timers.0).remove(&memory::thread_id())?;
            session.config.cpu_timer.map(|interval| weights::close(timer.0, interval))
        };
        guarded(|| session::with(settle));
    }

    // SAFETY: `forget` is never unloaded, and the key's value is never dereferenced.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, Some(forget)) == 0).then_some(key);
        if let Some(key) = *THREAD_END.get_or_init(create) {
            libc::pthread_setspecific(key, ptr::dangling());
        }
    }
    let mut timers = lock(&session.timers.0);
    add(session, memory::thread_id(), &mut timers);
    timers.contains_key(&memory::thread_id())
}

/// Samples the threads that started unseen, and forgets those that ended so.
pub fn follow_all_threads(session: &Session) {
    // Locked before the listing, so that a thread which adds itself meanwhile is not taken for a dead one.
    let mut timers = lock(&session.timers.0);
    let Ok(entries) = fs::read_dir("/proc/self/task") else { return };
    let threads: BTreeSet<i32> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    timers.retain(|thread, _| threads.contains(thread));
    for thread in threads {
        if !timers.contains_key(&thread) {
            add(session, thread, &mut timers);
        }
    }
}

struct Start {
    prepare: fn(&Session),
    routine: StartRoutine,
    argument: *mut c_void,
}

unsafe extern "C-unwind" fn start_prepared(start: *mut c_void) -> *mut c_void {
    #[inline(never)]
    fn prepare(start: *mut Start) -> (StartRoutine, *mut c_void) {
        // SAFETY: `create_prepared` boxed it for this thread alone.
        let start = unsafe { Box::from_raw(start) };
        guarded(|| session::with(start.prepare));
        (start.routine, start.argument)
    }

    let (routine, argument) = prepare(start.cast());
    // SAFETY: the program's own routine and argument. As a tail call it leaves no frame of the agent on the stack.
    unsafe { routine(argument) }
}

/// Has `create` start a thread that calls `prepare` before the program's routine. Returns its error number.
pub fn create_prepared(
    create: impl FnOnce(StartRoutine, *mut c_void) -> c_int,
    prepare: fn(&Session),
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    let start = Box::into_raw(Box::new(Start { prepare, routine, argument }));
    let error = create(start_prepared, start.cast());
    if error != 0 {
        // SAFETY: no thread has got it.
        drop(unsafe { Box::from_raw(start) });
    }
    error
}
