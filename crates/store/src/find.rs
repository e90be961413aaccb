//! Finds the directories that make up a profile.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{Error, manifest, run_info};

fn is_recording(dir: &Path) -> bool {
    dir.join(manifest::FILE).is_file()
}

/// Sorted by name, without the hidden ones.
fn subdirectories(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(dir).map_err(|cause| Error::unreadable(dir, cause))?.flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut found: Vec<_> = visible.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    found.sort();
    Ok(found)
}

/// The recorders' directories at or under `path`, in the order of their names.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut found, mut visited, mut pending) = (Vec::new(), HashSet::new(), vec![path.to_owned()]);
    while let Some(dir) = pending.pop() {
        // Links may lead to a directory twice, or in a circle.
        if dir.canonicalize().is_ok_and(|real| !visited.insert(real)) {
            continue;
        }
        if is_recording(&dir) {
            found.push(dir);
            continue;
        }
        match subdirectories(&dir) {
            Ok(children) => pending.extend(children.into_iter().rev()),
            Err(Error::Unreadable { cause, .. }) if cause.kind() == ErrorKind::NotFound && dir != path => {}
            Err(error) => return Err(error),
        }
    }
    if found.is_empty() { Err(Error::NoProfile(path.into())) } else { Ok(found) }
}

/// The most recently started profile, or folder of chunks or ranks, in `dir`; or `dir` if it is a profile itself.
pub fn newest(dir: &Path) -> Result<PathBuf, Error> {
    if is_recording(dir) {
        return Ok(dir.into());
    }
    // Two levels reach the chunks of each rank, and spare a home directory a full search.
    let dated = subdirectories(dir)?.into_iter().filter_map(|path| Some((last_start(&path, 2)?, path)));
    dated.max().map(|(_, path)| path).ok_or_else(|| Error::NoProfile(dir.canonicalize().unwrap_or(dir.into())))
}

fn last_start(dir: &Path, levels: u32) -> Option<i64> {
    if is_recording(dir) {
        // One that cannot be read competes by its age, so that its error is shown instead of an older profile.
        return run_info(dir).map_or_else(|_| modified(dir), |info| Some(info?.started));
    }
    let levels = levels.checked_sub(1)?;
    let children = subdirectories(dir).ok()?;
    // A folder of chunks or ranks holds little else, unlike a project's folder with a profile somewhere in it.
    let starts: Vec<_> = children.iter().filter_map(|child| last_start(child, levels)).collect();
    starts.iter().copied().max().filter(|_| starts.len() * 2 >= children.len())
}

fn modified(dir: &Path) -> Option<i64> {
    let time = dir.join(manifest::FILE).metadata().ok()?.modified().ok()?;
    time.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}
