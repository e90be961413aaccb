//! Loads the agent into a JVM that is already running.

mod flags;
mod memfd_helper;
mod portable;
mod process;
mod protocol;

use std::os::fd::AsFd;

use ascribe_wire::{AttachOptions, AttachResult, Config, Ring};

use crate::{Channel, Error, library};
use flags::Flags;
use memfd_helper::MemfdHelper;
use process::Process;

/// Attaches to the HotSpot JVM `pid`, which may live in other namespaces. Nothing else is ever signalled.
///
/// It blocks until the agent has started, which with `recompile` can take seconds.
pub fn attach(pid: u32, config: &Config) -> Result<Channel, Error> {
    let process = Process::inspect(pid)?;
    let endpoint = protocol::Endpoint::open(&process)?;
    let (ring, ring_file) = Ring::create().map_err(Error::during("create the agent's ring"))?;
    let connection = protocol::Connection::new()?;
    let helper = MemfdHelper::start(&process, ring_file.as_fd(), &connection, &endpoint)?;
    // The loader knows a loaded library by its soname, so a later attach reuses the copy that is there.
    let agent = if process.has_agent { library::NAME.to_owned() } else { helper.library_path() };
    let options = AttachOptions { config: config.clone(), ring_path: helper.ring_path() };
    // Made first, so that an agent which starts after a failure here finds itself detached.
    let channel = Channel::new(pid, ring);
    match connection.load(&process, &agent, &options.to_text())? {
        Ok(code) if code == AttachResult::Started as i32 && channel.is_jvm() => Ok(channel),
        Ok(code) if code == AttachResult::Busy as i32 => Err(Error::Busy(pid)),
        Ok(code) => Err(Error::Refused { pid, reason: format!("the agent ended with code {code}") }),
        Err(reason) => Err(Error::Refused { pid, reason }),
    }
}

/// For a JVM that the recorder has launched, but that started without the agent. Its output stays as it is.
pub fn attach_to_launched(pid: u32, config: &Config) -> Result<Channel, Error> {
    let unreadable = || Error::Refused { pid, reason: "its flags cannot be read".into() };
    Flags::read(&Process::inspect(pid)?).ok_or_else(unreadable)?.expecting_an_agent(|| attach(pid, config))
}
