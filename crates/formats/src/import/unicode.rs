//! Text files as editors and shells save them.

use std::io::{BufRead, BufReader, Cursor, Read};

use super::{Fault, limits};

/// The input as UTF-8 without a byte-order mark.
pub(super) fn to_utf8<'a>(input: impl Read + 'a) -> Result<Box<dyn BufRead + 'a>, Fault> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    let unit: fn([u8; 2]) -> u16 = match input.fill_buf()? {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        [0xef, 0xbb, 0xbf, ..] => {
            input.consume(3);
            return Ok(Box::new(input));
        }
        _ => return Ok(Box::new(input)),
    };
    let bytes = limits::read_all(input)?;
    let units = bytes[2..].as_chunks().0.iter().map(|&pair| unit(pair));
    let text: String = char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    Ok(Box::new(Cursor::new(text)))
}
