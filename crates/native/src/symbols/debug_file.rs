//! Finds debug information that was split off a module, in the places that GDB documents.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};

use super::dwarf::parse;
use crate::{Bytes, Module};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub(super) struct DebugFile {
    pub bytes: Bytes,
    pub path: PathBuf,
}

/// The first of `paths` that `is_right`, looking under the process's root and then under ours.
fn find(root: &Path, paths: impl IntoIterator<Item = PathBuf>, is_right: impl Fn(&Bytes) -> bool) -> Option<DebugFile> {
    paths.into_iter().find_map(|path| {
        let places = [root.join(path.strip_prefix("/").unwrap_or(&path)), path.clone()];
        // Opening a FIFO would block.
        let files = places.into_iter().filter(|place| fs::metadata(place).is_ok_and(|metadata| metadata.is_file()));
        let bytes = files.filter_map(|place| Bytes::of_file(&File::open(place).ok()?).ok()).find(&is_right)?;
        Some(DebugFile { bytes, path })
    })
}

pub(crate) fn build_id(bytes: &[u8]) -> Option<&[u8]> {
    parse(bytes)?.build_id().ok()?
}

fn path_of_build_id(id: &[u8]) -> Option<PathBuf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, file) = hex.split_at_checked(2)?;
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{directory}/{file}.debug").into())
}

/// A file of another build would give wrong names, so each candidate must have the build id or the checksum.
pub(super) fn separate(module: &Module) -> Option<DebugFile> {
    let (root, id) = (&module.origin.root, build_id(&module.bytes));
    let same_build = |candidate: &Bytes| id.is_some() && build_id(candidate) == id;
    find(root, id.and_then(path_of_build_id), same_build).or_else(|| {
        let (name, checksum) = parse(&module.bytes)?.gnu_debuglink().ok()??;
        let directory = module.origin.path.parent()?;
        let global = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").ok()?);
        let paths = [directory.into(), directory.join(".debug"), global].map(|it| it.join(OsStr::from_bytes(name)));
        let other_files = paths.into_iter().filter(|path| *path != module.origin.path);
        find(root, other_files, |candidate| same_build(candidate) || crc32fast::hash(candidate) == checksum)
    })
}

pub(super) fn supplement(file: &DebugFile, root: &Path) -> Option<Bytes> {
    let (name, id) = parse(&file.bytes)?.gnu_debugaltlink().ok()??;
    let paths = [file.path.parent()?.join(OsStr::from_bytes(name))].into_iter().chain(path_of_build_id(id));
    find(root, paths, |candidate| build_id(candidate) == Some(id)).map(|file| file.bytes)
}

/// The compressed symbol table that Fedora and its relatives leave in stripped files.
pub(super) fn embedded(module: &Module) -> Option<Bytes> {
    const LARGEST: usize = 64 << 20;
    let mut compressed = parse(&module.bytes)?.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut file = vec![0; LARGEST];
    let mut free = &mut file[..];
    lzma_rs::xz_decompress(&mut compressed, &mut free).ok()?;
    let len = LARGEST - free.len();
    Some(file[..len].to_vec().into())
}
