//! The libraries in the process.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A library that stays loaded.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    pub fn open(path: impl AsRef<OsStr>) -> Option<Self> {
        let path = CString::new(path.as_ref().as_bytes()).ok()?;
        // SAFETY: the path is a C string. The error is taken so that the program does not find it.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE);
            libc::dlerror();
            (!handle.is_null()).then_some(Self(handle as usize))
        }
    }

    /// # Safety
    /// `F` must be a pointer to a function with the signature of `name`.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open, the name is a C string, and the rest is the caller's promise.
        unsafe {
            let address = libc::dlsym(self.0 as *mut c_void, name.as_ptr());
            libc::dlerror();
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

/// The paths of the loaded libraries whose file's name starts with `prefix`.
pub fn loaded(prefix: &str) -> Vec<PathBuf> {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library's description, and the list that `loaded` gave it.
        let (name, paths) = unsafe { (CStr::from_ptr((*library).dlpi_name), &mut *paths.cast::<Vec<PathBuf>>()) };
        paths.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }

    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `add` takes the list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths.retain(|path| has_prefix(path, prefix));
    paths
}

pub fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// What a directory holds, in order.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
