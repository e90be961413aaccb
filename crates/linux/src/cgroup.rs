//! How long a process's cgroup was stopped for having used up its CPU quota.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Pid, proc};

#[derive(Default)]
pub struct Throttling {
    memberships: String,
    last_total: u64,
    /// `cpu.stat` of the process's cgroup and of those above it, any of which may hold the quota.
    files: Vec<PathBuf>,
}

/// The directories of the CPU controller that hold a process, from its own upwards.
fn directories(memberships: &str, mounts: &str) -> Vec<PathBuf> {
    let has_cpu = |list: &str| list.split(',').any(|controller| controller == "cpu");
    let groups = || memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let version_1 = groups().find(|(controllers, _)| has_cpu(controllers));
    let Some((_, group)) = version_1.or_else(|| groups().find(|(controllers, _)| controllers.is_empty())) else {
        return Vec::new();
    };
    let in_mount = |line: &str| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let holds_cpu = match version_1 {
            Some(_) => filesystem.starts_with("cgroup ") && has_cpu(filesystem.rsplit(' ').next()?),
            None => filesystem.starts_with("cgroup2 "),
        };
        let mut fields = mount.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, Path::new(fields.next()?));
        let below = Path::new(group).strip_prefix(root).ok().filter(|_| holds_cpu)?;
        Some(below.ancestors().map(|path| mount_point.join(path)).collect())
    };
    mounts.lines().find_map(in_mount).unwrap_or_default()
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
        let memberships = proc::directory(pid).and_then(|directory| fs::read_to_string(directory.join("cgroup")));
        if let Some(memberships) = memberships.ok().filter(|memberships| *memberships != self.memberships) {
            let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
            self.files = directories(&memberships, &mounts).into_iter().map(|it| it.join("cpu.stat")).collect();
            (self.memberships, self.last_total) = (memberships, self.total());
        }
        gained
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n\
                          2 0 0:2 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                          3 0 0:3 /pod /cg/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n";

    #[test]
    fn finds_the_controller_in_both_versions() {
        let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<Vec<_>>();
        assert_eq!(directories("0::/a\n", MOUNTS), paths(&["/cg/unified/a", "/cg/unified"]));
        assert_eq!(directories("2:cpuset:/\n1:cpu,cpuacct:/pod/a\n0::/\n", MOUNTS), paths(&["/cg/cpu/a", "/cg/cpu"]));
    }

    #[test]
    fn reads_both_units() {
        assert_eq!(throttled_nanoseconds("nr_throttled 2\nthrottled_usec 5\n"), Some(5000));
        assert_eq!(throttled_nanoseconds("nr_throttled 2\nthrottled_time 5\n"), Some(5));
    }
}
