//! The functions that the wrappers pass calls on to. An index is a position in `cl_icd_dispatch`.

use std::sync::OnceLock;

pub type Handle = usize;
/// Where the program wants a command's event, or null.
pub type EventSlot = *mut Handle;

pub const SUCCESS: i32 = 0;
pub const INVALID_VALUE: i32 = -30;

/// The entries of OpenCL 3.0.
pub const TABLE_LENGTH: usize = 149;

/// A copy of the table that would have been called. An entry that it lacks is 0.
pub struct Driver {
    /// Where the objects of a hooked driver point to.
    pub address: usize,
    pub entries: [usize; TABLE_LENGTH],
}

/// A layer has one, and the hook has one for each vendor. It is set before any wrapper can be called.
pub static DRIVERS: OnceLock<Vec<Driver>> = OnceLock::new();

/// The functions named `clGet..Info`, which have one signature.
#[derive(Clone, Copy)]
pub enum Info {
    Platform = 1,
    Device = 3,
    Context = 8,
    Memory = 20,
    Image = 21,
    Program = 32,
    Kernel = 39,
    Event = 42,
    Profiling = 45,
}

/// Declares wrappers, and `wrappers()` to list them. In brackets is the object whose driver is meant. A body gets that
/// driver, and its function of the same signature.
macro_rules! wrap {
    ($(
        $index:literal fn $name:ident[$object:expr]($($parameter:ident: $type:ty),* $(,)?) -> $result:ty
        = |$driver:pat_param, $next:ident| $body:expr;
    )+) => {
        $(unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            let driver = super::driver::Driver::of($object);
            // SAFETY: a wrapper is installed only where the driver has a function, and has that function's signature.
            let $next: extern "C-unwind" fn($($type),*) -> $result = unsafe { driver.function($index) };
            let $driver = driver;
            $body
        })+

        pub fn wrappers() -> Vec<(usize, usize)> {
            vec![$(($index, $name as *const () as usize)),+]
        }
    };
}
pub(super) use wrap;

impl Driver {
    /// # Safety
    /// `table` must have `length` entries.
    pub unsafe fn copy(table: *const usize, length: usize) -> Self {
        // SAFETY: the caller's promise.
        let entry = |index| if index < length { unsafe { table.add(index).read() } } else { 0 };
        Self { address: table as usize, entries: std::array::from_fn(entry) }
    }

    pub fn of(object: Handle) -> &'static Self {
        let drivers = DRIVERS.get().expect("the drivers are known before the wrappers are installed");
        // SAFETY: with several drivers, the loader has just read this word to find the wrapper.
        let table = (drivers.len() > 1 && object != 0).then(|| unsafe { *(object as *const usize) });
        drivers.iter().find(|driver| Some(driver.address) == table).unwrap_or(&drivers[0])
    }

    /// # Safety
    /// `F` must be a pointer to a function with the entry's signature, and optional unless the entry is known to exist.
    pub unsafe fn function<F>(&self, index: usize) -> F {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.entries[index]) }
    }

    /// Fills `buffer`, and returns the answer's size.
    fn ask(&self, info: Info, object: Handle, name: u32, buffer: Option<&mut [u8]>) -> Option<usize> {
        type Ask = extern "C-unwind" fn(Handle, u32, usize, *mut u8, &mut usize) -> i32;
        // SAFETY: every `Info` has this signature.
        let ask = unsafe { self.function::<Option<Ask>>(info as usize) }?;
        let (room, value) = buffer.map_or((0, std::ptr::null_mut()), |buffer| (buffer.len(), buffer.as_mut_ptr()));
        let mut size = 0;
        (object != 0 && ask(object, name, room, value, &mut size) == SUCCESS).then_some(size)
    }

    /// An answer of 8 bytes.
    pub fn number(&self, info: Info, object: Handle, name: u32) -> Option<u64> {
        let mut bytes = [0; 8];
        self.ask(info, object, name, Some(&mut bytes)).map(|_| u64::from_ne_bytes(bytes))
    }

    pub fn small_number(&self, info: Info, object: Handle, name: u32) -> Option<i32> {
        let mut bytes = [0; 4];
        self.ask(info, object, name, Some(&mut bytes)).map(|_| i32::from_ne_bytes(bytes))
    }

    /// Empty if the driver has no answer.
    pub fn bytes(&self, info: Info, object: Handle, name: u32) -> Vec<u8> {
        let mut bytes = vec![0; self.ask(info, object, name, None).unwrap_or(0)];
        let is_known = !bytes.is_empty() && self.ask(info, object, name, Some(&mut bytes)).is_some();
        if is_known { bytes } else { Vec::new() }
    }

    pub fn text(&self, info: Info, object: Handle, name: u32) -> String {
        String::from_utf8_lossy(&self.bytes(info, object, name)).trim_end_matches(['\0', ' ']).into()
    }

    pub fn retain_event(&self, event: Handle) -> bool {
        self.count_reference(43, event)
    }

    pub fn release_event(&self, event: Handle) {
        self.count_reference(44, event);
    }

    fn count_reference(&self, index: usize, event: Handle) -> bool {
        // SAFETY: `clRetainEvent` and `clReleaseEvent` have this signature.
        let change = unsafe { self.function::<Option<extern "C-unwind" fn(Handle) -> i32>>(index) };
        change.is_some_and(|change| change(event) == SUCCESS)
    }

    pub fn when_freed(&self, buffer: Handle, callback: extern "C" fn(Handle, usize)) {
        type Register = extern "C-unwind" fn(Handle, extern "C" fn(Handle, usize), usize) -> i32;
        // SAFETY: `clSetMemObjectDestructorCallback` has this signature.
        if let Some(register) = unsafe { self.function::<Option<Register>>(83) } {
            register(buffer, callback, 0);
        }
    }
}

/// Answers a query of the program as a driver would.
///
/// # Safety
/// `value` must be null or have room for `room` bytes.
pub unsafe fn answer(bytes: &[u8], room: usize, value: *mut u8, size: Option<&mut usize>) -> i32 {
    if !value.is_null() {
        if room < bytes.len() {
            return INVALID_VALUE;
        }
        // SAFETY: the caller's promise.
        unsafe { value.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    if let Some(size) = size {
        *size = bytes.len();
    }
    SUCCESS
}
