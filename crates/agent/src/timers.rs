//! One CPU-time timer for each thread, for when perf events are denied.
//!
//! The kernel checks these timers only at its tick. So they run on the clock that also advances only then, by a whole
//! tick for the thread that is running, and each starts at a random phase. The expected weight of a thread's samples
//! then equals its CPU time, however short it lives. On the precise clock, all after its last tick would be lost.
//!
//! An old kernel raises the signal in the tick itself, which would make a system call in progress fail with EINTR. There
//! the timers run on the clock that only ticks in user mode advance.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, mem, ptr};

use ascribe_wire::{Config, read_clock};

use crate::entry::lock;
use crate::{random, weights};

/// It is ignored by default, so one that arrives after a detach or an `exec` does no harm.
pub const SIGNAL: c_int = libc::SIGURG;

/// Tells the agent's timers from the program's.
const MARK: usize = 0xa5c7_1be0;

/// The timers by thread id.
#[derive(Default)]
pub struct Timers(pub Mutex<BTreeMap<i32, Timer>>);

/// The kernel's id. libc's wrappers are avoided since they differ between versions.
pub struct Timer(pub i32);

impl Timer {
    pub fn start(thread: i32, interval: Duration, is_in_user_mode: bool) -> io::Result<Timer> {
        const CPUCLOCK_PROF: i32 = 0;
        const CPUCLOCK_VIRT: i32 = 1;
        const CPUCLOCK_SCHED: i32 = 2;
        const CPUCLOCK_PERTHREAD: i32 = 4;

        let clock = |kind| !thread << 3 | CPUCLOCK_PERTHREAD | kind;
        let tick_clock = clock(if is_in_user_mode { CPUCLOCK_VIRT } else { CPUCLOCK_PROF });
        // SAFETY: zero is a valid sigevent.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread;
        event.sigev_signo = SIGNAL;
        event.sigev_value.sival_ptr = MARK as *mut c_void;
        let mut id = 0;
        // SAFETY: `event` and `id` are live.
        if unsafe { libc::syscall(libc::SYS_timer_create, tick_clock, &event, &mut id) } != 0 {
            return Err(io::Error::last_os_error());
        }
        weights::open(id, read_clock(clock(CPUCLOCK_SCHED)) as i64);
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
    pub fn weight(self, config: &Config) -> u64 {
        let interval = config.timer_interval().unwrap_or_default().as_nanos() as i64;
        let nominal = interval * (1 + i64::from(self.overruns));
        // The precise clock includes time in the kernel, which is then none of these samples'.
        if config.is_timer_in_user_mode { nominal as u64 } else { weights::charge(self.timer, nominal) }
    }

    pub fn disarm(self) {
        set(self.timer, Duration::ZERO, Duration::ZERO);
    }
}
