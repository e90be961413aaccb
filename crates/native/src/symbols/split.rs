//! The debug data that `-gsplit-dwarf` leaves in a .dwo file for each unit, or that `dwp` has packed into one file.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, SectionId};

use super::dwarf::{Section, debug_section, empty_section};
use crate::{Bytes, Origin};

type Dwarf = gimli::Dwarf<Section>;

pub(super) struct SplitFiles {
    origin: Origin,
    /// The files that a package may lie beside: the module, and its debug file.
    neighbours: [PathBuf; 2],
    package: OnceCell<Option<DwarfPackage<Section>>>,
}

fn split_section(bytes: &Bytes, id: SectionId) -> Result<Section, gimli::Error> {
    Ok(id.dwo_name().and_then(|name| debug_section(bytes, name)).unwrap_or_else(empty_section))
}

fn path_of(text: &Section) -> &Path {
    OsStr::from_bytes(text).as_ref()
}

impl SplitFiles {
    pub fn new(origin: &Origin, debug_file: &Path) -> Self {
        Self { origin: origin.clone(), neighbours: [origin.path.clone(), debug_file.into()], package: OnceCell::new() }
    }

    fn read(&self, path: &Path) -> Option<Bytes> {
        Bytes::of_file(&self.origin.files.as_ref()?.open(path)?).ok()
    }

    fn in_package(&self, wanted: &SplitDwarfLoad<Section>) -> Option<Dwarf> {
        let open = |neighbour: &PathBuf| {
            let mut path = neighbour.clone().into_os_string();
            path.push(".dwp");
            let bytes = self.read(path.as_ref())?;
            DwarfPackage::load(|id| split_section(&bytes, id), empty_section()).ok()
        };
        let package = self.package.get_or_init(|| self.neighbours.iter().find_map(open)).as_ref()?;
        package.find_cu(wanted.dwo_id, &wanted.parent).ok()?
    }

    /// Where the compiler wrote it, or beside the module if the build has been moved.
    fn in_own_file(&self, wanted: &SplitDwarfLoad<Section>) -> Option<Dwarf> {
        let (name, beside) = (path_of(wanted.path.as_ref()?), self.origin.path.parent()?);
        let compiled_in = wanted.comp_dir.as_ref().map_or(beside, path_of);
        [beside.join(compiled_in).join(name), beside.join(name), beside.join(name.file_name()?)].iter().find_map(
            |path| {
                let bytes = self.read(path)?;
                let mut dwarf = Dwarf::load(|id| split_section(&bytes, id)).ok()?;
                dwarf.make_dwo(&wanted.parent);
                // A later build writes to the same path.
                let id = dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id;
                (id == Some(wanted.dwo_id)).then_some(dwarf)
            },
        )
    }

    /// Gives a lookup the files that it asks for.
    pub fn complete<L: LookupContinuation<Buf = Section>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup =
                        continuation.resume(self.in_package(&load).or_else(|| self.in_own_file(&load)).map(Arc::new));
                }
            }
        }
    }
}
