//! A cgroup's processes, its limits, and how long it was stopped for having used up its CPU quota.

use std::fs;
use std::path::{Path, PathBuf};

use procfs_core::process::MountInfo;
use procfs_core::{FromBufRead, ProcessCGroups};

use crate::{Pid, proc};

#[derive(Default)]
pub struct Throttling {
    memberships: String,
    last_total: u64,
    /// `cpu.stat` of the process's cgroup and of those above it, any of which may hold the quota.
    files: Vec<PathBuf>,
}

/// The directories of a controller that hold a process, from its own upwards.
fn directories(wanted: &str, memberships: &str, mounts: &str) -> Vec<PathBuf> {
    let groups = ProcessCGroups::from_buf_read(memberships.as_bytes()).map(|groups| groups.0).unwrap_or_default();
    let version_1 = groups.iter().find(|group| group.controllers.iter().any(|controller| controller == wanted));
    let Some(group) = version_1.or_else(|| groups.iter().find(|group| group.controllers.is_empty())) else {
        return Vec::new();
    };
    // Line by line, so that one odd mount hides no other.
    for mount in mounts.lines().filter_map(|line| MountInfo::from_line(line).ok()) {
        let holds_it = match version_1 {
            Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(wanted),
            None => mount.fs_type == "cgroup2",
        };
        if holds_it && let Ok(below) = Path::new(&group.pathname).strip_prefix(&mount.root) {
            return below.ancestors().map(|path| mount.mount_point.join(path)).collect();
        }
    }
    Vec::new()
}

fn mounts() -> String {
    String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap_or_default()).into_owned()
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The lowest limit of the process's cgroup and of those above it, in bytes.
pub fn memory_limit(pid: Pid) -> Option<u64> {
    /// Version 1 writes a number for no limit.
    const UNLIMITED: u64 = 1 << 60;
    let directories = directories("memory", &proc::read(pid, "cgroup").ok()?, &mounts());
    let files = directories.iter().flat_map(|it| [it.join("memory.max"), it.join("memory.limit_in_bytes")]);
    files.filter_map(|file| number_in(&file)).filter(|&limit| limit < UNLIMITED).min()
}

/// The process's cgroup in each hierarchy.
pub fn paths_of(pid: Pid) -> Vec<String> {
    let memberships = proc::read(pid, "cgroup").unwrap_or_default();
    let groups = ProcessCGroups::from_buf_read(memberships.as_bytes()).map(|groups| groups.0).unwrap_or_default();
    groups.into_iter().map(|group| group.pathname).collect()
}

/// Where the hierarchies are mounted, the unified one first.
pub fn mount_points() -> Vec<PathBuf> {
    let mut mounts: Vec<MountInfo> = mounts().lines().filter_map(|line| MountInfo::from_line(line).ok()).collect();
    mounts.retain(|mount| mount.fs_type.starts_with("cgroup"));
    mounts.sort_by_key(|mount| mount.fs_type != "cgroup2");
    mounts.into_iter().map(|mount| mount.mount_point).collect()
}

/// Whether it holds the whole machine. A container's own root does not.
pub fn is_machine_root(directory: &Path) -> bool {
    let has = |file| directory.join(file).exists();
    has("release_agent") || has("cgroup.controllers") && !has("cgroup.type")
}

/// Those in the cgroup and below it. One in a PID namespace that cannot be seen from here is zero.
pub fn processes(directory: &Path) -> Vec<Pid> {
    let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
    let mut pids: Vec<Pid> = listed.lines().filter_map(|line| line.parse().ok()).collect();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            pids.extend(processes(&entry.path()));
        }
    }
    pids
}

/// The CPU time of all that has run in it, in nanoseconds.
pub fn cpu_time(directory: &Path) -> Option<u64> {
    let version_2 = || {
        let stat = fs::read_to_string(directory.join("cpu.stat")).ok()?;
        Some(stat.lines().find_map(|line| line.strip_prefix("usage_usec "))?.parse::<u64>().ok()? * 1000)
    };
    version_2().or_else(|| number_in(&directory.join("cpuacct.usage")))
}

fn throttled_nanoseconds(stat: &str) -> Option<u64> {
    stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_time", nanoseconds) => nanoseconds.parse().ok(),
        ("throttled_usec", microseconds) => Some(microseconds.parse::<u64>().ok()? * 1000),
        _ => None,
    })
}

impl Throttling {
    fn total(&self) -> u64 {
        self.files.iter().filter_map(|file| throttled_nanoseconds(&fs::read_to_string(file).ok()?)).sum()
    }

    /// Nanoseconds since the last call, summed over CPUs. It follows `pid` into another cgroup.
    pub fn gained(&mut self, pid: Pid) -> u64 {
        let earlier = self.last_total;
        self.last_total = self.total();
        let gained = self.last_total.saturating_sub(earlier);
        if let Some(memberships) = proc::read(pid, "cgroup").ok().filter(|memberships| *memberships != self.memberships)
        {
            self.files =
                directories("cpu", &memberships, &mounts()).into_iter().map(|it| it.join("cpu.stat")).collect();
            (self.memberships, self.last_total) = (memberships, self.total());
        }
        gained
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "nonsense\n\
                          1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n\
                          2 0 0:2 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                          3 0 0:3 /pod /cg/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n";

    #[test]
    fn finds_the_controller_in_both_versions() {
        let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<Vec<_>>();
        assert_eq!(directories("cpu", "0::/a\n", MOUNTS), paths(&["/cg/unified/a", "/cg/unified"]));
        assert_eq!(directories("cpu", "0::/a:b c\n", MOUNTS)[0], Path::new("/cg/unified/a:b c"));
        assert_eq!(
            directories("cpu", "2:cpuset:/\n1:cpu,cpuacct:/pod/a\n0::/\n", MOUNTS),
            paths(&["/cg/cpu/a", "/cg/cpu"])
        );
    }

    #[test]
    fn reads_both_units() {
        assert_eq!(throttled_nanoseconds("nr_throttled 2\nthrottled_usec 5\n"), Some(5000));
        assert_eq!(throttled_nanoseconds("nr_throttled 2\nthrottled_time 5\n"), Some(5));
    }
}
