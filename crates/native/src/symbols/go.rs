//! The table in which a Go program describes its own functions, from Go 1.18 on. Stripping leaves it, since the runtime
//! needs it.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian, leb128};

use super::Location;
use crate::{Memory, Module};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
const DEEPEST_INLINING: usize = 200;

/// Words of the runtime's `moduledata`.
const TEXT_WORD: u64 = 22;
const FUNCTION_DATA_WORD: u64 = 38;

/// Offsets in a function's entry.
const NAME: u64 = 4;
const FRAME_SIZES: u64 = 16;
const FILES: u64 = 20;
const LINES: u64 = 24;
const TABLE_COUNT: u64 = 28;
const UNIT: u64 = 32;
/// Of a function's further tables and data: which inlined call a pc is in, and the list of those.
const INLINED_CALL_TABLE: u64 = 2;
const INLINED_CALLS_DATA: u64 = 3;

/// All addresses are the file's own.
pub struct GoTable {
    module: Arc<Module>,
    is_from_1_20: bool,
    instruction_unit: u64,
    count: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
    text: u64,
    function_data: u64,
}

#[derive(Clone, Copy)]
pub struct GoFunction<'a> {
    table: &'a GoTable,
    entry: u64,
    start: u64,
}

fn words_of<'a>(module: &'a Module, section: &str) -> impl Iterator<Item = (u64, u64)> + use<'a> {
    let addresses = module.section(section).unwrap_or_default();
    let bytes = &module.bytes[module.range_from(addresses.start).unwrap_or_default()];
    let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    addresses.step_by(8).zip(words)
}

/// Where the table starts and ends. A C linker merges it into another section, and then its end is not known.
fn find_table(module: &Module) -> Option<Range<u64>> {
    module.section(".gopclntab").or_else(|| module.section(".data.rel.ro.gopclntab")).or_else(|| {
        module.section(".go.buildinfo")?;
        let is_header = |word: u64| [MAGIC_1_18, MAGIC_1_20].contains(&(word as u32)) && word >> 56 == 8;
        words_of(module, ".data.rel.ro").find(|&(_, word)| is_header(word)).map(|(start, _)| start..start)
    })
}

/// The first words of `moduledata`, which points at the table and then at its names.
fn module_data(module: &Module, table: u64, names: u64) -> Option<Vec<u64>> {
    // Some linkers leave pointers as zeros in the file, for the loader to fill in.
    let relocations: Vec<u64> = words_of(module, ".rela.dyn").map(|(_, word)| word).collect();
    let relocations = relocations.as_chunks::<3>().0;
    let pointer = |address: u64| {
        let relocated = || relocations.iter().find(|[place, ..]| *place == address).map(|[.., value]| *value);
        module.pointer(address).or_else(relocated).unwrap_or(0)
    };
    let written = [".go.module", ".noptrdata"].into_iter().flat_map(|section| words_of(module, section));
    let mut pointers = written.chain(relocations.iter().map(|&[place, _, value]| (place, value)));
    let (start, _) = pointers.find(|&(place, value)| value == table && pointer(place.wrapping_add(8)) == names)?;
    Some((0..FUNCTION_DATA_WORD + 12).map(|index| pointer(start.wrapping_add(8 * index))).collect())
}

impl GoTable {
    pub fn of(module: &Arc<Module>) -> Option<Self> {
        let table = find_table(module)?;
        let magic = module.unsigned(table.start, 4)? as u32;
        if magic != MAGIC_1_18 && magic != MAGIC_1_20 {
            return None;
        }
        let header = |index: u64| module.u64(table.start.wrapping_add(8 * index));
        let part = |index| Some(table.start.wrapping_add(header(index)?));
        let data = module_data(module, table.start, part(4)?)?;
        let (text, later) = (data[TEXT_WORD as usize], &data[FUNCTION_DATA_WORD as usize..]);
        // From 1.26 on the functions' data ends the table, and a pointer to that end follows theirs.
        let in_table = later.windows(2).find(|pair| table.contains(&pair[0]) && pair[1] == table.end);
        Some(Self {
            module: module.clone(),
            is_from_1_20: magic == MAGIC_1_20,
            instruction_unit: module.unsigned(table.start + 6, 1)?,
            count: header(1).filter(|&count| count < 1 << 28)?,
            names: part(4)?,
            units: part(5)?,
            files: part(6)?,
            values: part(7)?,
            functions: part(8)?,
            text,
            function_data: in_table.map_or(later[if magic == MAGIC_1_20 { 2 } else { 0 }], |pair| pair[0]),
        })
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    fn number(&self, base: u64, offset: u64) -> Option<u64> {
        self.module.unsigned(base.wrapping_add(offset), 4)
    }

    fn bytes_from(&self, base: u64, offset: u64) -> &[u8] {
        &self.module.bytes[self.module.range_from(base.wrapping_add(offset)).unwrap_or_default()]
    }

    fn text_at(&self, base: u64, offset: u64) -> &[u8] {
        self.bytes_from(base, offset).split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// None for C code that Go's linker has placed among the rest.
    pub fn function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let index = self.bytes_from(self.functions, 0).as_chunks::<8>().0.get(..=self.count as usize)?;
        let after = index.partition_point(|row| u64::from_le_bytes(*row) as u32 <= offset);
        let row = u64::from_le_bytes(index[after.checked_sub(1).filter(|_| after < index.len())?]);
        let (entry, start) = (self.functions.wrapping_add(row >> 32), self.text + u64::from(row as u32));
        (self.number(entry, FRAME_SIZES)? != 0).then_some(GoFunction { table: self, entry, start })
    }
}

impl<'a> GoFunction<'a> {
    fn field(&self, offset: u64) -> Option<u64> {
        self.table.number(self.entry, offset)
    }

