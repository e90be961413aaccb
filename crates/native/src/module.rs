//! An executable or a shared library, as far as the walk needs it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};

use crate::cfi::UnwindTables;
use crate::memory::copy_prefix;
use crate::{Bytes, Files, Memory, arch};

const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub u32);

/// Where a module came from, which is where its debug files are looked for.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// As the process sees it.
    pub path: PathBuf,
    /// Without them, only the module's own bytes are read.
    pub files: Option<Arc<dyn Files>>,
    /// The address of the ELF header, if the bytes were copied from the process and so have been relocated.
    pub loaded_at: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    address: u64,
    offset: u64,
    len: u64,
    /// With the zeros that follow the file's bytes.
    len_in_memory: u64,
    executable: bool,
}

pub struct Module {
    pub id: ModuleId,
    pub origin: Origin,
    pub bytes: Bytes,
    pub(crate) entry: u64,
    pub(crate) unwind_tables: UnwindTables,
    segments: Vec<Segment>,
    first_page_checksum: u32,
}

/// The page holds the headers and the build id.
fn first_page_checksum(bytes: &Bytes) -> u32 {
    crc32fast::hash(&bytes[bytes.clamp(0, PAGE)])
}

pub(crate) fn header(bytes: &[u8]) -> Option<&FileHeader64<LE>> {
    FileHeader64::parse(bytes).ok().filter(|header: &&FileHeader64<LE>| header.e_machine(LE).0 == arch::ELF_MACHINE)
}

/// None for a copy of a loaded image, which has no section headers.
pub(crate) fn sections(bytes: &[u8]) -> Option<SectionTable<'_, FileHeader64<LE>>> {
    header(bytes)?.sections(LE, bytes).ok()
}

impl Module {
    /// None unless `bytes` are a 64-bit ELF file of this processor.
    pub fn parse(id: ModuleId, origin: Origin, bytes: Bytes) -> Option<Self> {
        let header = header(&bytes)?;
        let loaded = header.program_headers(LE, &*bytes).ok()?.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let segments = loaded.map(|segment| Segment {
            address: segment.p_vaddr(LE),
            offset: segment.p_offset(LE),
            len: segment.p_filesz(LE),
            len_in_memory: segment.p_memsz(LE),
            executable: segment.p_flags(LE) & elf::PF_X == elf::PF_X,
        });
        let (segments, entry) = (segments.collect(), header.e_entry(LE));
        let (unwind_tables, first_page_checksum) = (UnwindTables::default(), first_page_checksum(&bytes));
        let mut module = Self { id, origin, bytes, entry, unwind_tables, segments, first_page_checksum };
        module.unwind_tables = UnwindTables::locate(&module);
        Some(module)
    }

    /// Whether its file has been overwritten with another since, so that its bytes are that one's.
    pub fn is_overwritten(&self) -> bool {
        self.bytes.is_mapped() && first_page_checksum(&self.bytes) != self.first_page_checksum
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        crate::symbols::build_id(&self.bytes)
    }

    /// The file's name, without its directory.
    pub fn name(&self) -> String {
        self.origin.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What to subtract from an address in the process to get the file's own, given that the code at `file_offset` is
    /// mapped at `start`. Linkers differ in how offsets and addresses relate, and lld lets segments share a page.
    pub fn bias(&self, start: u64, file_offset: u64) -> Option<u64> {
        let page_start = |offset| offset / arch::LARGEST_PAGE * arch::LARGEST_PAGE;
        let holds = |it: &&Segment| (page_start(it.offset)..it.offset.saturating_add(it.len)).contains(&file_offset);
        let segment = self.segments.iter().filter(holds).max_by_key(|segment| segment.executable)?;
        Some(start.wrapping_sub(file_offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// Whether the loader maps `address`, which is the file's own.
    pub(crate) fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| address.wrapping_sub(segment.address) < segment.len_in_memory)
    }

    /// The addresses of the function that holds `address`, by its unwind entry.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.unwind_rule(address).map(|rule| rule.function)
    }

    /// Whether it is a program that the dynamic loader starts.
    pub fn has_interpreter(&self) -> bool {
        self.segment(elf::PT_INTERP).is_some()
    }

    /// The file's bytes from `address` to the end of its segment.
    pub(crate) fn range_from(&self, address: u64) -> Option<Range<usize>> {
        let segment = self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.len)?;
        let into = address.wrapping_sub(segment.address);
        Some(self.bytes.clamp(segment.offset.saturating_add(into), segment.len - into))
    }

    /// The address and size of the segment of type `kind`.
    pub(crate) fn segment(&self, kind: elf::ProgramType) -> Option<(u64, u64)> {
        let segments = header(&self.bytes)?.program_headers(LE, &*self.bytes).ok()?;
        segments.iter().find(|segment| segment.p_type(LE) == kind).map(|it| (it.p_vaddr(LE), it.p_filesz(LE)))
    }

    /// Whether a process can start at its entry point. Some linkers give every library one.
    pub(crate) fn is_program(&self) -> bool {
        let is_static = self.segment(elf::PT_DYNAMIC).is_none();
        is_static || self.has_interpreter() || self.name().starts_with("ld-")
    }

    /// The addresses of a section that is loaded.
    pub(crate) fn section(&self, name: &str) -> Option<Range<u64>> {
        let (_, section) = sections(&self.bytes)?.section_by_name(LE, name.as_bytes())?;
        Some(section.sh_addr(LE)..section.sh_addr(LE).checked_add(section.sh_size(LE))?)
    }
}

/// Reads the file at its own addresses, which still works once the process is gone.
impl Memory for Module {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        copy_prefix(&self.bytes[self.range_from(address).unwrap_or_default()], buffer)
    }
}
