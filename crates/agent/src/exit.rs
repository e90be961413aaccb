//! Holds the process at its end, while the recorder decodes the last samples from its memory.

use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ascribe_wire::control::{exit, status};
use ascribe_wire::now;

use crate::entry::guarded;
use crate::hello;
use crate::session::{self, Session};

/// A recorder that has been silent for this long is stopped or dead.
pub const STALE: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(5);
const RECHECK: Duration = Duration::from_millis(50);

pub fn hold_at_exit() {
    static ONCE: Once = Once::new();
    // SAFETY: the library is never unloaded, so `hold` stays callable.
    ONCE.call_once(|| _ = unsafe { libc::atexit(hold) });
}

/// Waits until the recorder releases the process. It is async-signal-safe, and does nothing in a `vfork` child.
pub extern "C" fn hold() {
    guarded(|| session::with(wait_for_release));
}

fn wait_for_release(session: &Session) {
    let control = session.control();
    // The recorder samples a JVM from outside too. Of a native program it has only what the agent sent.
    let has_samples = control.status.has(status::JVM) || session.has_samples.load(Relaxed);
    if !session.is_in_own_process() || !has_samples || control.silence() > STALE {
        return;
    }
    control.exit.set(exit::HELD);
    let is_gone = session.launch.as_ref().is_some_and(|launch| !hello::wake(launch));
    let deadline = now() + DEADLINE.as_nanos() as u64;
    loop {
        let state = control.exit.get();
        let is_listening = state & exit::SEEN != 0 || control.silence() <= STALE;
        if state & exit::HELD == 0 || is_gone || !is_listening || session.is_detaching() || now() > deadline {
            return control.exit.clear(exit::HELD | exit::SEEN);
        }
        control.exit.wait(state, RECHECK);
    }
}
