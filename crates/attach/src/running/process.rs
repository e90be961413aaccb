//! What /proc says about the target of an attach.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ascribe_linux::files::open_regular;
use ascribe_linux::proc::{self, Mapping};
use ascribe_native::Platform;
use rustix::fs::{Mode, OFlags};

use crate::{Error, library};

pub struct Process {
    pub pid: u32,
    /// Its pid in its own namespace.
    pub inner_pid: u32,
    /// Effective, as this process's user namespace sees them.
    pub uid: u32,
    pub gid: u32,
    pub has_agent: bool,
    /// Its root directory.
    pub root: OwnedFd,
    /// Its directory in /proc.
    pub directory: PathBuf,
    /// The code of its libjvm.
    pub jvm_code: Mapping,
    status: String,
}

fn field<'a>(status: &'a str, name: &str) -> std::str::SplitWhitespace<'a> {
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap_or_default().split_whitespace()
}

fn read(directory: &Path, name: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(directory.join(name))?).into_owned())
}

impl Process {
    /// Fails unless `pid` is a JVM that this process may look into.
    pub fn inspect(pid: u32) -> Result<Process, Error> {
        let explain = |cause: io::Error| match cause.kind() {
            io::ErrorKind::PermissionDenied => Error::denied(pid, "read its memory map", "CAP_SYS_PTRACE"),
            _ => Error::NoProcess(pid),
        };
        let status = proc::directory(pid).and_then(|first_thread| read(&first_thread, "status")).map_err(explain)?;
        let (directory, maps) = (proc::living_directory(pid).map_err(explain)?, proc::mappings(pid).map_err(explain)?);
        let number = |text: Option<&str>| text.and_then(|text| text.parse().ok()).ok_or(Error::NoProcess(pid));
        if maps.is_empty() || field(&status, "Tgid").next() != field(&status, "Pid").next() {
            return Err(Error::NoProcess(pid));
        }
        let jvm_code = maps.iter().find(|mapping| mapping.executable && mapping.path.ends_with("/libjvm.so"));
        let jvm_code = jvm_code.ok_or(Error::NotJvm(pid))?.clone();
        let platform = open_regular(&directory.join("exe")).and_then(|file| Platform::of_file(&file));
        if let Some(other @ (Platform::Glibc | Platform::Musl)) = platform.filter(|it| *it != Platform::OF_AGENT) {
            return Err(Error::Refused { pid, reason: format!("it is {other}; {}", other.remedy()) });
        }
        let root = rustix::fs::open(directory.join("root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok(Process {
            pid,
            inner_pid: number(field(&status, "NSpid").next_back()).unwrap_or(pid),
            uid: number(field(&status, "Uid").nth(1))?,
            gid: number(field(&status, "Gid").nth(1))?,
            has_agent: maps.iter().any(|mapping| mapping.path.ends_with(library::NAME)),
            root: root.map_err(|cause| explain(cause.into()))?,
            directory,
            jvm_code,
            status,
        })
    }

    pub fn catches(&self, signal: i32) -> bool {
        let caught = field(&self.status, "SigCgt").next().and_then(|mask| u64::from_str_radix(mask, 16).ok());
        caught.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
    }

    pub fn has_thread(&self, name: &str) -> bool {
        let mut threads = fs::read_dir(self.directory.join("task")).into_iter().flatten().flatten();
        threads.any(|thread| read(&thread.path(), "comm").is_ok_and(|text| text.trim_end() == name))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(field(&self.status, "State").next(), Some("T" | "t"))
    }

    /// Whether it has a Unix socket that was bound to a path containing `name`.
    pub fn has_socket(&self, name: &str) -> bool {
        let sockets = read(&self.directory, "net/unix").unwrap_or_default();
        let inodes =
            sockets.lines().filter(|line| line.contains(name)).filter_map(|line| line.split_whitespace().nth(6));
        inodes.map(|inode| format!("socket:[{inode}]")).any(|link| {
            let files = fs::read_dir(self.directory.join("fd")).into_iter().flatten().flatten();
            files.filter_map(|file| fs::read_link(file.path()).ok()).any(|target| target.as_os_str() == link.as_str())
        })
    }

    /// Its namespace of this kind, unless that is ours too.
    pub fn foreign_namespace(&self, kind: &str) -> Option<File> {
        let theirs = File::open(self.directory.join("ns").join(kind)).ok()?;
        (theirs.metadata().ok()?.ino() != fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino()).then_some(theirs)
    }

    /// Its uid and gid as its own user namespace, which must not be ours, sees them.
    pub fn inner_ids(&self) -> Option<(u32, u32)> {
        let translate = |map: &str, id: u32| {
            read(&self.directory, map).ok()?.lines().find_map(|line| {
                let mut numbers = line.split_whitespace().map_while(|number| number.parse::<u32>().ok());
                let (inner, outer, count) = (numbers.next()?, numbers.next()?, numbers.next()?);
                inner.checked_add(id.checked_sub(outer).filter(|&offset| offset < count)?)
            })
        };
        translate("uid_map", self.uid).zip(translate("gid_map", self.gid))
    }
}
