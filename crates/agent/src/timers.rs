//! One CPU-time timer for each thread, for when perf events are denied.
//!
//! The kernel checks these timers only at its tick. So they run on the clock that also advances only then, by a whole
//! tick for the thread that is running, and each starts at a random phase. The expected weight of a thread's samples
//! then equals its CPU time, however short it lives. On the precise clock, all after its last tick would be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{fs, io, mem, ptr};

use ascribe_wire::{NoteCode, read_clock};

use crate::entry::{guarded, lock};
use crate::session::{self, Session};
use crate::{memory, random, signals, weights};

/// Tells the agent's timers from the program's.
const MARK: usize = 0xa5c7_1be0;

/// The timers by thread id.
#[derive(Default)]
pub struct Timers(Mutex<BTreeMap<i32, Timer>>);

/// The kernel's id. libc's wrappers are avoided since they differ between versions.
struct Timer(i32);

impl Timer {
    fn start(thread: i32, interval: Duration) -> io::Result<Timer> {
        // The id of a thread's CPU clock, of the kind `CPUCLOCK_PROF` and of the kind `CPUCLOCK_SCHED`.
        let (tick_clock, precise_clock) = (!thread << 3 | 4, !thread << 3 | 6);
        // SAFETY: zero is a valid sigevent.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread;
        event.sigev_signo = signals::SIGNAL;
        event.sigev_value.sival_ptr = MARK as *mut c_void;
        let mut id = 0;
        // SAFETY: `event` and `id` are live.
        if unsafe { libc::syscall(libc::SYS_timer_create, tick_clock, &event, &mut id) } != 0 {
            return Err(io::Error::last_os_error());
        }
        weights::open(id, read_clock(precise_clock) as i64);
        set(id, Duration::from_nanos(1 + random::below(interval.as_nanos() as u64)), interval);
        Ok(Timer(id))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

fn set(id: i32, first: Duration, interval: Duration) {
    let timespec =
        |time: Duration| libc::timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() };
    let setting = libc::itimerspec { it_value: timespec(first), it_interval: timespec(interval) };
    // SAFETY: `setting` is live, and the old setting is not asked for.
    unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &setting, ptr::null::<c_void>()) };
}

impl Timers {
    pub fn delete_all(&self) {
        lock(&self.0).clear();
    }
}

fn add(session: &Session, thread: i32, timers: &mut BTreeMap<i32, Timer>) {
    let Some(interval) = session.config.cpu_timer else { return };
    if !signals::is_claimed(session) || session.is_detaching() {
        return;
    }
    match Timer::start(thread, interval) {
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
    static THREAD_END: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    extern "C" fn forget(_: *mut c_void) {
        let settle = |session: &Session| {
            let timer = lock(&session.timers.0).remove(&memory::thread_id())?;
            session.config.cpu_timer.map(|interval| weights::close(timer.0, interval))
        };
        guarded(|| session::with(settle));
    }

    if session.config.cpu_timer.is_none() || !signals::is_claimed(session) {
        return;
    }
    // SAFETY: `forget` is never unloaded, and the key's value is never dereferenced.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, Some(forget)) == 0).then_some(key);
        THREAD_END.get_or_init(create).map(|key| libc::pthread_setspecific(key, ptr::dangling()));
    }
    signals::unblock_on_this_thread();
    add(session, memory::thread_id(), &mut lock(&session.timers.0));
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

/// The start of a `siginfo_t` that a timer sent.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Expiry {
    common: [i32; 4],
    timer: i32,
    overruns: u32,
    value: usize,
}

impl Expiry {
    /// `None` unless one of the agent's timers raised the signal.
    pub fn of(info: &libc::siginfo_t) -> Option<Expiry> {
        // SAFETY: a siginfo_t is larger and as aligned, and all bit patterns are valid.
        let expiry = unsafe { *ptr::from_ref(info).cast::<Expiry>() };
        (info.si_code == libc::SI_TIMER && expiry.value == MARK).then_some(expiry)
    }

    /// The CPU time in nanoseconds that this signal stands for. Call it once, on the signal's thread.
    pub fn weight(self, session: &Session) -> u64 {
        let interval = session.config.cpu_timer.unwrap_or_default().as_nanos() as i64;
        weights::charge(self.timer, interval * (1 + i64::from(self.overruns)))
    }

    pub fn disarm(self) {
        set(self.timer, Duration::ZERO, Duration::ZERO);
    }
}
