//! Runs the recorder and its targets.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::deadline::{Finish, within_deadline};
use crate::profile::Profile;
use crate::programs::{build, text, words};

pub const ASCRIBE: &str = env!("CARGO_BIN_EXE_ascribe");

static MACHINE: RwLock<()> = RwLock::new(());

/// For a test that keeps about one core busy, and can run beside others of its kind.
pub fn turn() -> RwLockReadGuard<'static, ()> {
    MACHINE.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a test that needs every core, or would take them from another.
pub fn alone() -> RwLockWriteGuard<'static, ()> {
    MACHINE.write().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Prints where the test harness does not hide it.
pub fn announce(line: &str) {
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

pub fn skipped_without_root(what: &str) -> bool {
    if !is_root() {
        announce(&format!("SKIPPED: {what} needs root\n"));
    }
    !is_root()
}

/// A prefix that runs a command as nobody, who may still read the checkout.
pub fn as_nobody() -> Vec<String> {
    as_user(65534)
}

pub fn as_user(id: u32) -> Vec<String> {
    let setpriv = format!(
        "setpriv --reuid {id} --regid {id} --clear-groups --securebits +no_setuid_fixup \
         --inh-caps +dac_read_search --ambient-caps +dac_read_search env -u HOME"
    );
    setpriv.split_whitespace().map(String::from).filter(|_| is_root()).collect()
}

pub fn without_perf() -> Vec<String> {
    vec![build("deny_perf", "cc -O2 -Wall -Wextra -Werror programs/deny_perf.c")]
}

pub fn in_docker_with_perf() -> Vec<String> {
    vec![build("deny_unshare", "cc -O2 -Wall -Wextra -Werror -DHAS_PERFMON programs/deny_perf.c")]
}

/// A prefix that runs a shell command first.
pub fn after(setup: &str) -> Vec<String> {
    words(&["sh", "-c", &format!("{setup} && exec \"$@\""), "sh"])
}

pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove("JAVA_TOOL_OPTIONS");
    // A shell's background job or `nohup` ignores these, and would pass that on.
    let restore_signals = || {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: it only sets the default action.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(restore_signals) };
    command
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A call of `ascribe record` into a directory of its own.
pub struct Recorder {
    directory: Arc<TempDir>,
    words: Vec<String>,
}

impl Recorder {
    pub fn new(flags: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        let mut words = words(&[ASCRIBE, "record", "-o", &text(directory.path().join("profile"))]);
        words.extend(flags.split_whitespace().map(String::from));
        Self { directory: Arc::new(directory), words }
    }

    pub fn under(mut self, prefix: &[String]) -> Self {
        self.words.splice(..0, prefix.iter().cloned());
        self
    }

    pub fn profile(&self) -> Profile {
        Profile::inside(self.directory.clone())
    }

    pub fn command(&self, target: &[String]) -> Command {
        let mut command = command(&self.words);
        command.args((!target.is_empty()).then_some("--")).args(target).current_dir(self.directory.path());
        command
    }

    pub fn try_run(self, target: &[String]) -> Recorded {
        let Output { status, stdout, stderr } = self.command(target).finish();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Recorded { code: status.code(), stdout, stderr, profile: self.profile() }
    }

    pub fn run(self, target: &[String]) -> Recorded {
        let recorded = self.try_run(target);
        assert_eq!(recorded.code, Some(0), "{target:?}: {}", recorded.stderr);
        recorded
    }
}

pub struct Recorded {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub profile: Profile,
}

pub fn record(flags: &str, target: &[String]) -> Recorded {
    Recorder::new(flags).run(target)
}

/// A process that we talk to in lines. It is killed when dropped.
pub struct Running {
    pub child: Child,
    lines: BufReader<ChildStdout>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Starts it and waits for its "ready".
    pub fn ready(command: &mut Command) -> Self {
        let mut running = Self::start(command);
        assert_eq!(running.line(), "ready");
        running
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        within_deadline(self.pid(), || self.lines.read_line(&mut line).unwrap());
        line.trim_end().into()
    }

    pub fn tell(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Closes its input, and returns the rest of its output and its status.
    pub fn finish(mut self) -> (String, std::process::ExitStatus) {
        let mut rest = String::new();
        self.child.stdin = None;
        within_deadline(self.pid(), || {
            self.lines.read_to_string(&mut rest).unwrap();
            (rest, self.child.wait().unwrap())
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn signal(pid: u32, number: i32) {
    ascribe_linux::signals::send(pid, number);
}

pub fn only_child(pid: u32) -> u32 {
    eventually("the child has started", || ascribe_linux::proc::process_tree(pid).len() > 1);
    ascribe_linux::proc::process_tree(pid)[1]
}
