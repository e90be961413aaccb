//! Opens and closes sessions.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use ascribe_wire::{Config, LaunchConfig, Ring};

use crate::{exit, hello, native_memory, session, signals};

/// Whether no session is to open any more.
static IS_OVER: AtomicBool = AtomicBool::new(false);

/// Starts a session with the recorder that launched this program. Returns whether it answered.
pub fn open_launched(launch: LaunchConfig) -> bool {
    let Some(ring) = hello::send_hello(&launch) else { return false };
    open(ring, launch.config.clone(), Some(launch));
    true
}

/// Opens the session of a launched program at its first call into the agent, if `wants` its configuration.
/// Returns whether there is a session that it wants. A recorder that has not answered is not asked again.
pub fn join(wants: impl Fn(&Config) -> bool) -> bool {
    /// The process in which a thread is opening it. A fork would copy a mutex while it is held.
    static OPENING: AtomicU32 = AtomicU32::new(0);

    let existing = || session::with(|session| wants(&session.config));
    if let Some(is_wanted) = existing() {
        return is_wanted;
    }
    if IS_OVER.load(Relaxed) {
        return false;
    }
    let Some(launch) = hello::launch_config().filter(|launch| wants(&launch.config)) else { return false };
    let pid = std::process::id();
    while OPENING.swap(pid, SeqCst) == pid {
        std::thread::yield_now();
    }
    let is_open = existing().unwrap_or_else(|| open_launched(launch));
    IS_OVER.store(!is_open, Relaxed);
    OPENING.store(0, SeqCst);
    is_open
}

/// Starts a session. There must be no current one.
pub fn open(ring: Ring, config: Config, launch: Option<LaunchConfig>) {
    session::publish(ring, config, launch);
    exit::hold_at_exit();
}

/// Ends the current session with its timers, handler and ring. It must not be called inside [`session::with`].
pub fn close() {
    session::with(|session| {
        session.control().signal.store(0, SeqCst);
        session.timers.delete_all();
        signals::restore();
    });
    native_memory::stop();
    session::unpublish();
}

/// Also keeps this process and its forks from opening another.
pub fn close_for_good() {
    IS_OVER.store(true, Relaxed);
    close();
}
