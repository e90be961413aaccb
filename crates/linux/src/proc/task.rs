//! One thread's state and clocks.

use std::fs::File;
use std::io::Read;

use procfs_core::{FromRead, process};

use crate::Pid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub state: char,
    pub parent: Pid,
    /// Nanoseconds in the kernel.
    pub kernel_cpu: u64,
    /// Nanoseconds that the children that were waited for spent in all, and in the kernel.
    pub children_cpu: u64,
    pub children_kernel_cpu: u64,
    /// Addresses that the last `exec` has fixed. The first is zero without the right to trace the process.
    pub stack_start: u64,
    pub code_end: u64,
}

impl Stat {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let stat = process::Stat::from_read(bytes).ok()?;
        let tick = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        Some(Self {
            name: stat.comm,
            state: stat.state,
            parent: stat.ppid as Pid,
            kernel_cpu: stat.stime * tick,
            children_cpu: (stat.cutime + stat.cstime) as u64 * tick,
            children_kernel_cpu: stat.cstime as u64 * tick,
            stack_start: stat.startstack,
            code_end: stat.endcode,
        })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

/// The scheduler's account of a thread. It is exact while the thread is blocked, and lags while it is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// Nanoseconds on a CPU.
    pub running: u64,
    /// Nanoseconds on a run queue.
    pub runnable: u64,
    pub timeslices: u64,
}

/// Where a thread that is off its CPU entered the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// None in a page fault or when stopped.
    pub system_call: Option<i64>,
    pub first_argument: u64,
    pub sp: u64,
    pub pc: u64,
}

impl Blocked {
    fn parse(text: &str) -> Option<Self> {
        let number: i64 = text.split(' ').next()?.parse().ok()?;
        let parse = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut words = text.trim_end().split_once(' ')?.1.split(' ').map(parse);
        let (pc, sp) = (words.next_back()??, words.next_back()??);
        let first_argument = words.next().flatten().unwrap_or(0);
        Some(Self { system_call: (number >= 0).then_some(number), first_argument, sp, pc })
    }
}

/// Holds no descriptor, since a process may have more threads than we may have files.
#[derive(Clone, Copy, Debug)]
pub struct ThreadFiles {
    pub pid: Pid,
    pub tid: Pid,
}

impl ThreadFiles {
    fn read<T>(&self, file: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        if *super::FOREIGN {
            return None;
        }
        let mut buffer = [0; 1024];
        let len = File::open(format!("/proc/{}/task/{}/{file}", self.pid, self.tid)).ok()?.read(&mut buffer).ok()?;
        parse(&buffer[..len])
    }

    pub fn stat(&self) -> Option<Stat> {
        self.read("stat", Stat::parse)
    }

    pub fn schedule(&self) -> Option<Schedule> {
        let stat = self.read("schedstat", |bytes| process::Schedstat::from_read(bytes).ok())?;
        Some(Schedule { running: stat.sum_exec_runtime, runnable: stat.run_delay, timeslices: stat.pcount })
    }

    /// Whether a living thread's schedule or its place of waiting cannot be read.
    pub fn is_hidden(&self) -> bool {
        super::is_running(self.pid) && (self.schedule().is_none() || self.read("syscall", |_| Some(())).is_none())
    }

    /// None while the thread runs or waits for a CPU, and once it has ended.
    pub fn blocked(&self) -> Option<Blocked> {
        self.read("syscall", |bytes| Blocked::parse(str::from_utf8(bytes).ok()?)).filter(|blocked| blocked.sp != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_any_bytes() {
        for name in [&b"a) R 1 (b"[..], b"", b" ", b"))", b"two\nlines\n", b"cut \xc3", b"\xff) "] {
            let text = [b"12 (", name, b") S 7 12 12 0 -1 0 0 0 0 0 5 3 2 1 -2 -20", &b" 0".repeat(33), b"\n"].concat();
            let stat = Stat::parse(&text).unwrap();
            assert_eq!((&*stat.name, stat.state, stat.parent), (&*String::from_utf8_lossy(name), 'S', 7));
            assert_eq!((stat.kernel_cpu, stat.children_cpu), (30_000_000, 30_000_000));
        }
        assert_eq!(Stat::parse(b""), None);
    }

    #[test]
    fn a_thread_with_an_odd_name_is_read_from_the_kernel() {
        rustix::thread::set_name(c"a:) (\n\xff").unwrap();
        let files =
            ThreadFiles { pid: std::process::id(), tid: rustix::thread::gettid().as_raw_nonzero().get() as Pid };
        assert_eq!(files.stat().unwrap().name, "a:) (\n\u{fffd}");
        assert_eq!(crate::proc::thread_group(files.tid), Some(files.pid));
    }

    #[test]
    fn the_three_forms_of_the_syscall_file() {
        assert_eq!(Blocked::parse("running\n"), None);
        assert_eq!(
            Blocked::parse("-1 0x10 0x20\n"),
            Some(Blocked { system_call: None, first_argument: 0, sp: 16, pc: 32 })
        );
        let in_futex = Blocked::parse("202 0x1 0x2 0x3 0x4 0x5 0x6 0x10 0x20\n");
        assert_eq!(in_futex, Some(Blocked { system_call: Some(202), first_argument: 1, sp: 16, pc: 32 }));
    }
}
