//! HotSpot's attach protocol: a trigger file and SIGQUIT start a listener, which takes commands on a Unix socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use ascribe_linux::proc;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal};

use super::flags::Flags;
use super::process::Process;
use crate::{Error, listener};

const LISTENER_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: u64 = 4096;

/// The socket on which a JVM listens.
pub struct Endpoint {
    /// The JVM's /tmp.
    pub directory: OwnedFd,
    pub name: String,
}

impl Endpoint {
    /// Has the JVM start its listener, if it has none yet.
    pub fn open(process: &Process) -> Result<Endpoint, Error> {
        let refuse = |reason: &str| Error::Refused { pid: process.pid, reason: reason.to_owned() };
        if process.is_stopped() {
            return Err(refuse("it is stopped"));
        }
        let directory = open_tmp(process).map_err(|cause| refuse(&format!("its /tmp cannot be opened: {cause}")))?;
        let endpoint = Endpoint { directory, name: format!(".java_pid{}", process.inner_pid) };
        // A file alone may be what a killed JVM with the same pid left behind.
        let is_listening = process.has_socket(&endpoint.name);
        if is_listening && endpoint.inode().is_some() {
            return Ok(endpoint);
        }
        if let Some(reason) = objection_to_signal(process, is_listening) {
            return Err(refuse(reason));
        }
        endpoint.trigger(process)?;
        Ok(endpoint)
    }

    fn inode(&self) -> Option<u64> {
        fs::statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|file| file.st_ino)
    }

    fn trigger(&self, process: &Process) -> Result<(), Error> {
        let pid = process.pid;
        let trigger = format!(".attach_pid{}", process.inner_pid);
        let remove = |name: &str| _ = fs::unlinkat(&self.directory, name, AtFlags::empty());
        remove(&self.name);
        remove(&trigger);
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        // As its user, who may have mounted any directory as /tmp, and must not be given a file there.
        let create = |_| fs::openat(&self.directory, &trigger, flags, Mode::RUSR);
        let created = proc::user(pid).ok_or(Error::NoProcess(pid))?.act(create).unwrap_or(Err(Errno::PERM));
        let file = created.map_err(|cause| Error::Refused {
            pid,
            reason: format!("it needs a /tmp that is writable, for its socket: {cause}"),
        })?;
        // The JVM takes a file of another owner for no trigger, and prints its threads.
        let signalled = fs::fchown(&file, Some(Uid::from_raw(process.uid)), None::<Gid>)
            .map_err(|_| Error::denied(pid, "give it a file", "CAP_CHOWN"))
            .and_then(|()| send_quit(pid));
        if signalled.is_err() {
            remove(&trigger);
            return signalled;
        }
        let start = Instant::now();
        while self.inode().is_none() {
            if start.elapsed() > LISTENER_TIMEOUT {
                // The trigger stays, for the same reason: the JVM may yet handle the signal.
                return Err(Error::Refused { pid, reason: "it did not start to listen within 10 s".into() });
            }
            thread::sleep(Duration::from_millis(2));
        }
        remove(&trigger);
        Ok(())
    }
}

/// Why SIGQUIT would end the JVM, make it print its threads, or be of no use.
fn objection_to_signal(process: &Process, is_listening: bool) -> Option<&'static str> {
    let Some(flags) = Flags::read(process) else {
        return Some("its flags cannot be read: it is no HotSpot JVM, or ascribe needs CAP_SYS_PTRACE");
    };
    // A starting JVM deletes its socket, as a leftover, just before it starts this thread. JDK 8 names no threads.
    let has_started = || flags.version().is_some_and(|version| version == 8 || process.has_thread("Service Thread"));
    if flags.is_on("DisableAttachMechanism") != Some(false) {
        Some("it runs with -XX:+DisableAttachMechanism")
    } else if is_listening && flags.version() < Some(17) {
        Some("its socket in /tmp has been deleted, and it cannot make another")
    } else if flags.is_on("ReduceSignalUsage") != Some(false) {
        Some("it runs with -Xrs, and has no socket in /tmp")
    } else if !process.catches(libc::SIGQUIT) || !has_started() {
        Some("it is still starting, or does not handle SIGQUIT")
    } else {
        None
    }
}

/// A /tmp that is a link must be followed inside the JVM's root, and not inside ours.
fn open_tmp(process: &Process) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::openat2(&process.root, "tmp", flags, Mode::empty(), ResolveFlags::IN_ROOT)
        .or_else(|_| fs::openat(&process.root, "tmp", flags | OFlags::NOFOLLOW, Mode::empty()))
}

fn send_quit(pid: u32) -> Result<(), Error> {
    let target = Pid::from_raw(pid as i32).ok_or(Error::NoProcess(pid))?;
    rustix::process::kill_process(target, Signal::QUIT).map_err(|cause| match cause {
        Errno::PERM => Error::denied(pid, "signal it", "CAP_KILL"),
        _ => Error::NoProcess(pid),
    })
}

/// A socket for one command. The helper connects it, since the JVM asks who did.
pub struct Connection(UnixStream);

impl Connection {
    pub fn new() -> Result<Connection, Error> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None);
        let stream = UnixStream::from(socket.map_err(Error::during("open a socket"))?);
        let limited =
            stream.set_read_timeout(Some(ANSWER_TIMEOUT)).and(stream.set_write_timeout(Some(LISTENER_TIMEOUT)));
        limited.map(|()| Connection(stream)).map_err(Error::during("open a socket"))
    }

    /// Has the JVM load an agent. Returns the agent's code, or the JVM's reason for not running it.
    pub fn load(mut self, process: &Process, path: &str, options: &str) -> Result<Result<i32, String>, Error> {
        if listener::peer_pid(self.0.as_fd()) != Some(process.pid) {
            return Ok(Err("another process listens on its socket".into()));
        }
        let mut exchange = || -> io::Result<Vec<u8>> {
            self.0.write_all(format!("1\0load\0{path}\0true\0{options}\0").as_bytes())?;
            let mut answer = Vec::new();
            (&self.0).take(LONGEST_ANSWER).read_to_end(&mut answer)?;
            Ok(answer)
        };
        Ok(parse_answer(&String::from_utf8_lossy(&exchange().map_err(Error::during("talk to the JVM"))?)))
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The first line is the command's status, which differs between versions for the same outcome.
fn parse_answer(answer: &str) -> Result<i32, String> {
    let lines: Vec<&str> = answer.lines().skip(1).collect();
    let code = lines.first().and_then(|line| line.trim_start_matches("return code: ").parse().ok());
    code.ok_or_else(|| match lines.join(" ").replace(char::is_control, "") {
        _ if answer.is_empty() => "it hung up without an answer".to_owned(),
        reason if reason.is_empty() => "it could not load the agent".to_owned(),
        reason => reason,
    })
}

#[cfg(test)]
mod tests {
    use super::parse_answer;

    #[test]
    fn answers_of_old_and_new_jvms() {
        assert_eq!(parse_answer("0\n101\n"), Ok(101));
        assert_eq!(parse_answer("0\nreturn code: 0\n"), Ok(0));
        assert_eq!(parse_answer("0\nx was not loaded.\nno such file\n"), Err("x was not loaded. no such file".into()));
        assert!(parse_answer("-1\n").is_err() && parse_answer("").is_err());
    }
}
