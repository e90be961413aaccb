//! Sends what the program does with devices.

use ascribe_wire::device::{Call, Message, Operation};
use ascribe_wire::{Head, Kind, NoteCode};

use crate::lifecycle;
use crate::session::{self, Session};

pub fn join() -> bool {
    lifecycle::join(|config| config.devices)
}

pub fn is_recording() -> bool {
    session::with(Session::is_sampling) == Some(true)
}

pub fn send(message: &Message) -> bool {
    let head = Head { kind: Kind::Device, value: 0, detail: 0, text: "" };
    let send = |session: &Session| {
        !session.is_detaching() && session.send_with(&head, message.encoded_size(), |out| message.encode(out))
    };
    session::with(send) == Some(true)
}

pub fn note(code: NoteCode, message: &str) {
    session::with(|session| session.note(code, message));
}

/// A call that has neither returned nor been given to a queue. `Caller::send` adds its thread and its stack.
pub fn new_call(id: u64, begin: u64, operation: Operation) -> Call {
    Call { id, thread: 0, begin, end: None, is_blocking: false, queue: None, operation, stack: None }
}
