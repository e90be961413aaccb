//! Finds debug information that was split off a module, in the places that GDB documents.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use lzma_rust2::XzReader;
use object::{Object, ObjectSection};

use super::dwarf::parse;
use crate::{Bytes, Module, Origin};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub(super) struct DebugFile {
    pub bytes: Bytes,
    pub path: PathBuf,
}

/// The first of `paths` that `is_right`, looking under the process's root and then among this machine's debug files.
fn find(
    origin: &Origin,
    paths: impl IntoIterator<Item = PathBuf>,
    is_right: impl Fn(&Bytes) -> bool,
) -> Option<DebugFile> {
    let files = origin.files.as_ref()?;
    paths.into_iter().find_map(|path| {
        let is_global = path.starts_with(DEBUG_DIRECTORY) && !path.components().any(|it| it == Component::ParentDir);
        let candidates = [files.open(&path), is_global.then(|| files.open_outside(&path)).flatten()];
        let bytes = candidates.iter().flatten().filter_map(|file| Bytes::of_file(file).ok()).find(&is_right)?;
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
    let (origin, id) = (&module.origin, build_id(&module.bytes));
    let same_build = |candidate: &Bytes| id.is_some() && build_id(candidate) == id;
    find(origin, id.and_then(path_of_build_id), same_build).or_else(|| {
        let (name, checksum) = parse(&module.bytes)?.gnu_debuglink().ok()??;
        let directory = module.origin.path.parent()?;
        let global = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").ok()?);
        let paths = [directory.into(), directory.join(".debug"), global].map(|it| it.join(OsStr::from_bytes(name)));
        let other_files = paths.into_iter().filter(|path| *path != module.origin.path);
        find(origin, other_files, |candidate| same_build(candidate) || crc32fast::hash(candidate) == checksum)
    })
}

pub(super) fn supplement(file: &DebugFile, origin: &Origin) -> Option<Bytes> {
    let (name, id) = parse(&file.bytes)?.gnu_debugaltlink().ok()??;
    let paths = [file.path.parent()?.join(OsStr::from_bytes(name))].into_iter().chain(path_of_build_id(id));
    find(origin, paths, |candidate| build_id(candidate) == Some(id)).map(|file| file.bytes)
}

/// The compressed symbol table that Fedora and its relatives leave in stripped files.
pub(super) fn embedded(module: &Module) -> Option<Bytes> {
    decompress(parse(&module.bytes)?.section_by_name(".gnu_debugdata")?.data().ok()?, 64 << 20).map(Bytes::from)
}

fn decompress(xz: &[u8], largest: u64) -> Option<Vec<u8>> {
    const LARGEST_DICTIONARY_KIB: u32 = 128 << 10;
    let mut file = Vec::new();
    XzReader::new_mem_limit(xz, false, LARGEST_DICTIONARY_KIB).take(largest + 1).read_to_end(&mut file).ok()?;
    (file.len() as u64 <= largest).then_some(file)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn a_table_that_grows_beyond_the_limit_is_dropped() {
        let xz = Command::new("sh").args(["-c", "head -c 100000 /dev/zero | xz"]).output().unwrap().stdout;
        assert_eq!([100_000, 99_999].map(|largest| super::decompress(&xz, largest)), [Some(vec![0; 100_000]), None]);
    }
}
