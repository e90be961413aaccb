//! HotSpot's compressed streams of numbers.

pub(crate) struct Stream<'a> {
    bytes: &'a [u8],
    /// From JDK 20 on, the encoding avoids zero bytes.
    excluded: u8,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], jdk_version: u64) -> Self {
        Self { bytes, excluded: (jdk_version >= 20).into() }
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// The UNSIGNED5 encoding of Pack200: up to five bytes, of which all but the last are 192 or more.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for position in 0..5 {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excluded)?) << (6 * position));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    /// A method's line table, as pairs of bytecode index and line in the order of the former.
    pub fn line_table(mut self) -> Vec<(u16, u32)> {
        let (mut index, mut line) = (0i32, 0i32);
        let entries = std::iter::from_fn(|| {
            let (index_step, line_step) = match self.byte()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                packed => (i32::from(packed >> 3), i32::from(packed & 7)),
            };
            (index, line) = (index.wrapping_add(index_step), line.wrapping_add(line_step));
            Some((u16::try_from(index).ok()?, u32::try_from(line).ok()?))
        });
        let mut table: Vec<_> = entries.collect();
        table.sort_by_key(|&(index, _)| index);
        table.shrink_to_fit();
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings() {
        assert_eq!(Stream::new(&[191], 17).unsigned(), Some(191));
        assert_eq!(Stream::new(&[200, 3], 17).unsigned(), Some(392));
        assert_eq!(Stream::new(&[201, 4], 21).unsigned(), Some(392));
        assert_eq!(Stream::new(&[0], 21).unsigned(), None);
        assert_eq!(Stream::new(&[200], 17).unsigned(), None);
    }

    #[test]
    fn lines_go_backwards_in_a_loop() {
        let bytes = [0xff, 0, 40, 4 << 3 | 1, 0xff, 12, 1, 0, 9];
        assert_eq!(Stream::new(&bytes, 17).line_table(), [(0, 20), (4, 21), (10, 20)]);
    }
}
