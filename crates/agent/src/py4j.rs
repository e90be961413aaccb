//! Tells the recorder where in a Python program each call of a JVM comes from, which the JVM cannot know.

use std::ffi::c_int;
use std::mem;

use ascribe_wire::{Head, Kind};

use crate::capture::Snapshot;
use crate::entry::guarded;
use crate::{arch, lifecycle, session};

fn local_port(socket: c_int) -> Option<u16> {
    // SAFETY: zero is a valid address, and the kernel writes no more than its size.
    let (address, result) = unsafe {
        let mut address: libc::sockaddr_in6 = mem::zeroed();
        let mut size = size_of_val(&address) as libc::socklen_t;
        let result = libc::getsockname(socket, (&raw mut address).cast(), &mut size);
        (address, result)
    };
    // Both families have their port in the same place.
    let is_internet = [libc::AF_INET, libc::AF_INET6].contains(&address.sin6_family.into());
    (result == 0 && is_internet).then(|| u16::from_be(address.sin6_port))
}

/// The loader calls it just before the interpreter sends a call.
#[unsafe(no_mangle)]
extern "C" fn ascribe_note_jvm_call(socket: c_int) {
    guarded(|| {
        let port = local_port(socket).filter(|_| lifecycle::join(|_| true))?;
        let head = Head { kind: Kind::JvmCall, value: port.into(), detail: 0, text: "" };
        session::with(|session| {
            arch::with_own_registers(|registers| {
                Snapshot::new(registers).without_stack().with_chain(session).send(session, &head)
            })
        })
    });
}
