//! From an offset in bytecode to a line, by the three formats that code has had for its table.

/// Offsets in bytes at which a line starts to hold, in order. Zero stands for no line.
pub struct Lines(Vec<(u32, u32)>);

/// Six bits at a time, the lowest first.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (index, &byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

impl Lines {
    /// Of a table that is not whole, the rest has no lines.
    pub fn parse(minor: u8, table: &[u8], first_line: u32, is_whole: bool) -> Self {
        let mut starts = vec![(0, first_line)];
        let (mut offset, mut line) = (0u32, i64::from(first_line));
        let mut start = |offset: u32, line: Option<i64>| {
            let line = line.and_then(|line| u32::try_from(line).ok()).unwrap_or(0);
            if starts.last().is_none_or(|&(_, last)| last != line) {
                starts.push((offset, line));
            }
        };
        match minor {
            ..=9 => {
                for &[bytes, change] in table.as_chunks().0 {
                    offset += u32::from(bytes);
                    line += i64::from(change as i8);
                    start(offset, Some(line));
                }
            }
            10 => {
                for &[bytes, change] in table.as_chunks().0 {
                    let has_line = change as i8 != i8::MIN;
                    line += if has_line { i64::from(change as i8) } else { 0 };
                    start(offset, has_line.then_some(line));
                    offset += u32::from(bytes);
                }
            }
            // Only an entry's first byte has the highest bit set.
            _ => {
                for entry in table.chunk_by(|_, next| next & 128 == 0) {
                    let kind = entry[0] >> 3 & 15;
                    line += match kind {
                        13 | 14 => signed_number(&entry[1..]),
                        10..=12 => i64::from(kind) - 10,
                        _ => 0,
                    };
                    start(offset, (kind != 15).then_some(line));
                    offset += 2 * (u32::from(entry[0] & 7) + 1);
                }
            }
        }
        if !is_whole {
            start(offset, None);
        }
        Self(starts)
    }

    pub fn at(&self, offset: u32) -> u32 {
        self.0[self.0.partition_point(|&(start, _)| start <= offset) - 1].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_its_lines() {
        let lines =
            |minor, table: &[u8], is_whole| [0, 2, 4, 6].map(|it| Lines::parse(minor, table, 10, is_whole).at(it));
        assert_eq!(lines(9, &[0, 1, 4, 2, 2, 0xff], true), [11, 11, 13, 12]);
        assert_eq!(lines(10, &[4, 1, 2, 0x80, 2, 0xff], true), [11, 11, 0, 10]);
        // Two instructions a line further, one without a line, and one 70 lines further.
        let table = [0x80 | 11 << 3 | 1, 0, 0, 0x80 | 15 << 3, 0x80 | 13 << 3, 64 | 12, 2];
        assert_eq!(lines(11, &table, true), [11, 11, 0, 81]);
        assert_eq!(lines(11, &table[..3], false), [11, 11, 0, 0]);
    }
}
