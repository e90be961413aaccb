//! How much CPU time a timer's signal stands for. All of it is async-signal-safe.
//!
//! The timers count the kernel's ticks, which is unbiased as long as a thread runs without regard to them. On a
//! crowded machine it does not, since the scheduler works by the same tick. So weights are corrected towards the
//! thread's precise clock: gradually, lest one stack be charged for what ran before it. What a thread still owes when
//! it ends falls to the first samples of later threads, as most short ones end without a sample of their own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::Duration;

use ascribe_wire::read_clock;

/// Each sample makes up for this fraction of what is owed.
const CORRECTION_DIVISOR: i64 = 8;
const LONGEST_TICK: Duration = Duration::from_millis(10);

/// By timer id. A timer that finds another's account opens its own afresh, which biases nothing.
static ACCOUNTS: [Account; 4096] = [const { Account::empty() }; 4096];
static OWED_BY_ENDED_THREADS: AtomicI64 = AtomicI64::new(0);

struct Account {
    timer: AtomicI32,
    /// The thread's CPU time when the account was opened.
    start: AtomicI64,
    /// The sum of its weights since.
    charged: AtomicI64,
}

impl Account {
    const fn empty() -> Account {
        Account { timer: AtomicI32::new(0), start: AtomicI64::new(0), charged: AtomicI64::new(0) }
    }

    fn of(timer: i32) -> &'static Account {
        &ACCOUNTS[timer as usize % ACCOUNTS.len()]
    }

    /// `None` if the account is another timer's. Call it on the timer's thread.
    fn owed(&self, timer: i32) -> Option<i64> {
        let accounted = self.start.load(Relaxed) + self.charged.load(Relaxed);
        (self.timer.load(Relaxed) == timer).then(|| own_cpu_time() - accounted)
    }
}

fn own_cpu_time() -> i64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID) as i64
}

/// Opens the account of a timer whose thread has used `cpu_time` so far.
pub fn open(timer: i32, cpu_time: i64) {
    let account = Account::of(timer);
    account.timer.store(timer, Relaxed);
    account.start.store(cpu_time, Relaxed);
    account.charged.store(0, Relaxed);
}

/// The weight of a signal on the calling thread, after ticks that amount to `nominal` nanoseconds.
pub fn charge(timer: i32, nominal: i64) -> u64 {
    let account = Account::of(timer);
    let corrected = |owed: i64| nominal + (owed / CORRECTION_DIVISOR).clamp(-nominal * 3 / 4, nominal * 3);
    let weight = match account.owed(timer) {
        None => {
            open(timer, own_cpu_time() - nominal / 2);
            nominal
        }
        Some(_) if account.charged.load(Relaxed) == 0 => {
            let weight = corrected(OWED_BY_ENDED_THREADS.load(Relaxed));
            OWED_BY_ENDED_THREADS.fetch_sub(weight - nominal, Relaxed);
            account.charged.store(nominal, Relaxed);
            return weight as u64;
        }
        // A sample stands for the time around it, so half of that is still to come.
        Some(owed) => corrected(owed - nominal / 2),
    };
    account.charged.fetch_add(weight, Relaxed);
    weight as u64
}

/// Closes the account of the calling thread, which is ending.
pub fn close(timer: i32, interval: Duration) {
    // More than this is owed only by a thread that blocked the signal, and that time is no other thread's.
    let limit = (interval + LONGEST_TICK).as_nanos() as i64;
    if let Some(owed) = Account::of(timer).owed(timer) {
        OWED_BY_ENDED_THREADS.fetch_add(owed.clamp(-limit, limit), Relaxed);
    }
}
