//! Finds ascribe's library, which the recorder names in the environment of a program that it launches.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::Functions;

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

pub fn functions() -> Option<&'static Functions> {
    static FUNCTIONS: OnceLock<Option<&Functions>> = OnceLock::new();
    // SAFETY: the names are C strings. The symbol is a constant of this type, in a library that is never unloaded.
    *FUNCTIONS.get_or_init(|| unsafe {
        let path = Some(secure_getenv(c"ASCRIBE_TAGS".as_ptr())).filter(|path| !path.is_null())?;
        let library = Some(dlopen(path, RTLD_NOW)).filter(|library| !library.is_null())?;
        dlsym(library, c"ascribe_tags_v1".as_ptr()).cast::<Functions>().as_ref()
    })
}
