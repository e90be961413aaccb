//! Facts about this machine and this process.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// A numeric setting under /proc/sys, such as `kernel/perf_event_paranoid`.
pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}

pub(crate) fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

pub fn online_cpus() -> Vec<u32> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    listed.as_deref().and_then(parse_cpu_list).unwrap_or_else(|| {
        // SAFETY: `sysconf` touches no memory.
        (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32).collect()
    })
}

/// Whether some CPUs run without the periodic tick, and so account CPU time at each change of mode.
pub fn has_tickless_cpus() -> bool {
    fs::read_to_string("/sys/devices/system/cpu/nohz_full").is_ok_and(|list| parse_cpu_list(&list).is_some())
}

/// This process's peak resident memory, in bytes.
pub fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(super::field(&status, "VmHWM")?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// Raises the soft limit to the hard one, and returns it. Call after forking the command, which keeps its own.
pub fn raise_open_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Gives the free pages of this process's heap back to the system.
pub fn return_free_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that the allocator holds as free.
    unsafe {
        libc::malloc_trim(0)
    };
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpu_lists_have_ranges_and_holes() {
        assert_eq!(super::parse_cpu_list("0-2,5,8-9\n"), Some(vec![0, 1, 2, 5, 8, 9]));
        assert_eq!(super::parse_cpu_list(""), None);
    }
}
