//! Clocks, in nanoseconds.

use crate::Pid;

fn read(clock: libc::clockid_t) -> Option<u64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    let result = unsafe { libc::clock_gettime(clock, &mut now) };
    (result == 0).then(|| now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// The clock of every sample.
pub fn monotonic() -> u64 {
    read(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// What to add to a monotonic time to get the time since the Unix epoch.
pub fn epoch_offset() -> i64 {
    read(libc::CLOCK_REALTIME).unwrap_or(0) as i64 - monotonic() as i64
}

/// The CPU time of all of a process's threads, ended ones included. A zombie still has one.
pub fn process_cpu(pid: Pid) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: `clock` is a valid place for the result.
    let result = unsafe { libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) };
    if result == 0 { read(clock) } else { None }
}
