//! Starts a command that waits before its `exec`, so that events can be opened on it first.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{env, mem, ptr};

use crate::signals::Signals;
use crate::{Pid, checked, proc};

/// A forked child that has not run the command yet. Dropping it ends the child.
pub struct Held {
    pid: Pid,
    gate: PipeWriter,
    failure: PipeReader,
}

pub struct Child {
    pid: Pid,
}

#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub status: ExitStatus,
    /// Nanoseconds of CPU time of the child and the descendants that were waited for.
    pub cpu: u64,
    /// The part of `cpu` that was spent in the kernel.
    pub kernel_cpu: u64,
}

fn c_strings<'a>(strings: impl Iterator<Item = &'a OsString>) -> io::Result<(Vec<CString>, Vec<*const libc::c_char>)> {
    let owned = strings.map(|string| CString::new(string.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let pointers = owned.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
    Ok((owned, pointers))
}

impl Held {
    /// `environment` is laid over this process's own.
    pub fn fork(command: &[OsString], environment: Vec<(OsString, OsString)>, signals: &Signals) -> io::Result<Self> {
        if command.is_empty() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let variables: BTreeMap<_, _> = env::vars_os().chain(environment).collect();
        let assignments: Vec<_> = variables.into_iter().map(|(name, value)| [name, value].join("=".as_ref())).collect();
        let (_arguments, argv) = c_strings(command.iter())?;
        let (_assignments, envp) = c_strings(assignments.iter())?;
        let (mut opened, gate) = io::pipe()?;
        let (failure, mut report) = io::pipe()?;
        // Yama lets a process read only its descendants, and an orphan would stop being one.
        if proc::sysctl("kernel/yama/ptrace_scope") == Some(1) {
            let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        }

        // SAFETY: the child makes only async-signal-safe calls, on data that was prepared above.
        unsafe {
            let pid = checked(libc::fork())?;
            if pid > 0 {
                // An inherited SIG_IGN would make the kernel discard the child's exit status.
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
                return Ok(Self { pid: pid as Pid, gate, failure });
            }
            libc::close(gate.as_raw_fd());
            if opened.read_exact(&mut [0]).is_ok() {
                // Rust's runtime ignores SIGPIPE, which the command would inherit.
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                libc::sigprocmask(libc::SIG_SETMASK, &signals.original_mask, ptr::null_mut());
                libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
                let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC);
                let _ = report.write_all(&errno.to_le_bytes());
            }
            libc::_exit(127)
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the child run the command, and returns the error of its `exec` if that fails.
    pub fn release(mut self) -> io::Result<Child> {
        self.gate.write_all(&[1])?;
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_le_bytes(errno))),
            Err(_) => Ok(Child { pid: self.pid }),
        }
    }
}

impl Child {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Those that the kernel has handed to this process, as PID 1 or as their subreaper. Children that other threads
    /// have started are theirs to wait for.
    fn reap_orphans(&self) {
        loop {
            // SAFETY: all zeros is a valid `siginfo_t`, which is also what the call leaves if no child has ended.
            unsafe {
                let mut ended: libc::siginfo_t = mem::zeroed();
                libc::waitid(
                    libc::P_ALL,
                    0,
                    &mut ended,
                    libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD,
                );
                if [0, self.pid].contains(&(ended.si_pid() as Pid)) {
                    return;
                }
                libc::waitpid(ended.si_pid(), ptr::null_mut(), libc::WNOHANG);
            }
        }
    }

    pub fn try_wait(&self) -> Option<Ended> {
        self.reap_orphans();
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`, and both pointers are valid places for results.
        let (pid, usage) = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            (libc::wait4(self.pid as libc::pid_t, &mut status, libc::WNOHANG, &mut usage), usage)
        };
        let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        let kernel_cpu = nanoseconds(usage.ru_stime);
        let cpu = kernel_cpu + nanoseconds(usage.ru_utime);
        (pid > 0).then(|| Ended { status: ExitStatus::from_raw(status), cpu, kernel_cpu })
    }
}
