//! A short-lived process through whose `/proc/PID/fd` a JVM opens the agent and the ring.
//!
//! Both are memfds, so the JVM needs no file system that is writable and allows execution. For the JVM to be let in,
//! the helper lives in its PID namespace, with its user and no capabilities. That also lets the JVM's user look into
//! the helper. So it takes the JVM's root directory, and replaces the recorder's memory by executing the agent, whose
//! entry point only reports its pid and waits.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::SocketAddrUnix;
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::portable;
use super::process::Process;
use super::protocol::{Connection, Endpoint};
use crate::{Error, library};

/// The helper's descriptors. The agent's entry point knows the first.
const CONTROL: RawFd = 0;
const LIBRARY: RawFd = 1;
const RING: RawFd = 2;

/// The JVM's user can stop both processes, and must not stop the recorder with them.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const END_TIMEOUT: Duration = Duration::from_secs(2);

pub struct MemfdHelper {
    /// The helper's parent, which waits for it.
    child: Pid,
    control: UnixStream,
    /// The helper's pid in the JVM's namespace.
    inner_pid: u32,
}

/// The steps that can fail between fork and exec.
#[derive(Clone, Copy)]
enum Step {
    Namespace = 1,
    Root,
    User,
    Connect,
    Start,
}

/// All that the child needs, prepared beforehand since it may not allocate.
struct Plan<'a> {
    /// In the order of `CONTROL`, `LIBRARY` and `RING`.
    files: [RawFd; 3],
    user_namespace: Option<File>,
    pid_namespace: Option<File>,
    network_namespace: Option<File>,
    /// The JVM's root, if that may differ from ours.
    root: Option<BorrowedFd<'a>>,
    ids: (u32, u32),
    socket: BorrowedFd<'a>,
    socket_directory: BorrowedFd<'a>,
    socket_name: SocketAddrUnix,
}

impl MemfdHelper {
    /// Starts the helper, which also connects `connection` to `endpoint` in the name of the JVM's user.
    pub fn start(
        process: &Process,
        ring: BorrowedFd,
        connection: &Connection,
        endpoint: &Endpoint,
    ) -> Result<MemfdHelper, Error> {
        let failed = Error::during::<io::Error>("start the helper process that holds the agent");
        let library = library_in_memory().map_err(&failed)?;
        let (control, far_end) = UnixStream::pair().map_err(&failed)?;
        control.set_read_timeout(Some(START_TIMEOUT)).map_err(&failed)?;
        let user_namespace = process.foreign_namespace("user");
        let plan = Plan {
            files: [far_end.as_raw_fd(), library.as_raw_fd(), ring.as_raw_fd()],
            ids: user_namespace.as_ref().and_then(|_| process.inner_ids()).unwrap_or((process.uid, process.gid)),
            user_namespace,
            pid_namespace: process.foreign_namespace("pid"),
            network_namespace: process.foreign_namespace("net"),
            root: process.foreign_namespace("mnt").map(|_| process.root.as_fd()),
            socket: connection.as_fd(),
            socket_directory: endpoint.directory.as_fd(),
            socket_name: SocketAddrUnix::new(&endpoint.name).map_err(|cause| failed(cause.into()))?,
        };
        // SAFETY: the child makes only system calls, and never returns.
        let child = match unsafe { libc::fork() } {
            0 => plan.run(),
            pid => Pid::from_raw(pid.max(0)).ok_or_else(|| failed(io::Error::last_os_error()))?,
        };
        drop(far_end);
        let mut helper = MemfdHelper { child, control, inner_pid: 0 };
        let mut report = [0; 8];
        helper.control.read_exact(&mut report).map_err(&failed)?;
        // A pid, or an errno below the step that failed.
        let (step, number) = ((u64::from_ne_bytes(report) >> 32) as u32, u64::from_ne_bytes(report) as u32);
        if step != 0 {
            return Err(explain(process.pid, step, io::Error::from_raw_os_error(number as i32)));
        }
        helper.inner_pid = number;
        Ok(helper)
    }

    pub fn library_path(&self) -> String {
        format!("/proc/{}/fd/{LIBRARY}", self.inner_pid)
    }

    pub fn ring_path(&self) -> String {
        format!("/proc/{}/fd/{RING}", self.inner_pid)
    }
}

