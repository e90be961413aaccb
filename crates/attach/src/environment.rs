//! Variables for a launched program.

use std::env;
use std::ffi::OsString;

/// The variable `name` of this process, with `addition` at the end of its list.
pub(crate) fn extended(name: &str, addition: &str) -> (OsString, OsString) {
    let mut value = env::var_os(name).unwrap_or_default();
    if !value.is_empty() {
        value.push(":");
    }
    value.push(addition);
    (name.into(), value)
}
