//! One thread's state and clocks.

use std::fs::File;
use std::io::Read;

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
}

impl Stat {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // The name may itself hold spaces and parentheses.
        let (head, rest) = text.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').take(15).collect();
        let tick = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let time = |index: usize| Some(fields.get(index)?.parse::<u64>().ok()? * tick);
        Some(Self {
            name: head.split_once('(')?.1.into(),
            state: fields.first()?.chars().next()?,
            parent: fields.get(1)?.parse().ok()?,
            kernel_cpu: time(12)?,
            children_cpu: time(13)? + time(14)?,
            children_kernel_cpu: time(14)?,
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
    pub sp: u64,
    pub pc: u64,
}

impl Blocked {
    fn parse(text: &str) -> Option<Self> {
        let number: i64 = text.split(' ').next()?.parse().ok()?;
        let mut from_end =
            text.trim_end().rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        Some(Self { system_call: (number >= 0).then_some(number), pc: from_end.next()??, sp: from_end.next()?? })
    }
}

/// Holds no descriptor, since a process may have more threads than we may have files.
#[derive(Clone, Copy, Debug)]
pub struct ThreadFiles {
    pub pid: Pid,
    pub tid: Pid,
}

impl ThreadFiles {
    fn read<T>(&self, file: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        if *super::FOREIGN {
            return None;
        }
        let mut buffer = [0; 1024];
        let len = File::open(format!("/proc/{}/task/{}/{file}", self.pid, self.tid)).ok()?.read(&mut buffer).ok()?;
        parse(&String::from_utf8_lossy(&buffer[..len]))
    }

    pub fn stat(&self) -> Option<Stat> {
        self.read("stat", Stat::parse)
    }

    pub fn schedule(&self) -> Option<Schedule> {
        self.read("schedstat", |text| {
            let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
            Some(Schedule { running: numbers.next()??, runnable: numbers.next()??, timeslices: numbers.next()?? })
        })
    }

    /// Whether a living thread's schedule or its place of waiting cannot be read.
    pub fn is_hidden(&self) -> bool {
        super::is_running(self.pid) && (self.schedule().is_none() || self.read("syscall", |_| Some(())).is_none())
    }

    /// None while the thread runs or waits for a CPU, and once it has ended.
    pub fn blocked(&self) -> Option<Blocked> {
        self.read("syscall", Blocked::parse).filter(|blocked| blocked.sp != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let stat = Stat::parse("12 (a) R 1 (b) S 7 12 12 0 -1 0 0 0 0 0 5 3 2 1 20 0").unwrap();
        assert_eq!((&*stat.name, stat.state, stat.parent), ("a) R 1 (b", 'S', 7));
        assert_eq!((stat.kernel_cpu, stat.children_cpu), (30_000_000, 30_000_000));
    }

    #[test]
    fn the_three_forms_of_the_syscall_file() {
        assert_eq!(Blocked::parse("running\n"), None);
        assert_eq!(Blocked::parse("-1 0x10 0x20\n"), Some(Blocked { system_call: None, sp: 16, pc: 32 }));
        let in_futex = Blocked::parse("202 0x1 0x2 0x3 0x4 0x5 0x6 0x10 0x20\n");
        assert_eq!(in_futex, Some(Blocked { system_call: Some(202), sp: 16, pc: 32 }));
    }
}
