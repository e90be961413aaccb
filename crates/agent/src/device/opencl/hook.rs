//! The way in for loaders without layers, such as NVIDIA's. The library poses as a driver with no platform. When the
//! loader asks it for one, it writes the wrappers into the tables of the real drivers.

use std::ffi::{CStr, OsString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, fs, ptr};

use ascribe_wire::device::Message;

use super::driver::{DRIVERS, Driver, Handle, Info, SUCCESS, TABLE_LENGTH};
use super::wrappers::wrappers;
use crate::device::sender::{join, send};
use crate::entry::guarded;
use crate::libraries::{self, Library};
use crate::memory;

const LOADER: &str = "libOpenCL";
const LOOK_UP: &CStr = c"clGetExtensionFunctionAddress";
const LIST_PLATFORMS: &CStr = c"clIcdGetPlatformIDsKHR";

type LookUp = unsafe extern "C" fn(*const c_char) -> *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);

    // SAFETY: a name is a C string.
    if !name.is_null() && unsafe { CStr::from_ptr(name) } == LIST_PLATFORMS {
        guarded(|| {
            if !IS_TRIED.swap(true, SeqCst) && !will_be_layer() && join() {
                install();
            }
        });
        return ptr::null_mut();
    }
    // Under LD_PRELOAD, the program's own calls arrive here instead of at its loader.
    // SAFETY: a loader's function of this name has this signature.
    let of_loader = |path| unsafe { Library::open(path)?.function::<LookUp>(LOOK_UP) };
    let next = guarded(|| libraries::loaded(LOADER).into_iter().find_map(of_loader)).flatten();
    // SAFETY: the caller's argument is passed on.
    next.map_or(ptr::null_mut(), |next| unsafe { next(name) })
}

/// A loader opens its drivers before its layers. If it has layers, the drivers are better left alone.
fn will_be_layer() -> bool {
    let holds = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    let own_name = libraries::own_file_name().unwrap_or(b"?");
    let loaders = libraries::loaded(LOADER);
    env::var_os("OPENCL_LAYERS").is_some_and(|layers| holds(layers.as_bytes(), own_name))
        && !loaders.is_empty()
        && loaders.iter().all(|path| fs::read(path).is_ok_and(|file| holds(&file, b"OPENCL_LAYERS")))
}

/// The drivers that the loader opens.
fn vendor_libraries() -> Vec<OsString> {
    let directory = env::var_os("OCL_ICD_VENDORS").map_or("/etc/OpenCL/vendors".into(), PathBuf::from);
    let files = libraries::files_in(&directory).into_iter().filter(|file| file.extension() == Some("icd".as_ref()));
    let listed = files.filter_map(|file| Some(fs::read_to_string(file).ok()?.trim().into()));
    let named = env::var_os("OCL_ICD_FILENAMES").unwrap_or_default();
    env::split_paths(&named).map(OsString::from).chain(listed).filter(|name| !name.is_empty()).collect()
}

fn platforms(vendor: Library) -> Option<Vec<Handle>> {
    type List = extern "C" fn(u32, *mut Handle, Option<&mut u32>) -> i32;
    // SAFETY: `cl_khr_icd` gives both functions these signatures.
    let list = unsafe {
        std::mem::transmute::<*mut c_void, Option<List>>(vendor.function::<LookUp>(LOOK_UP)?(LIST_PLATFORMS.as_ptr()))?
    };
    let mut count = 0;
    if list(0, ptr::null_mut(), Some(&mut count)) != SUCCESS {
        return None;
    }
    let mut platforms = vec![0; count as usize];
    (list(count, platforms.as_mut_ptr(), None) == SUCCESS).then_some(platforms)
}

/// A driver's table is only as long as its version of OpenCL needs.
fn driver_of(platform: Handle) -> Option<Driver> {
    const PLATFORM_VERSION: u32 = 0x0901;
    const LENGTHS: [(&str, usize); 5] = [("3.0", TABLE_LENGTH), ("2.1", 144), ("2.0", 136), ("1.2", 108), ("1.1", 89)];

    let table = memory::word(platform).filter(|&table| table != 0)? as *const usize;
    // SAFETY: a platform starts with its table, and every table has the first two entries.
    let version = unsafe { Driver::copy(table, 2) }.text(Info::Platform, platform, PLATFORM_VERSION);
    let number = version.strip_prefix("OpenCL ")?;
    let (_, length) = LENGTHS.into_iter().find(|(least, _)| number >= *least)?;
    // SAFETY: the version has this many entries.
    Some(unsafe { Driver::copy(table, length) })
}

fn install() {
    let vendors = vendor_libraries().into_iter().filter_map(Library::open);
    let mut drivers: Vec<_> = vendors.filter_map(platforms).flatten().filter_map(driver_of).collect();
    drivers.sort_by_key(|driver| driver.address);
    drivers.dedup_by_key(|driver| driver.address);
    if drivers.is_empty() || DRIVERS.set(drivers).is_err() {
        return;
    }
    let mut is_complete = true;
    for driver in DRIVERS.get().into_iter().flatten() {
        for (index, wrapper) in wrappers().filter(|&(index, _)| driver.entries[index] != 0) {
            is_complete &= overwrite(driver.address + index * size_of::<usize>(), wrapper);
        }
    }
    if is_complete {
        send(&Message::Intercepting);
    }
}

/// Writes a word even if it was made read-only after relocation.
fn overwrite(address: usize, word: usize) -> bool {
    let (local, remote) = [&raw const word as usize, address]
        .map(|start| libc::iovec { iov_base: start as *mut c_void, iov_len: size_of::<usize>() })
        .into();
    let page_size = memory::page_size();
    let page = (address / page_size * page_size) as *mut c_void;
    // SAFETY: the word is an entry of a dispatch table, which no one uses yet. The first write fails without a fault,
    // and then the page gets back the protection that such a table has.
    unsafe {
        if libc::syscall(libc::SYS_process_vm_writev, memory::thread_id(), &local, 1usize, &remote, 1usize, 0usize) > 0
        {
            return true;
        }
        let is_read_only = *libc::__errno_location() == libc::EFAULT;
        let is_open = is_read_only && libc::mprotect(page, page_size, libc::PROT_READ | libc::PROT_WRITE) == 0;
        if is_open {
            *(address as *mut usize) = word;
            libc::mprotect(page, page_size, libc::PROT_READ);
        }
        is_open
    }
}
