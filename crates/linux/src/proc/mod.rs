//! What /proc says about processes, threads and the machine.

mod kallsyms;
mod machine;
mod maps;
mod resident;
mod task;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use rustix::fd::AsRawFd;
use rustix::process::{PidfdFlags, pidfd_open};

pub use kallsyms::KernelSymbols;
pub(crate) use machine::parse_cpu_list;
pub use machine::{
    boot_id, has_tickless_cpus, host_name, online_cpus, peak_memory, raise_open_file_limit, return_free_heap, sysctl,
};
pub use maps::{Mapping, mappings};
pub use resident::{Resident, ResidentMapping, resident, resident_mappings};
pub use task::{Blocked, Schedule, Stat, ThreadFiles};

use crate::{Pid, User};

/// True inside a new PID namespace that has not mounted a /proc of its own.
static FOREIGN: LazyLock<bool> =
    LazyLock::new(|| fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() != &*std::process::id().to_string()));

/// procfs-core would refuse a whole `status` that lacks any of some twenty fields, as a sandbox's may.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// The process's directory in /proc.
pub fn directory(pid: Pid) -> io::Result<PathBuf> {
    if !*FOREIGN {
        return Ok(format!("/proc/{pid}").into());
    }
    let pid = rustix::process::Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
    let handle = pidfd_open(pid, PidfdFlags::empty())?;
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()))?;
    Ok(format!("/proc/{}", field(&info, "Pid").ok_or(io::ErrorKind::NotFound)?).into())
}

/// A thread through which the process's memory and files can be reached. The first has none once it has ended.
pub fn living_thread(pid: Pid) -> Pid {
    let has_ended = |tid: Pid| {
        fs::read_link(format!("/proc/{pid}/task/{tid}/exe")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    if *FOREIGN || !has_ended(pid) {
        return pid;
    }
    threads(pid).into_iter().find(|&tid| !has_ended(tid)).unwrap_or(pid)
}

/// The directory in /proc that shows the process's memory, root and program.
pub fn living_directory(pid: Pid) -> io::Result<PathBuf> {
    directory(living_thread(pid))
}

pub(crate) fn read(pid: Pid, file: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(directory(pid)?.join(file))?).into_owned())
}

fn numbered_entries(directory: &str) -> Vec<Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().filter(|_| !*FOREIGN);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// All that this one can see.
pub fn processes() -> Vec<Pid> {
    numbered_entries("/proc")
}

pub fn threads(pid: Pid) -> Vec<Pid> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn stat(pid: Pid) -> Option<Stat> {
    Stat::parse(read(pid, "stat").ok()?.as_bytes())
}

/// A process whose first thread has ended is a zombie, though its other threads may run on.
pub fn is_running(pid: Pid) -> bool {
    let first_thread = ThreadFiles { pid, tid: pid }.stat().or_else(|| stat(pid));
    first_thread.is_some_and(|first| !first.has_ended() || threads(pid).len() > 1)
}

/// `root` and the processes below it, parents first, without this one.
pub fn process_tree(root: Pid) -> Vec<Pid> {
    let parents: Vec<_> = processes().into_iter().filter_map(|pid| Some((pid, stat(pid)?.parent))).collect();
    let mut tree = vec![root];
    let mut next = 0;
    while let Some(&parent) = tree.get(next) {
        let children = parents.iter().filter(|&&(pid, its_parent)| its_parent == parent && pid != root);
        tree.extend(children.map(|&(pid, _)| pid).filter(|&pid| pid != std::process::id()));
        next += 1;
    }
    tree
}

/// The process that a thread belongs to.
pub fn thread_group(tid: Pid) -> Option<Pid> {
    if *FOREIGN { Some(tid) } else { field(&read(tid, "status").ok()?, "Tgid")?.parse().ok() }
}

/// The id that a thread has in its own PID namespace.
pub fn inner_id(pid: Pid, tid: Pid) -> Option<Pid> {
    let file = if pid == tid { "status".into() } else { format!("task/{tid}/status") };
    field(&read(pid, &file).ok()?, "NSpid")?.split_whitespace().last()?.parse().ok()
}

/// Whose rights the process has to files.
pub fn user(pid: Pid) -> Option<User> {
    let status = read(pid, "status").ok()?;
    let ids = |name| field(&status, name).unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok());
    Some(User { uid: ids("Uid").nth(3)?, gid: ids("Gid").nth(3)?, groups: ids("Groups").collect() })
}

/// The signals that a thread blocks at this moment.
pub fn blocked_signals(pid: Pid, tid: Pid) -> Option<u64> {
    u64::from_str_radix(field(&read(pid, &format!("task/{tid}/status")).ok()?, "SigBlk")?, 16).ok()
}

pub fn command_line(pid: Pid) -> Vec<String> {
    read(living_thread(pid), "cmdline").unwrap_or_default().split_terminator('\0').map(String::from).collect()
}

/// What its descriptors lead to.
pub fn open_files(pid: Pid) -> Vec<PathBuf> {
    let descriptors = living_directory(pid).and_then(|directory| std::fs::read_dir(directory.join("fd")));
    descriptors.into_iter().flatten().flatten().filter_map(|it| std::fs::read_link(it.path()).ok()).collect()
}

pub fn has_thread(pid: Pid, tid: Pid) -> bool {
    directory(pid).is_ok_and(|process| process.join(format!("task/{tid}")).exists())
}
