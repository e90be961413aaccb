//! Loads the agent into a JVM that is already running.

mod flags;
mod lender;
mod portable;
mod process;
mod protocol;

use std::os::fd::AsFd;

use ascribe_wire::{AttachResult, Config, Loan, Ring};

use crate::{Channel, Error, library};
use lender::Lender;
use process::Process;

/// Attaches to the HotSpot JVM `pid`, which may live in other namespaces. Nothing else is ever signalled.
///
/// It blocks until the agent has started, which with `recompile` can take seconds.
pub fn attach(pid: u32, config: &Config) -> Result<Channel, Error> {
    let process = Process::inspect(pid)?;
    let endpoint = protocol::Endpoint::open(&process)?;
    let (ring, ring_file) = Ring::create().map_err(Error::during("create the agent's ring"))?;
    let connection = protocol::Connection::new()?;
    let lender = Lender::start(&process, ring_file.as_fd(), &connection, &endpoint)?;
    // The loader knows a loaded library by its soname, so a later attach reuses the copy that is there.
    let agent = if process.has_agent { library::NAME.to_owned() } else { lender.library_path() };
    let loan = Loan { config: config.clone(), ring_path: lender.ring_path() };
    // Made first, so that an agent which starts after a failure here finds itself detached.
    let channel = Channel::new(pid, ring);
    match connection.load(&process, &agent, &loan.to_text())? {
        Ok(code) if code == AttachResult::Started as i32 && channel.is_jvm() => Ok(channel),
        Ok(code) if code == AttachResult::Busy as i32 => Err(Error::Busy(pid)),
        Ok(code) => Err(Error::Refused { pid, reason: format!("the agent ended with code {code}") }),
        Err(reason) => Err(Error::Refused { pid, reason }),
    }
}
