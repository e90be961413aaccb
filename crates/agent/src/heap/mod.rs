//! Follows a native program's heap, when `shim.s` is preloaded before the agent.
//!
//! All of it runs inside the program's `malloc`, so nothing here allocates or takes a lock.

mod allocators;
mod hooks;
mod real;
mod sender;
mod shadow;
mod sites;
mod state;
mod thread;
mod tracker;
mod unwind;

use std::sync::atomic::Ordering::{Relaxed, Release};

use ascribe_wire::Config;
use ascribe_wire::heap::begin_head;

use crate::session::Session;
use state::{ACTIVE_OFFSET, FOLLOWS_ALL, INTERVAL};
pub use state::{is_on, stop};

/// Whether this process's heap is to be followed. The `java` launcher's is the JVM's own business.
pub fn is_wanted(config: &Config) -> bool {
    config.follows_heap() && real::is_installed() && !is_java_launcher()
}

pub fn is_java_launcher() -> bool {
    !real::symbol(c"JLI_Launch").is_null()
}

/// Tells a new session what it needs to know. A forked child calls it again.
pub fn start(session: &Session) {
    if !is_on() {
        return;
    }
    FOLLOWS_ALL.store(session.config.variables, Relaxed);
    INTERVAL.store(session.config.alloc_interval.unwrap_or(0), Relaxed);
    // The recorder looks up its own samples in the shadow map.
    session.has_samples.fetch_or(session.config.variables, Relaxed);
    session.send(&begin_head(shadow::table_address()));
    sender::open(session);
    sites::announce_all();
    thread::restart_countdown();
    ACTIVE_OFFSET.store(thread::OFFSET.load(Relaxed), Release);
}