impl Drop for MemfdHelper {
    fn drop(&mut self) {
        let _ = self.control.shutdown(std::net::Shutdown::Both);
        let deadline = Instant::now() + END_TIMEOUT;
        while let Ok(None) = rustix::process::waitpid(Some(self.child), WaitOptions::NOHANG) {
            if Instant::now() > deadline && rustix::process::kill_process(self.child, Signal::KILL).is_err() {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn explain(pid: u32, step: u32, cause: io::Error) -> Error {
    let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
    match [Step::Namespace, Step::Root, Step::User, Step::Connect].into_iter().find(|&known| known as u32 == step) {
        Some(Step::Namespace) if is_denied => Error::denied(pid, "enter its namespaces", "CAP_SYS_ADMIN"),
        Some(Step::Root) if is_denied => Error::denied(pid, "enter its root directory", "CAP_SYS_CHROOT"),
        Some(Step::User) if is_denied => Error::denied(pid, "become its user", "CAP_SETUID and CAP_SETGID"),
        Some(Step::Connect) => Error::System { action: "connect to the JVM", cause },
        _ => Error::System { action: "start the helper process that holds the agent", cause },
    }
}

fn library_in_memory() -> io::Result<File> {
    let create =
        |flags| rustix::fs::memfd_create(library::NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | flags);
    // Kernels before 6.3 do not know the flag, and need none.
    let mut file = File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
    file.write_all(&portable::loosen(library::BYTES).ok_or(io::ErrorKind::InvalidData)?)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
    Ok(file)
}

/// A system call on plain numbers. libc's wrappers for ids would try to reach the parent's other threads.
fn call(number: libc::c_long, [first, second, third]: [usize; 3]) -> Result<usize, Errno> {
    // SAFETY: no caller passes a pointer.
    let result = unsafe { libc::syscall(number, first, second, third, 0usize, 0usize) };
    usize::try_from(result).map_err(|_| last_errno())
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

fn enter(namespace: &Option<File>) -> Result<(), Errno> {
    namespace.as_ref().map_or(Ok(()), |file| rustix::thread::move_into_link_name_space(file.as_fd(), None))
}

impl Plan<'_> {
    fn run(&self) -> ! {
        if let Err((step, errno)) =
            self.enter_target().and_then(|()| self.start_helper().map_err(|errno| (Step::Start, errno)))
        {
            let report = ((step as u64) << 32 | errno.raw_os_error() as u64).to_ne_bytes();
            // SAFETY: `report` is live and this long.
            unsafe { libc::write(self.files[0], report.as_ptr().cast(), report.len()) };
        }
        // SAFETY: this ends only the child, without running the recorder's exit handlers.
        unsafe { libc::_exit(0) }
    }

    fn enter_target(&self) -> Result<(), (Step, Errno)> {
        let at = |step: Step| move |errno: Errno| (step, errno);
        // Until the exec, this memory is the recorder's.
        call(libc::SYS_prctl, [libc::PR_SET_DUMPABLE as usize, 0, 0]).map_err(at(Step::Start))?;
        // Without the right to do so, there are no groups or network here that the JVM's user should not have.
        let _ = call(libc::SYS_setgroups, [0; 3]);
        enter(&self.user_namespace).and_then(|()| enter(&self.pid_namespace)).map_err(at(Step::Namespace))?;
        let _ = enter(&self.network_namespace);
        if let Some(root) = self.root {
            let entered = rustix::process::fchdir(root).and_then(|()| rustix::process::chroot(c"."));
            // In a shared PID namespace, the JVM can see the recorder itself anyway.
            if self.pid_namespace.is_some() {
                entered.map_err(at(Step::Root))?;
            }
        }
        let (uid, gid) = self.ids;
        call(libc::SYS_setresgid, [gid as usize; 3]).map_err(at(Step::User))?;
        call(libc::SYS_setresuid, [uid as usize; 3]).map_err(at(Step::User))?;
        call(libc::SYS_prctl, [libc::PR_SET_DUMPABLE as usize, 0, 0]).map_err(at(Step::Start))?;
        rustix::process::fchdir(self.socket_directory).map_err(at(Step::Connect))?;
        rustix::io::retry_on_intr(|| rustix::net::connect(self.socket, &self.socket_name))
            .map_err(at(Step::Connect))?;
        let none = CapabilitySet::empty();
        let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, capabilities).map_err(at(Step::User))?;
        // Otherwise root would get its capabilities back at the exec.
        rustix::thread::set_no_new_privs(true).map_err(at(Step::User))
    }

    /// Forks again, since only children are born into the PID namespace that was entered.
    fn start_helper(&self) -> Result<(), Errno> {
        let close_from =
            |first: RawFd, flags: u32| call(libc::SYS_close_range, [first as usize, u32::MAX as usize, flags as usize]);
        if call(libc::SYS_clone, [libc::SIGCHLD as usize, 0, 0])? != 0 {
            // If the recorder is killed, this copy of its end of the control socket must not keep the helper waiting.
            if close_from(0, 0).is_err() {
                for fd in 0..4096 {
                    let _ = call(libc::SYS_close, [fd, 0, 0]);
                }
            }
            let _ = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()));
            return Ok(());
        }
        for (source, place) in self.files.into_iter().zip([CONTROL, LIBRARY, RING]) {
            call(libc::SYS_dup3, [source as usize, place as usize, 0])?;
        }
        // The recorder opens its own files with this flag. This is for those it inherited.
        let _ = close_from(RING + 1, libc::CLOSE_RANGE_CLOEXEC);
        let arguments = [c"ascribe-helper".as_ptr(), ptr::null()];
        // SAFETY: the path is a C string, and both lists end with null.
        unsafe {
            libc::syscall(
                libc::SYS_execveat,
                LIBRARY,
                c"".as_ptr(),
                arguments.as_ptr(),
                &arguments[1],
                libc::AT_EMPTY_PATH,
            )
        };
        Err(last_errno())
    }
}
