//! Inlined functions and lines from DWARF.

use std::sync::Arc;

use gimli::{EndianReader, LittleEndian};
use object::{CompressionFormat, Object, ObjectSection};

use super::split::SplitFiles;
use super::units::Units;
use super::{Location, demangle};
use crate::Bytes;

/// A compressed section that would take more memory than this is left out.
const LARGEST_DECOMPRESSED: u64 = 1 << 30;
/// So is one that grows more than real DWARF does, unless it stays small.
const MOST_GROWTH: u64 = 50;
const ALWAYS_DECOMPRESSED: u64 = 32 << 20;

pub type Section = EndianReader<LittleEndian, Bytes>;

pub(super) fn empty_section() -> Section {
    Section::new(Vec::new().into(), LittleEndian)
}

pub(super) fn parse(bytes: &[u8]) -> Option<object::read::elf::ElfFile64<'_>> {
    object::read::elf::ElfFile64::parse(bytes).ok()
}

pub(super) fn is_present(bytes: &Bytes) -> bool {
    parse(bytes).is_some_and(|file| file.section_by_name(".debug_info").is_some())
}

pub(crate) fn debug_section(bytes: &Bytes, name: &str) -> Option<Section> {
    let stored = parse(bytes)?.section_by_name(name)?.compressed_file_range().ok()?;
    if stored.format == CompressionFormat::None {
        return Some(
            Section::new(bytes.clone(), LittleEndian).range(bytes.clamp(stored.offset, stored.compressed_size)),
        );
    }
    let largest = stored.compressed_size.saturating_mul(MOST_GROWTH).clamp(ALWAYS_DECOMPRESSED, LARGEST_DECOMPRESSED);
    let compressed = stored.data(&**bytes).ok().filter(|_| stored.uncompressed_size <= largest)?;
    let section = Section::new(compressed.decompress().ok()?.into_owned().into(), LittleEndian);
    bytes.shed_pages();
    Some(section)
}

fn sections(bytes: &Bytes) -> Result<gimli::Dwarf<Section>, gimli::Error> {
    use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let format_of = |name| Some(parse(bytes)?.section_by_name(name)?.compressed_file_range().ok()?.format);
    gimli::Dwarf::load(|id| {
        let is_needed = match id {
            // Only the names of some locals depend on these, which is not worth decompressing them for.
            DebugLoc | DebugLocLists => format_of(id.name()) == Some(CompressionFormat::None),
            _ => !matches!(id, DebugMacinfo | DebugMacro | DebugNames | DebugTypes),
        };
        let section = is_needed.then(|| debug_section(bytes, id.name())).flatten();
        Ok(section.unwrap_or_else(empty_section))
    })
}

pub(super) struct Dwarf {
    units: Units,
    split: SplitFiles,
}

impl Dwarf {
    /// `supplement` holds what `dwz` has moved out of several files.
    pub fn load(bytes: &Bytes, supplement: Option<&Bytes>, split: SplitFiles) -> Option<Self> {
        let mut dwarf = sections(bytes).ok()?;
        if let Some(supplement) = supplement {
            dwarf.set_sup(sections(supplement).ok()?);
        }
        Some(Self { units: Units::new(dwarf), split })
    }

    pub fn sections(&self) -> Arc<gimli::Dwarf<Section>> {
        self.units.sections.clone()
    }

    pub fn forget_idle_units(&self) {
        self.units.forget_idle();
    }

    /// None for a unit whose entries lie in another file.
    pub fn unit_at(&self, address: u64) -> Option<usize> {
        let (lines, start) = self.units.at(address)?;
        let unit = self.split.complete(lines.find_dwarf_and_unit(address))?;
        unit.dwo_id.is_none().then(|| start + unit.header.offset().0)
    }

    /// Outermost first.
    pub fn locations(&self, address: u64) -> Vec<Location> {
        let mut locations = Vec::new();
        let Some((lines, _)) = self.units.at(address) else { return locations };
        let Ok(mut frames) = self.split.complete(lines.find_frames(address)) else { return locations };
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            locations.push(Location {
                function: name.map(|name| demangle(&name)).unwrap_or_default(),
                file: frame.location.as_ref().and_then(|location| location.file).unwrap_or_default().into(),
                line: frame.location.and_then(|location| location.line).unwrap_or(0),
                inlined: true,
            });
        }
        if let Some(outermost) = locations.last_mut() {
            outermost.inlined = false;
        }
        locations.retain(|location| !location.inlined || !location.function.is_empty());
        locations.reverse();
        locations
    }
}
