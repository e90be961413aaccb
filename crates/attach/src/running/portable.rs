//! Makes the agent loadable in a container whose glibc is older than the one that it was linked against.
//!
//! All that the agent calls is as old as glibc 2.17, but the linker asks for the newest version of each symbol, and
//! `std` refers to newer functions on paths that the agent never takes.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::pod::{Pod, slice_from_all_bytes_mut};
use object::read::elf::{FileHeader, SectionHeader};

fn table<T: Pod>(library: &mut [u8], kind: elf::SectionType) -> Option<&mut [T]> {
    let sections = FileHeader64::<LE>::parse(&*library).ok()?.section_headers(LE, &*library).ok()?;
    let (start, size) = sections.iter().find(|section| section.sh_type(LE) == kind)?.file_range(LE)?;
    slice_from_all_bytes_mut(library.get_mut(start as usize..)?.get_mut(..size as usize)?).ok()
}

/// A copy of `library` that asks for no symbol versions, and loads even if symbols are missing.
pub fn loosen(library: &[u8]) -> Option<Vec<u8>> {
    let mut library = library.to_vec();
    let is_about_versions =
        |entry: &Dyn64<LE>| [elf::DT_VERSYM, elf::DT_VERNEED, elf::DT_VERNEEDNUM].contains(&entry.d_tag.get(LE));
    // This moves them behind the entry that ends the table.
    table(&mut library, elf::SHT_DYNAMIC)?.sort_by_key(is_about_versions);
    let symbols = table::<Sym64<LE>>(&mut library, elf::SHT_DYNSYM)?.iter_mut().skip(1);
    for symbol in symbols.filter(|symbol| symbol.st_shndx.get(LE) == elf::SHN_UNDEF) {
        symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
    }
    Some(library)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::library::BYTES;

    #[test]
    fn the_loader_sees_no_version_requirements() {
        let asks_for_versions = |mut library: Vec<u8>| {
            let tags = table::<Dyn64<LE>>(&mut library, elf::SHT_DYNAMIC).unwrap().iter().map(|it| it.d_tag.get(LE));
            tags.take_while(|&tag| tag != elf::DT_NULL).any(|tag| tag == elf::DT_VERNEED)
        };
        assert!(asks_for_versions(BYTES.to_vec()) && !asks_for_versions(loosen(BYTES).unwrap()));
    }
}
