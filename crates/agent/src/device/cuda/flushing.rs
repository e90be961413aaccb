//! Has CUPTI hand its records over, which by itself it does only when a buffer is full. A flush does not wait for the
//! device.

use std::process;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use ascribe_wire::device::Message;
use ascribe_wire::now;

use super::activity;
use super::cupti::{CUPTI, Cupti};
use crate::device::sender::send;
use crate::entry::{guarded, lock};
use crate::signals;

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const LAST_FLUSH_WITHIN: Duration = Duration::from_secs(1);
const ONLY_FINISHED: u32 = 0;
const ALSO_UNFINISHED: u32 = 1;

/// The process that CUPTI was started in.
static OWNER: AtomicU32 = AtomicU32::new(0);
static FLUSHER: OnceLock<Thread> = OnceLock::new();
/// When a thread asked for all records, until it has them.
static ASKED_AT: AtomicU64 = AtomicU64::new(0);
/// Held during a flush, so that none runs while the driver shuts down.
static IS_EXITING: Mutex<bool> = Mutex::new(false);

fn flush_all(cupti: &Cupti) {
    let time = now();
    (cupti.flush)(ALSO_UNFINISHED);
    send(&Message::Flushed { time });
}

fn flush_until_exit(cupti: &Cupti) {
    loop {
        thread::park_timeout(FLUSH_EVERY);
        let is_exiting = lock(&IS_EXITING);
        if *is_exiting {
            return;
        }
        if ASKED_AT.load(SeqCst) == 0 {
            (cupti.flush)(ONLY_FINISHED);
            activity::shrink_buffers_if_idle();
        } else {
            flush_all(cupti);
            ASKED_AT.store(0, SeqCst);
        }
    }
}

pub(super) fn start(cupti: &'static Cupti) {
    OWNER.store(process::id(), SeqCst);
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    let spawn = || thread::Builder::new().name("ascribe-cupti".into()).spawn(|| flush_until_exit(cupti));
    // Without the thread, records still come when a buffer is full and at exit.
    if let Ok(flusher) = signals::with_all_blocked(spawn) {
        FLUSHER.get_or_init(|| flusher.thread().clone());
    }
}

extern "C" fn at_exit() {
    if let Some(cupti) = CUPTI.get().filter(|_| OWNER.load(SeqCst) == process::id()) {
        guarded(|| {
            *lock(&IS_EXITING) = true;
            OWNER.store(0, SeqCst);
            flush_all(cupti);
        });
    }
}

/// For `_exit` and `exec`, which run no exit handlers. They may be called in a signal handler that has interrupted
/// CUPTI, so the flusher does the work, and this waits only so long.
pub fn flush_before_leaving() {
    let Some(flusher) = FLUSHER.get().filter(|_| OWNER.load(SeqCst) == process::id()) else { return };
    let asked_at = now();
    ASKED_AT.store(asked_at, SeqCst);
    flusher.unpark();
    while ASKED_AT.load(SeqCst) != 0 && now() - asked_at < LAST_FLUSH_WITHIN.as_nanos() as u64 {
        // SAFETY: the call takes no pointer. Unlike a sleep, it does not act on the thread's cancellation.
        unsafe { libc::sched_yield() };
    }
}
