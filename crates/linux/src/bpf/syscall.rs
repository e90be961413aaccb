//! The few `bpf(2)` commands that the stack copier needs. Each attribute struct is the start of `union bpf_attr`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use crate::checked;

const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const PROG_TYPE_PERF_EVENT: u32 = 7;

pub const MAP_TYPE_HASH: u32 = 1;
pub const MAP_TYPE_ARRAY: u32 = 2;
pub const MMAPABLE: u32 = 1 << 10;

#[repr(C)]
pub struct MapSpec {
    pub kind: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
}

#[repr(C)]
struct Element {
    map: u64,
    key: *const u32,
    value: *const u64,
}

#[repr(C)]
struct Program {
    kind: u32,
    instruction_count: u32,
    instructions: *const u64,
    license: *const libc::c_char,
}

/// # Safety
/// `attributes` must suit `command`, and its pointers must be valid for what the command reads.
unsafe fn bpf<T>(command: i32, attributes: &T) -> io::Result<i32> {
    // SAFETY: the caller vouches for the attributes.
    Ok(checked(unsafe { libc::syscall(libc::SYS_bpf, command, attributes as *const T, size_of::<T>()) })? as i32)
}

pub fn create_map(spec: &MapSpec) -> io::Result<OwnedFd> {
    // SAFETY: the spec holds no pointers, and the new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(MAP_CREATE, spec)?)) }
}

/// Sets or removes an entry of a map from `u32` to `u64`.
pub fn set_entry(map: BorrowedFd<'_>, key: u32, value: Option<u64>) -> io::Result<()> {
    let command = if value.is_some() { MAP_UPDATE_ELEM } else { MAP_DELETE_ELEM };
    let value = value.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the key and the value outlive the call, and the kernel only reads them.
    unsafe { bpf(command, &Element { map: map.as_raw_fd() as u64, key: &key, value }).map(drop) }
}

pub fn load_perf_event_program(instructions: &[u64]) -> io::Result<OwnedFd> {
    let program = Program {
        kind: PROG_TYPE_PERF_EVENT,
        instruction_count: instructions.len() as u32,
        instructions: instructions.as_ptr(),
        // The kernel lends its memory-reading helpers only to programs under a GPL-compatible licence.
        license: c"Dual MIT/GPL".as_ptr(),
    };
    // SAFETY: both pointers outlive the call, and the new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROG_LOAD, &program)?)) }
}
