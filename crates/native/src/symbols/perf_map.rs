//! The names that a JIT writes to `/tmp/perf-PID.map`: lines of `START SIZE name`, in hexadecimal.

use std::collections::BTreeMap;

/// Beyond these, names are cut and new code goes unnamed.
const LONGEST_NAME: usize = 512;
const MOST_FUNCTIONS: usize = 1 << 21;

#[derive(Default)]
pub struct PerfMap {
    /// By start address, with the end address.
    functions: BTreeMap<u64, (u64, String)>,
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let mut fields = line.trim().splitn(3, ' ');
    let mut hex = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (start, size) = (hex()?, hex()?);
    Some((start, start.checked_add(size)?, fields.next()?.trim()))
}

impl PerfMap {
    /// Takes in the whole lines of `text`, and returns how many bytes they were. Newer code replaces what it overlaps.
    pub fn extend(&mut self, text: &[u8]) -> usize {
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        for (start, end, name) in String::from_utf8_lossy(&text[..whole]).lines().filter_map(parse_line) {
            while let Some((&old, _)) =
                self.functions.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
            {
                self.functions.remove(&old);
            }
            if self.functions.len() < MOST_FUNCTIONS {
                self.functions.insert(start, (end, name.chars().take(LONGEST_NAME).collect()));
            }
        }
        whole
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reused_addresses_and_a_line_still_being_written() {
        let mut map = PerfMap::default();
        let text = b"100 20 old\nnonsense\n0x110 0x20 new name\n200 10 unfini";
        assert_eq!(map.extend(text), text.len() - "200 10 unfini".len());
        let names = [0x100, 0x12f, 0x130, 0x200].map(|address| map.name_at(address));
        assert_eq!(names, [None, Some("new name"), None, None]);
    }
}
