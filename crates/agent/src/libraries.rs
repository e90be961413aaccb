//! The libraries in the process.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::elf;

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
    let mut paths = Vec::<PathBuf>::new();
    elf::each_object(|object| paths.push(OsStr::from_bytes(object.path().to_bytes()).into()));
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

/// The agent's own file name. Its directory is spelt differently in each variable that leads to it.
pub fn own_file_name() -> Option<&'static [u8]> {
    library_at(own_file_name as *const c_void)?.to_bytes().rsplit(|&byte| byte == b'/').next()
}

/// The path of the loaded library that holds `address`.
pub fn library_at(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zero is a valid Dl_info. The agent asks only about libraries that stay loaded, and so do their names.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    }
}

pub fn is_agent_preloaded() -> Option<bool> {
    let (own_name, list) = (own_file_name()?, std::env::var_os("LD_PRELOAD")?);
    Some(list.as_bytes().split(|byte| b": ".contains(byte)).any(|path| path.ends_with(own_name)))
}
