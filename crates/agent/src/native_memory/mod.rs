//! `-e nativemem`: samples of `malloc` and its like, and every mapping, each with a copy of the whole stack.
//!
//! A running program cannot be given a preloaded library. So the libraries' tables of functions are changed instead.

mod hooks;
mod redirect;
mod sampler;

use ascribe_wire::NoteCode;

pub use sampler::{is_on, stop};

use crate::session::Session;

/// It finds every block of a megabyte.
const VARIABLES_INTERVAL: u64 = 128 << 10;

/// `-e data` names a JVM's off-heap memory by these samples too.
pub fn start_in_jvm(session: &Session) {
    if session.wants(|config| config.native_interval.is_some()) {
        start(session);
    } else if session.config.variables && redirect::install() {
        sampler::start(VARIABLES_INTERVAL);
    }
}

pub fn start(session: &Session) {
    let Some(interval) = session.setting(|config| config.native_interval) else { return };
    if redirect::install() {
        sampler::start(interval);
    } else {
        let message = "native memory is not recorded: the program may not change its own libraries' tables";
        session.note(NoteCode::NativeUnsupported, message);
    }
}