    /// The entry's fixed part ends in a byte of flags, a spare one, and the count of its data.
    fn fixed_bytes(&self) -> u64 {
        if self.table.is_from_1_20 { 44 } else { 40 }
    }

    fn has_flag(&self, bit: u64) -> bool {
        self.field(self.fixed_bytes() - 4).is_some_and(|bytes| bytes >> 8 & bit != 0)
    }

    /// Nothing calls it: it is a goroutine's first frame, or a thread's.
    pub fn is_first(&self) -> bool {
        self.has_flag(1)
    }

    pub fn may_switch_stacks(&self) -> bool {
        self.has_flag(2)
    }

    pub fn name(&self) -> &'a [u8] {
        self.field(NAME).map_or(&[], |offset| self.table.text_at(self.table.names, offset))
    }

    /// A table is pairs of a change in the value, and of the length of the code that has it.
    fn value(&self, field: u64, address: u64) -> Option<u64> {
        let offset = self.field(field).filter(|&offset| offset != 0)?;
        let mut pairs = EndianSlice::new(self.table.bytes_from(self.table.values, offset), LittleEndian);
        let (mut value, mut end) = (-1i64, self.start);
        while end <= address {
            let change = leb128::read::unsigned(&mut pairs).ok().filter(|&change| change != 0 || end == self.start)?;
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end =
                end.checked_add(leb128::read::unsigned(&mut pairs).ok()?.checked_mul(self.table.instruction_unit)?)?;
        }
        u32::try_from(value).ok().map(u64::from)
    }

    /// How far the stack pointer has moved since the call.
    pub fn frame_bytes(&self, address: u64) -> Option<u64> {
        self.value(FRAME_SIZES, address)
    }

    /// The name of the innermost function that is inlined at `address`, and an address that has its call's line.
    fn inlined_call(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let tables = self.field(TABLE_COUNT).filter(|&count| count > INLINED_CALL_TABLE)?;
        let index = self.value(self.fixed_bytes() + 4 * INLINED_CALL_TABLE, address)?;
        let calls = self.field(self.fixed_bytes() + 4 * (tables + INLINED_CALLS_DATA))?;
        let (size, name) = if self.table.is_from_1_20 { (16, 4) } else { (20, 12) };
        let call = |field| self.table.number(self.table.function_data, calls + size * index + field);
        Some((self.table.text_at(self.table.names, call(name)?), self.start.wrapping_add(call(name + 4)?)))
    }

    fn location(&self, name: &[u8], address: u64, inlined: bool) -> Location {
        let file = || {
            let offset = self.table.number(self.table.units, 4 * (self.field(UNIT)? + self.value(FILES, address)?))?;
            Some(self.table.text_at(self.table.files, offset))
        };
        let [function, file] = [name, file().unwrap_or_default()].map(|it| String::from_utf8_lossy(it).into_owned());
        Location { function, file, line: self.value(LINES, address).unwrap_or(0) as u32, inlined }
    }

    /// Outermost first.
    pub(super) fn locations(&self, mut address: u64) -> Vec<Location> {
        let mut locations = Vec::new();
        while let Some((name, call)) = self.inlined_call(address).filter(|_| locations.len() < DEEPEST_INLINING) {
            locations.push(self.location(name, address, true));
            address = call;
        }
        locations.push(self.location(self.name(), address, false));
        locations.reverse();
        locations
    }
}
