//! No test waits for a process without a deadline.

use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use ascribe_linux::{proc, signals};

/// The longest program, a Spark session, takes a quarter of this on a slow machine.
const DEADLINE: Duration = Duration::from_secs(600);

/// Runs `wait`, which must end when the process and its descendants do.
pub fn within_deadline<T>(pid: u32, wait: impl FnOnce() -> T) -> T {
    let (done, is_done) = channel::<()>();
    let watchdog = std::thread::spawn(move || {
        if is_done.recv_timeout(DEADLINE) != Err(RecvTimeoutError::Timeout) {
            return None;
        }
        let command = proc::command_line(pid);
        for member in proc::process_tree(pid) {
            signals::send(member, libc::SIGKILL);
        }
        // An orphan may still hold the pipe that is being read.
        if is_done.recv_timeout(Duration::from_secs(10)) == Err(RecvTimeoutError::Timeout) {
            eprintln!("{command:?} hangs, and cannot be killed");
            std::process::exit(1);
        }
        Some(command)
    });
    let result = wait();
    drop(done);
    if let Some(command) = watchdog.join().unwrap() {
        panic!("{command:?} did not end in time");
    }
    result
}

pub trait Finish {
    /// Like [`Command::output`], with no input.
    fn finish(&mut self) -> Output;
}

impl Finish for Command {
    fn finish(&mut self) -> Output {
        let child = self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        within_deadline(child.id(), || child.wait_with_output().unwrap())
    }
}
