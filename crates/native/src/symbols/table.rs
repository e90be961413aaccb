//! ELF symbol tables.

use std::borrow::Cow;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::{SectionHeader, Sym};

use crate::module::sections;
use crate::{Bytes, Module};

/// Assembly often gives its functions no size. They then reach to the next symbol, but no further than this.
const LONGEST_SIZELESS: u64 = 4096;

struct Extent {
    start: u64,
    size: u64,
    name: u32,
}

pub struct SymbolTable {
    bytes: Bytes,
    symbols: Range<usize>,
    strings: Range<usize>,
    /// By address, one for each.
    functions: std::cell::OnceCell<Vec<Extent>>,
    objects: std::cell::OnceCell<Vec<Extent>>,
}

impl SymbolTable {
    fn in_section(bytes: &Bytes, kind: elf::SectionType) -> Option<Self> {
        let sections = sections(bytes)?;
        let symbols = sections.iter().find(|section| section.sh_type(LE) == kind)?;
        let strings = sections.section(symbols.link(LE)).ok()?;
        let [symbols, strings] =
            [symbols, strings].map(|section| bytes.clamp(section.sh_offset(LE), section.sh_size(LE)));
        Some(Self {
            bytes: bytes.clone(),
            symbols,
            strings,
            functions: Default::default(),
            objects: Default::default(),
        })
    }

    /// For an image without section headers.
    fn in_dynamic_segment(module: &Module) -> Option<Self> {
        const STRTAB: u64 = 5;
        const SYMTAB: u64 = 6;
        let (address, len) = module.segment(elf::PT_DYNAMIC)?;
        let dynamic = module.bytes[module.range_from(address)?].get(..len as usize)?;
        // The loader turns some of these into addresses in the process.
        let bias = module.origin.loaded_at.and_then(|header| module.bias(header, 0)).unwrap_or(0);
        let entries = dynamic.as_chunks::<16>().0.iter().map(|entry| {
            let [tag, value] = [0, 1].map(|word| u64::from_le_bytes(entry.as_chunks().0[word]));
            (tag, value.checked_sub(bias).unwrap_or(value))
        });
        let table = |wanted| entries.clone().find(|&(tag, _)| tag == wanted).map(|(_, address)| address);
        let (symbols, strings) = (table(SYMTAB)?, table(STRTAB)?);
        // The symbols have no stated count: they end where the next table starts.
        let is_table = |tag| matches!(tag, 4 | STRTAB | 0x6fff_fef5 | 0x6fff_fff0);
        let end = entries.clone().filter(|&(tag, at)| is_table(tag) && at > symbols).map(|(_, at)| at).min()?;
        let symbols = module.bytes.clamp(module.range_from(symbols)?.start as u64, end - symbols);
        Some(Self {
            bytes: module.bytes.clone(),
            symbols,
            strings: module.range_from(strings)?,
            functions: Default::default(),
            objects: Default::default(),
        })
    }

    /// `.symtab`, which stripping removes.
    pub(crate) fn full(bytes: &Bytes) -> Option<Self> {
        Self::in_section(bytes, elf::SHT_SYMTAB)
    }

    pub fn exported(module: &Module) -> Option<Self> {
        Self::in_section(&module.bytes, elf::SHT_DYNSYM).or_else(|| Self::in_dynamic_segment(module))
    }

    /// The module's own `.symtab`.
    pub fn internal(module: &Module) -> Option<Self> {
        Self::full(&module.bytes)
    }

    fn defined(&self) -> impl Iterator<Item = &Sym64<LE>> {
        let bytes = &self.bytes[self.symbols.clone()];
        let symbols = object::pod::slice_from_bytes(bytes, bytes.len() / size_of::<Sym64<LE>>());
        symbols.map_or(&[][..], |(symbols, _)| symbols).iter().filter(|symbol: &&Sym64<LE>| !symbol.is_undefined(LE))
    }

    /// The string table from `offset` on.
    fn strings_from(&self, offset: u32) -> &[u8] {
        self.bytes[self.strings.clone()].get(offset as usize..).unwrap_or_default()
    }

    fn name(&self, offset: u32) -> &[u8] {
        self.strings_from(offset).split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let is_named = |symbol: &&Sym64<LE>| {
            self.strings_from(symbol.st_name(LE))
                .strip_prefix(name.as_bytes())
                .is_some_and(|rest| rest.starts_with(&[0]))
        };
        self.defined().find(is_named).map(|symbol| symbol.st_value(LE))
    }

    /// The functions in the order of their addresses, each with what `describe` makes of its name.
    pub fn functions_with<T>(&self, describe: impl Fn(&[u8]) -> T) -> Vec<(Range<u64>, T)> {
        let functions = self.sorted(|it| it.st_type() == elf::STT_FUNC);
        functions.iter().map(|it| (it.start..it.start.saturating_add(it.size), describe(self.name(it.name)))).collect()
    }

    fn sorted(&self, is_wanted: impl Fn(&&Sym64<LE>) -> bool) -> Vec<Extent> {
        let mut symbols: Vec<Sym64<LE>> = self.defined().filter(is_wanted).copied().collect();
        symbols.sort_unstable_by_key(|symbol| symbol.st_value(LE));
        // Of aliases, the public one is the name that callers know.
        let obscurity = |symbol: &&Sym64<LE>| {
            let name = self.name(symbol.st_name(LE));
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.st_size(LE) == 0, symbol.st_bind() == elf::STB_LOCAL, underscores, name.len(), name)
        };
        let best =
            symbols.chunk_by(|one, other| one.st_value(LE) == other.st_value(LE)).filter_map(|aliases| match aliases {
                [only] => Some(only),
                _ => aliases.iter().min_by_key(obscurity),
            });
        best.map(|it| Extent { start: it.st_value(LE), size: it.st_size(LE), name: it.st_name(LE) }).collect()
    }

    pub(crate) fn object_at(&self, address: u64) -> Option<(Cow<'_, str>, Range<u64>)> {
        let objects =
            self.objects.get_or_init(|| self.sorted(|it| it.st_type() == elf::STT_OBJECT && it.st_size(LE) != 0));
        let Extent { start, size, name } =
            *objects[..objects.partition_point(|object| object.start <= address)].last()?;
        (address - start < size).then(|| (String::from_utf8_lossy(self.name(name)), start..start.saturating_add(size)))
    }

    /// `reaches` says whether a function without a size, which starts at its argument, goes on to `address`.
    pub(crate) fn name_at(&self, address: u64, reaches: impl Fn(u64) -> bool) -> Option<Cow<'_, str>> {
        let is_function = |it: &&Sym64<LE>| it.st_type() == elf::STT_FUNC || it.st_type() == elf::STT_GNU_IFUNC;
        let functions = self.functions.get_or_init(|| self.sorted(is_function));
        let function = functions[..functions.partition_point(|function| function.start <= address)].last()?;
        let size = if function.size == 0 { LONGEST_SIZELESS } else { function.size };
        (address - function.start < size && (function.size != 0 || reaches(function.start)))
            .then(|| String::from_utf8_lossy(self.name(function.name)))
    }
}
