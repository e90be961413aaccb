//! The recorder's own signals. They are blocked and read from a descriptor, which also works as PID 1, where a signal
//! without a handler would be discarded.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Pid, checked};

const PASSED_ON: [i32; 6] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub number: i32,
    /// The terminal sent it to the whole foreground group, so a child has it already.
    pub from_terminal: bool,
}

pub struct Signals {
    fd: OwnedFd,
    pub(crate) original_mask: libc::sigset_t,
}

fn is_ignored(number: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_of(numbers: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and `sigaddset` checks its number.
    unsafe {
        let mut set = mem::zeroed();
        for number in numbers {
            libc::sigaddset(&mut set, number);
        }
        set
    }
}

impl Signals {
    /// Call before any thread starts, since threads inherit the mask. Signals that are ignored stay ignored.
    pub fn block() -> io::Result<Self> {
        let wanted = || PASSED_ON.into_iter().filter(|&number| !is_ignored(number)).chain([libc::SIGCHLD]);
        // A file-size limit should fail a write, not kill the recorder.
        let blocked = set_of(wanted().chain([libc::SIGXFSZ]));
        let mut original_mask = set_of([]);
        // SAFETY: the sets are valid, and the new descriptor has no other owner.
        unsafe {
            checked(libc::sigprocmask(libc::SIG_BLOCK, &blocked, &mut original_mask))?;
            let fd = checked(libc::signalfd(-1, &set_of(wanted()), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self { fd: OwnedFd::from_raw_fd(fd), original_mask })
        }
    }

    pub fn wait(&self, timeout: Duration) -> Option<Signal> {
        wait_readable(&[self.fd.as_fd()], timeout);
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.fd, &mut info).ok()?;
        let field = |offset: usize| i32::from_le_bytes(info.as_chunks().0[offset / 4]);
        Some(Signal {
            number: field(mem::offset_of!(libc::signalfd_siginfo, ssi_signo)),
            from_terminal: field(mem::offset_of!(libc::signalfd_siginfo, ssi_code)) == libc::SI_KERNEL,
        })
    }
}

/// Returns when one of `fds` can be read or the time is up, and says which can.
pub fn wait_readable(fds: &[BorrowedFd<'_>], timeout: Duration) -> Vec<bool> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
    polled.iter().map(|fd| fd.revents().contains(PollFlags::IN)).collect()
}

pub fn send(pid: Pid, number: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid as libc::pid_t, number) };
}

/// Ends this process by `number`, without a core dump. Returns only as PID 1, which cannot kill itself.
pub fn die_by(number: i32) {
    // SAFETY: these calls touch no memory but the valid set.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(number, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([number]), ptr::null_mut());
        libc::raise(number);
    }
}
