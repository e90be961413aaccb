//! Tells what a target was built for before it is recorded.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ascribe_linux::files::open_regular;
use ascribe_linux::{Pid, proc};
use ascribe_native::Platform;
use rustix::fs::{Access, access};

use crate::error::Error;

pub(crate) fn of_process(pid: Pid) -> Option<Platform> {
    Platform::of_file(&open_regular(&proc::living_directory(pid).ok()?.join("exe"))?)
}

/// Finds the program as `execvp` will.
pub(crate) fn of_command(name: &OsStr) -> Option<Platform> {
    let directories = env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/')).unwrap_or_default();
    let is_program = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let path = env::split_paths(&directories).map(|directory| directory.join(name)).find(is_program)?;
    Platform::of_file(&open_regular(&path)?)
}

pub(crate) fn check(platform: Option<Platform>, target: String) -> Result<(), Error> {
    match platform {
        Some(platform) if !platform.can_be_walked() => Err(Error::Platform { target, platform }),
        _ => Ok(()),
    }
}
