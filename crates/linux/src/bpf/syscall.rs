//! The few `bpf(2)` commands that ascribe needs. Each attribute struct is the start of `union bpf_attr`.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use crate::checked;

const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const PROG_TEST_RUN: i32 = 10;
const MAP_FREEZE: i32 = 22;

pub const PROG_TYPE_PERF_EVENT: u32 = 7;
pub const PROG_TYPE_RAW_TRACEPOINT: u32 = 17;

pub const MAP_TYPE_HASH: u32 = 1;
pub const MAP_TYPE_ARRAY: u32 = 2;
pub const MAP_TYPE_PROG_ARRAY: u32 = 3;
pub const MAP_TYPE_LRU_HASH: u32 = 9;
const MAP_TYPE_RINGBUF: u32 = 27;
pub const READ_ONLY_FOR_PROGRAMS: u32 = 1 << 7;
pub const MMAPABLE: u32 = 1 << 10;

#[repr(C)]
struct MapSpec {
    kind: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    flags: u32,
}

#[repr(C)]
struct Element {
    map: u64,
    key: *const u8,
    value: *const u8,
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

fn create_map(kind: u32, key_size: usize, value_size: usize, max_entries: u32, flags: u32) -> io::Result<OwnedFd> {
    let spec = MapSpec { kind, key_size: key_size as u32, value_size: value_size as u32, max_entries, flags };
    // SAFETY: the spec holds no pointers, and the new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(MAP_CREATE, &spec)?)) }
}

/// An array that only programs and mappings reach.
pub fn create_array(value_size: usize, entries: u32, flags: u32) -> io::Result<OwnedFd> {
    create_map(MAP_TYPE_ARRAY, 4, value_size, entries, flags)
}

pub fn create_ring_buffer(size: usize) -> io::Result<OwnedFd> {
    create_map(MAP_TYPE_RINGBUF, 0, 0, size as u32, 0)
}

/// Its keys and values are integers, or arrays of them.
pub struct Map<K, V>(OwnedFd, PhantomData<(K, V)>);

impl<K, V> Map<K, V> {
    pub fn new(kind: u32, entries: u32, flags: u32) -> io::Result<Self> {
        Ok(Self(create_map(kind, size_of::<K>(), size_of::<V>(), entries, flags)?, PhantomData))
    }

    fn change(&self, command: i32, key: &K, value: *const V) -> io::Result<()> {
        let element =
            Element { map: self.0.as_raw_fd() as u64, key: std::ptr::from_ref(key).cast(), value: value.cast() };
        // SAFETY: the key and the value have the map's sizes and outlive the call, and the kernel only reads them.
        unsafe { bpf(command, &element).map(drop) }
    }

    pub fn set(&self, key: K, value: V) -> io::Result<()> {
        self.change(MAP_UPDATE_ELEM, &key, &value)
    }

    pub fn remove(&self, key: K) -> io::Result<()> {
        self.change(MAP_DELETE_ELEM, &key, std::ptr::null())
    }
}

impl<K, V> AsFd for Map<K, V> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn freeze(map: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the attributes are only the descriptor.
    unsafe { bpf(MAP_FREEZE, &map.as_raw_fd()).map(drop) }
}

/// Runs a program once on this thread, with no context.
pub fn run(program: BorrowedFd<'_>) -> io::Result<()> {
    // The kernel writes the result after the descriptor.
    let attributes = std::cell::Cell::new([program.as_raw_fd(), 0]);
    // SAFETY: the attributes hold no pointers, and may be written to.
    unsafe { bpf(PROG_TEST_RUN, &attributes).map(drop) }
}

pub fn load_program(kind: u32, instructions: &[u64]) -> io::Result<OwnedFd> {
    let program = Program {
        kind,
        instruction_count: instructions.len() as u32,
        instructions: instructions.as_ptr(),
        // The kernel lends its memory-reading helpers only to programs under a GPL-compatible licence.
        license: c"Dual MIT/GPL".as_ptr(),
    };
    // SAFETY: both pointers outlive the call, and the new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROG_LOAD, &program)?)) }
}
