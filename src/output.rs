//! Writes a file that the user has named, so that a failure leaves the old one as it was.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::FallocateFlags;

const OWNER_ONLY: u32 = 0o600;
const MOST_LINKS: usize = 40;

/// Where the file is, or will be.
fn behind_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let is_descriptor = |path: &PathBuf| path.starts_with("/proc") || path.starts_with("/dev/fd");
    let chain = std::iter::successors(Some(path.into()), |path| follow(path).filter(|_| !is_descriptor(path)));
    chain.take(MOST_LINKS).last().unwrap_or_default()
}

/// For a file that no other can take the place of. Its room is reserved first.
fn overwrite(mut old: File, draft: &mut File) -> io::Result<()> {
    let length = draft.metadata()?.len();
    match rustix::fs::fallocate(&old, FallocateFlags::KEEP_SIZE, 0, length.max(1)) {
        Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    old.set_permissions(draft.metadata()?.permissions()).ok();
    draft.rewind()?;
    io::copy(draft, &mut old)?;
    old.set_len(length)
}

fn replace(
    path: &Path,
    old: Option<(File, Metadata)>,
    is_private: bool,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ascribe-");
    if old.is_none() && !is_private {
        builder.permissions(Permissions::from_mode(0o666));
    }
    let mut draft = match builder.tempfile_in(path.parent().unwrap_or(path)) {
        Err(error) if old.is_some() && error.kind() != ErrorKind::StorageFull => builder.tempfile()?,
        draft => draft?,
    };
    fill(draft.as_file_mut())?;
    if let Some((_, before)) = &old {
        let mode = before.mode() & if is_private { OWNER_ONLY } else { 0o777 };
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        // Only root may keep another user's file theirs.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(before.uid()), Some(before.gid()));
    }
    // Some file systems say only now that they are full.
    draft.as_file().sync_all()?;
    match (draft.persist(path), old) {
        (Ok(_), _) => Ok(()),
        // It is a mount point, or its folder is closed.
        (Err(mut failure), Some((old, _))) => overwrite(old, failure.file.as_file_mut()),
        (Err(failure), None) => Err(failure.error),
    }
}

/// With `is_private`, only its owner can read the file.
pub fn write(path: &Path, is_private: bool, fill: impl FnOnce(&mut File) -> io::Result<()>) -> anyhow::Result<()> {
    let advice = || format!("cannot write {} (name a writable file with -o)", path.display());
    let old = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        old => Some(old.and_then(|file| file.metadata().map(|metadata| (file, metadata))).with_context(advice)?),
    };
    let result = match old {
        Some((mut stream, metadata)) if !metadata.is_file() => fill(&mut stream),
        old => replace(&behind_links(path), old, is_private, fill),
    };
    match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::PermissionDenied) => result.with_context(advice),
        _ => result.with_context(|| format!("cannot write {}, which is left as it was", path.display())),
    }
}
