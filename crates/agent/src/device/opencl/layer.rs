//! The way in through `OPENCL_LAYERS`.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use ascribe_wire::device::Message;

use super::driver::{DRIVERS, Driver, INVALID_VALUE, SUCCESS, TABLE_LENGTH, answer};
use super::wrappers::wrappers;
use crate::device::sender::{join, send};
use crate::entry::guarded;
use crate::libraries::{self, Library};

/// The loader leaves out the layer for an entry that is 0.
type Table = [usize; TABLE_LENGTH];

static TABLE: OnceLock<Table> = OnceLock::new();

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, room: usize, value: *mut u8, size: Option<&mut usize>) -> i32 {
    const API_VERSION: u32 = 0x4240;
    const NAME: u32 = 0x4241;

    let bytes = match name {
        API_VERSION => &100u32.to_ne_bytes()[..],
        NAME => b"ascribe\0",
        _ => return INVALID_VALUE,
    };
    // SAFETY: the loader says how much room there is.
    unsafe { answer(bytes, room, value, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    length: u32,
    target: *const usize,
    own_length: &mut u32,
    own_table: &mut *const Table,
) -> i32 {
    // SAFETY: the loader passes a table with its length.
    let driver = unsafe { Driver::copy(target, length as usize) };
    *own_length = length.min(TABLE_LENGTH as u32);
    *own_table = guarded(|| table_for(driver)).flatten().unwrap_or(&[0; TABLE_LENGTH]);
    SUCCESS
}

/// Newer loaders drop a layer that lacks this.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    length: u32,
    target: *const usize,
    own_length: &mut u32,
    own_table: &mut *const Table,
    _properties: *const c_void,
) -> i32 {
    // SAFETY: the loader's arguments are passed on.
    unsafe { clInitLayer(length, target, own_length, own_table) }
}

/// Nothing without a recorder, or if the hook was first. A second loader in the process shares the first one's table.
fn table_for(driver: Driver) -> Option<&'static Table> {
    let entries = driver.entries;
    if join() && DRIVERS.set(vec![driver]).is_ok() {
        // Events are still asked about at exit, when the program may have closed its loader.
        if let Some(loader) = libraries::library_at(entries[0] as _) {
            Library::open(OsStr::from_bytes(loader.to_bytes()));
        }
        let mut table = [0; TABLE_LENGTH];
        for (index, wrapper) in wrappers().filter(|&(index, _)| entries[index] != 0) {
            table[index] = wrapper;
        }
        TABLE.get_or_init(|| table);
        send(&Message::Intercepting);
    }
    TABLE.get()
}
