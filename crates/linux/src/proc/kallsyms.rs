//! The names of the kernel's functions.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// Empty where `kptr_restrict` hides the addresses.
#[derive(Default)]
pub struct KernelSymbols {
    text: String,
    /// Start addresses in order, with where their names lie in `text`.
    functions: Vec<(u64, Range<u32>)>,
}

impl KernelSymbols {
    pub fn load() -> Self {
        File::open("/proc/kallsyms")
            .map(|file| Self::parse(BufReader::with_capacity(1 << 16, file)))
            .unwrap_or_default()
    }

    fn parse(mut lines: impl BufRead) -> Self {
        let (mut symbols, mut line) = (Self::default(), Vec::new());
        while lines.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            symbols.add(&line);
            line.clear();
        }
        symbols.functions.sort_by_key(|(address, _)| *address);
        symbols
    }

    /// A line has sixteen hexadecimal digits, a type and a name. A short command waits for all of them to be read.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (digits, [b' ', b't' | b'T' | b'w' | b'W', b' ', rest @ ..]) = line.split_first_chunk::<16>()? else {
            return None;
        };
        // Padding before each function has a symbol of its own.
        let rest = Some(rest.trim_ascii_end()).filter(|rest| !rest.starts_with(b"__pfx_"))?;
        let name = if rest.ends_with(b"]") { rest.split(|&byte| byte == b'\t').next()? } else { rest };
        let address = digits.iter().fold(0, |sum, digit| sum << 4 | u64::from((digit & 15) + 9 * (digit >> 6 & 1)));
        let start = self.text.len() as u32;
        self.text.push_str(str::from_utf8(name).ok().filter(|_| address != 0)?);
        self.functions.push((address, start..self.text.len() as u32));
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn has(&self, name: &str, address: u64) -> bool {
        let mut there = self.functions.iter().filter(|(start, _)| *start == address);
        there.any(|(_, known)| &self.text[known.start as usize..known.end as usize] == name)
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        // The file gives no sizes. Past this distance the address is in code that has no symbol.
        const LONGEST_FUNCTION: u64 = 1 << 17;
        let (start, name) = self.functions[..self.functions.partition_point(|(start, _)| *start <= address)].last()?;
        (address - start < LONGEST_FUNCTION).then(|| &self.text[name.start as usize..name.end as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_addresses_in_functions() {
        let lines = "0000000000002af0 t second\t[module]\n0000000000001000 T first\n0000000000001800 D data\n";
        let symbols = KernelSymbols::parse(lines.as_bytes());
        let names = [0xfff, 0x2aef, 0x2af0, 0x100_0000].map(|address| symbols.name(address));
        assert_eq!(names, [None, Some("first"), Some("second"), None]);
        assert!(KernelSymbols::parse("0000000000000000 T hidden\n".as_bytes()).is_empty());
    }
}
