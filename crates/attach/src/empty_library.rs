//! A library without code, for the dynamic loaders of other architectures. They print an error for an entry of
//! `LD_PRELOAD` that is missing or not built for them.

use object::elf;

#[derive(Clone, Copy)]
pub(crate) struct Architecture {
    /// What its loader may put for `${PLATFORM}`.
    pub platforms: &'static [&'static str],
    pub machine: u16,
    pub word_bytes: usize,
}

impl Architecture {
    /// One writable segment that holds the headers, a dynamic section, and zeros that serve as every table.
    pub fn empty_library(self) -> Vec<u8> {
        const DYNAMIC_AT: u64 = 256;
        const DYNAMIC_ENTRIES: u64 = 3;
        const ZEROS_AT: u64 = 384;
        const SIZE: u64 = 512;
        const LARGEST_PAGE: u64 = 64 << 10;
        const READ_AND_WRITE: u64 = 6;

        let (word, is_wide) = (self.word_bytes, self.word_bytes == 8);
        let (header_size, segment_size) = if is_wide { (64, 56) } else { (52, 32) };
        let mut file = vec![0x7f, b'E', b'L', b'F', if is_wide { 2 } else { 1 }, 1, 1];
        file.resize(16, 0);
        let put = |file: &mut Vec<u8>, bytes: usize, values: &[u64]| {
            for value in values {
                file.extend_from_slice(&value.to_le_bytes()[..bytes]);
            }
        };
        put(&mut file, 2, &[elf::ET_DYN.0.into(), self.machine.into()]);
        put(&mut file, 4, &[1]);
        put(&mut file, word, &[0, header_size, 0]);
        put(&mut file, 4, &[0]);
        put(&mut file, 2, &[header_size, segment_size, 3, 0, 0, 0]);
        // Without the last, the loader would make the program's stack executable.
        let dynamic_size = DYNAMIC_ENTRIES * 2 * word as u64;
        for (kind, at, size) in
            [(elf::PT_LOAD, 0, SIZE), (elf::PT_DYNAMIC, DYNAMIC_AT, dynamic_size), (elf::PT_GNU_STACK, 0, 0)]
        {
            put(&mut file, 4, &[kind.0.into()]);
            if is_wide {
                put(&mut file, 4, &[READ_AND_WRITE]);
            }
            put(&mut file, word, &[at, at, at, size, size]);
            if !is_wide {
                put(&mut file, 4, &[READ_AND_WRITE]);
            }
            put(&mut file, word, &[LARGEST_PAGE]);
        }
        file.resize(DYNAMIC_AT as usize, 0);
        put(&mut file, word, &[elf::DT_STRTAB.0 as u64, ZEROS_AT, elf::DT_SYMTAB.0 as u64, ZEROS_AT]);
        file.resize(SIZE as usize, 0);
        file
    }
}
