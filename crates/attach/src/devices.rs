//! The variables that have OpenCL's loader and CUDA's driver load the agent.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use crate::environment::extended;
use crate::library::is_agent;

/// It names one library, and the user's is left in place.
const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
const VENDORS: &str = "OCL_ICD_VENDORS";

/// Whether another tool has the way into CUDA.
pub fn is_cuda_taken() -> bool {
    env::var_os(CUDA_VARIABLE).is_some_and(|path| !path.is_empty() && !is_agent(&path.to_string_lossy()))
}

pub(crate) fn environment(library: &Path) -> Vec<(OsString, OsString)> {
    // First, since ocl-icd 2.3.1 cuts the list after its first entry for the children of a program.
    let others = env::var_os("OPENCL_LAYERS").filter(|layers| !layers.is_empty());
    let layers = [library.into()].into_iter().chain(others).collect::<Vec<OsString>>().join(":".as_ref());
    let mut variables =
        vec![("OPENCL_LAYERS".into(), layers), extended("OCL_ICD_FILENAMES", &library.to_string_lossy())];
    if let Some(directory) = env::var_os(VENDORS).and_then(|original| vendors_with(library, original.as_ref())) {
        variables.push((VENDORS.into(), directory.join("").into()));
    }
    if !is_cuda_taken() {
        variables.push((CUDA_VARIABLE.into(), library.into()));
        if env::var_os(NVTX_VARIABLE).is_none() {
            variables.push((NVTX_VARIABLE.into(), library.into()));
        }
    }
    variables
}

/// The names and contents of the files that list drivers, in the order in which a loader finds them.
fn listings(directory: &Path) -> Option<Vec<(OsString, Vec<u8>)>> {
    let entries = directory.read_dir().ok()?.flatten().filter(|entry| entry.file_name().as_bytes().ends_with(b".icd"));
    Some(entries.filter_map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect())
}

fn write_listings(directory: &Path, files: &[(OsString, Vec<u8>)]) -> io::Result<()> {
    // They name libraries to load, so no umask may let others change them.
    DirBuilder::new().mode(0o755).create(directory)?;
    for (name, content) in files {
        File::options().write(true).create_new(true).mode(0o644).open(directory.join(name))?.write_all(content)?;
    }
    Ok(())
}

/// A copy of the user's directory of drivers that also lists the agent, for loaders that read no other variable.
/// Unless the user has named one, each loader has its own idea of where it is. Like the agent, it is never deleted.
///
/// The drivers must keep their order, which numbers the platforms. And the agent must come last: ocl-icd 2.3.1 is left
/// with a dangling pointer if a driver without a platform comes before another. A file system orders by a hash of the
/// name or by age, so several names and both ages are tried.
fn vendors_with(library: &Path, original: &Path) -> Option<PathBuf> {
    const ATTEMPTS: usize = 1000;

    let (drivers, own) = (listings(original)?, library.as_os_str().as_bytes());
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{drivers:?}{own:?}").as_bytes());
    let directory = library.with_file_name(format!("vendors-{hash:016x}"));
    let is_right = |directory: &Path| {
        listings(directory)
            .is_some_and(|all| all.split_last().is_some_and(|(last, rest)| last.1 == own && rest == drivers))
    };
    let draft = library.with_file_name(format!(".vendors-{}", process::id()));
    for attempt in (0..ATTEMPTS).take_while(|_| !is_right(&directory)) {
        let mut files = [drivers.clone(), vec![(format!("ascribe-{attempt}.icd").into(), own.into())]].concat();
        if attempt % 2 == 1 {
            files.reverse();
        }
        if write_listings(&draft, &files).is_ok() && is_right(&draft) {
            // Another recorder may have been first.
            let _ = fs::rename(&draft, &directory);
        }
        let _ = fs::remove_dir_all(&draft);
    }
    is_right(&directory).then_some(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_is_listed_last_and_the_drivers_keep_their_order() {
        let (home, original) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for name in ["b.icd", "a.icd", "README"] {
            fs::write(original.path().join(name), name).unwrap();
        }
        let library = home.path().join("agent.so");
        let mut copied = listings(&vendors_with(&library, original.path()).unwrap()).unwrap();
        assert_eq!(copied.pop().unwrap().1, library.as_os_str().as_bytes());
        assert_eq!((copied.len(), Some(copied)), (2, listings(original.path())));
    }
}
