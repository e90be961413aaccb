//! Reads protocol buffers. A generated decoder would refuse a cut file, and hold a whole one in memory.

use super::Fault;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Result<u64, Fault> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let Some(&byte) = bytes.split_off_first() else { return Err(Fault::Cut) };
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Fault::damaged("a number has no end"))
}

fn field<'a>(bytes: &mut &'a [u8]) -> Result<(u64, Value<'a>), Fault> {
    let key = varint(bytes)?;
    let len = match key & 7 {
        VARINT if key >> 3 != 0 => return Ok((key >> 3, Value::Number(varint(bytes)?))),
        FIXED64 => 8,
        FIXED32 => 4,
        DELIMITED => varint(bytes)?,
        _ => return Err(Fault::damaged("a field has no valid type")),
    };
    Ok((key >> 3, Value::Bytes(bytes.split_off(..len as usize).ok_or(Fault::Cut)?)))
}

/// Each field's number and value, up to and with the first fault.
pub(super) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u64, Value<'_>), Fault>> {
    std::iter::from_fn(move || (!message.is_empty()).then(|| field(&mut message).inspect_err(|_| message = &[])))
}

/// The numbers in a message's first `N` fields, by field number. The first element is zero.
pub(super) fn numbers<const N: usize>(message: &[u8]) -> Result<[u64; N], Fault> {
    let mut numbers = [0; N];
    for field in fields(message) {
        if let (index, Value::Number(number)) = field?
            && let Some(slot) = numbers.get_mut(index as usize)
        {
            *slot = number;
        }
    }
    Ok(numbers)
}

impl Value<'_> {
    /// Appends the elements of a repeated field, packed or not.
    pub fn unpack(self, numbers: &mut Vec<u64>) -> Result<(), Fault> {
        match self {
            Self::Number(number) => numbers.push(number),
            Self::Bytes(mut packed) => {
                while !packed.is_empty() {
                    numbers.push(varint(&mut packed)?);
                }
            }
        }
        Ok(())
    }
}
