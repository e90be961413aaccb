//! A running program and a minimal recorder for it.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ascribe_attach::{Channel, Config, Listener, NoteCode, Record, attach};

/// Only turns a hang into a failure.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// What JVMs say of the test's own options, and from JDK 21 on of any agent that is attached.
const JVM_NOTICES: [&str; 5] = [
    "Picked up JAVA_TOOL_OPTIONS: -XX:+DisableAttachMechanism",
    "A JVM TI agent has been loaded dynamically",
    "If a serviceability tool is in use",
    "If a serviceability tool is not in use",
    "Dynamic loading of agents will be disallowed",
];

pub struct Target {
    child: Child,
    /// Sends standard output to `lines`.
    reader: thread::JoinHandle<()>,
    lines: Receiver<String>,
    errors: fs::File,
    pub listener: Option<Listener>,
    pub channels: Vec<Channel>,
    /// With the pid of their channel.
    pub records: Vec<(u32, Record)>,
    /// The pids that were held at exit, while their memory was still there.
    pub held: Vec<u32>,
}

pub struct Ending {
    pub status: ExitStatus,
    /// The lines of standard output that `line` has not taken.
    pub output: Vec<String>,
    /// The lines of standard error, but for `JVM_NOTICES`.
    pub errors: Vec<String>,
}

impl Target {
    /// Starts `command` without a recorder.
    pub fn start(command: &mut Command) -> Target {
        let errors = tempfile::tempfile().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone().unwrap());
        // A background job or `nohup` ignores these, and a JVM under -Xcheck:jni complains of that.
        let restore_signals = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: it only sets the default action.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between `fork` and `exec`.
        let mut child = unsafe { command.pre_exec(restore_signals) }.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        let reader = thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let _ = sender.send(line);
            }
        });
        Target {
            child,
            reader,
            lines,
            errors,
            listener: None,
            channels: Vec::new(),
            records: Vec::new(),
            held: Vec::new(),
        }
    }

    pub fn launch(command: &mut Command, config: Config) -> Target {
        let listener = Listener::new(&config).unwrap();
        let mut target = Target::start(command.envs(listener.environment()));
        target.listener = Some(listener);
        target
    }

    /// Starts `command`, and attaches once it is ready.
    pub fn attached(command: &mut Command, config: Config) -> Target {
        let mut target = Target::start(command).ready();
        target.channels.push(attach(target.pid(), &config).unwrap());
        target
    }

    /// Drops the channels, and waits until the agent's thread has ended.
    pub fn detach(&mut self) {
        self.channels.clear();
        self.wait_for(|target| !target.proc_file("maps").contains("ascribe-ring"));
        self.wait_for(|target| target.threads("ascribe-agent").is_empty());
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    fn record(&mut self) {
        self.channels.extend(self.listener.iter_mut().flat_map(Listener::accept));
        for channel in &mut self.channels {
            let (pid, is_exiting) = (channel.pid(), channel.is_exiting());
            channel.drain(|record| self.records.push((pid, record)));
            if is_exiting {
                assert_ne!(fs::read_to_string(format!("/proc/{pid}/maps")).unwrap(), "");
                self.held.push(pid);
                channel.release();
            }
        }
    }

    /// Records until `check` gives a value.
    pub fn until<T>(&mut self, mut check: impl FnMut(&mut Target) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let found = check(self);
            self.record();
            if let Some(found) = found {
                return found;
            }
            assert!(start.elapsed() < TIMEOUT, "gave up waiting; standard error: {:?}", self.error_lines());
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Records until `condition` holds.
    pub fn wait_for(&mut self, mut condition: impl FnMut(&mut Target) -> bool) {
        self.until(|target| if condition(target) { Some(()) } else { None });
    }

    /// The next line of standard output.
    pub fn line(&mut self) -> String {
        self.until(|target| match target.lines.try_recv() {
            Err(mpsc::TryRecvError::Disconnected) => panic!("the program ended: {:?}", target.error_lines()),
            line => line.ok(),
        })
    }

    pub fn ready(mut self) -> Target {
        assert_eq!(self.line(), "ready");
        self
    }

    /// Sends a command, and returns the answer.
    pub fn ask(&mut self, command: &str) -> String {
        self.say(command);
        self.line()
    }

    pub fn ask_number(&mut self, command: &str) -> u64 {
        self.ask(command).parse().unwrap()
    }

    /// Records until the first channel has answered `finish`.
    pub fn finish(&mut self) {
        self.channels[0].finish();
        self.wait_for(|target| target.records.iter().any(|(_, record)| *record == Record::Finished));
    }

    pub fn notes(&self) -> Vec<NoteCode> {
        let code = |(_, record): &(u32, Record)| match record {
            Record::Note { code, .. } => Some(*code),
            _ => None,
        };
        self.records.iter().filter_map(code).collect()
    }

    /// The CPU time that the samples of `pid` stand for.
    pub fn cpu_time(&self, pid: u32) -> u64 {
        let weight = |(owner, record): &(u32, Record)| match record {
            Record::Cpu { weight_ns, .. } if *owner == pid => *weight_ns,
            _ => 0,
        };
        self.records.iter().map(weight).sum()
    }

    pub fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid())).unwrap()
    }

    /// The ids of the threads whose names start with `prefix`.
    pub fn threads(&self, prefix: &str) -> Vec<u32> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        let named = tasks
            .filter(|task| fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.starts_with(prefix)));
        named.map(|task| task.file_name().to_str().unwrap().parse().unwrap()).collect()
    }

    fn error_lines(&mut self) -> Vec<String> {
        let mut text = String::new();
        self.errors.rewind().and_then(|()| self.errors.read_to_string(&mut text)).unwrap();
        let is_notice = |line: &str| JVM_NOTICES.iter().any(|notice| line.contains(notice));
        text.lines().filter(|line| !is_notice(line)).map(String::from).collect()
    }

    /// Closes standard input and records until the program has ended.
    pub fn end(&mut self) -> Ending {
        self.child.stdin = None;
        let status = self.until(|target| target.child.try_wait().unwrap());
        // A process that the program has left behind may keep the output open.
        let mut output = Vec::new();
        self.wait_for(|target| {
            let is_closed = target.reader.is_finished();
            output.extend(target.lines.try_iter());
            is_closed
        });
        Ending { status, output, errors: self.error_lines() }
    }

    /// Like `end`, for a program that should succeed and print nothing more.
    pub fn end_quietly(&mut self) {
        let Ending { status, output, errors } = self.end();
        assert!(status.success() && output.is_empty() && errors.is_empty(), "{status}: {output:?} {errors:?}");
    }
}

#[track_caller]
pub fn assert_near(measured: u64, truth: u64, percent: u64, context: &str) {
    println!("{context}: {:.1}%", measured as f64 * 100.0 / truth as f64);
    assert!(measured.abs_diff(truth) * 100 <= truth * percent, "{context}: {measured} is far from {truth}");
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
