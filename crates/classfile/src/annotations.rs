//! Reads a list of annotations as far as their types.

use crate::bytes::Reader;
use crate::error::{Result, require};

const DEEPEST_NESTING: usize = 16;

/// The indexes of their types' descriptors.
pub fn types(attribute: &[u8]) -> Result<Vec<u16>> {
    Reader(attribute).list(|input| annotation(input, 0))
}

fn annotation(input: &mut Reader, depth: usize) -> Result<u16> {
    let annotation_type = input.u16()?;
    input.list(|input| input.u16().and_then(|_name| skip_value(input, depth)))?;
    Ok(annotation_type)
}

fn skip_value(input: &mut Reader, depth: usize) -> Result<()> {
    require(depth < DEEPEST_NESTING)?;
    match input.u8()? {
        b'@' => annotation(input, depth + 1).map(drop),
        b'[' => input.list(|input| skip_value(input, depth + 1)).map(drop),
        b'e' => input.take(4).map(drop),
        _ => input.take(2).map(drop),
    }
}
