//! Stack map frames, expanded so that each stands alone.

use crate::bytes::{Reader, Write};
use crate::descriptor::Type;
use crate::error::{Error, Result, fit};
use crate::pool::Pool;

/// A verification type. A long or a double is one of these, and two slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// One that its tag describes in full.
    Plain(u8),
    Object(u16),
    /// Made by the `new` at this offset.
    Uninitialized(u16),
}

impl Value {
    pub const TOP: Value = Value::Plain(0);
    pub const UNINITIALIZED_THIS: Value = Value::Plain(6);
    const DOUBLE: Value = Value::Plain(3);
    const LONG: Value = Value::Plain(4);

    pub fn of(declared: Type, pool: &mut Pool) -> Value {
        match (declared.class(), declared.0) {
            (Some(class), _) => Value::Object(pool.add_class(class)),
            (_, b"F") => Value::Plain(2),
            (_, b"D") => Value::DOUBLE,
            (_, b"J") => Value::LONG,
            _ => Value::Plain(1),
        }
    }

    fn parse(input: &mut Reader) -> Result<Value> {
        match input.u8()? {
            tag @ ..=6 => Ok(Value::Plain(tag)),
            7 => input.u16().map(Value::Object),
            8 => input.u16().map(Value::Uninitialized),
            _ => Err(Error::Malformed),
        }
    }

    fn write(&self, output: &mut Vec<u8>) {
        let (tag, number) = match *self {
            Value::Plain(tag) => (tag, None),
            Value::Object(class) => (7, Some(class)),
            Value::Uninitialized(offset) => (8, Some(offset)),
        };
        output.push(tag);
        output.u16s(number.as_slice());
    }
}

pub fn slots(values: &[Value]) -> usize {
    values.len() + values.iter().filter(|value| matches!(**value, Value::LONG | Value::DOUBLE)).count()
}

pub struct Frame {
    pub pc: u16,
    pub locals: Vec<Value>,
    pub stack: Vec<Value>,
}

/// Expanded frames take room in proportion to their number times the locals. No compiler's method comes near this.
pub const MOST_VALUES: usize = 1 << 22;

/// Reads a `StackMapTable`, given the locals at the method's start.
pub fn parse(attribute: &[u8], mut locals: Vec<Value>) -> Result<Vec<Frame>> {
    let (mut next_pc, mut values) = (0u32, 0);
    Reader(attribute).list(|input| {
        let kind = input.u8()?;
        let distance = match kind {
            ..128 => u16::from(kind % 64),
            128..247 => return Err(Error::Malformed),
            _ => input.u16()?,
        };
        let mut stack = Vec::new();
        match kind {
            64..128 | 247 => stack.push(Value::parse(input)?),
            248..=251 => locals.truncate(locals.len().checked_sub(251 - kind as usize).ok_or(Error::Malformed)?),
            252..255 => {
                for _ in 251..kind {
                    locals.push(Value::parse(input)?);
                }
            }
            255 => {
                locals = input.list(Value::parse)?;
                stack = input.list(Value::parse)?;
            }
            _ => {}
        }
        let pc = u16::try_from(next_pc + u32::from(distance)).map_err(|_| Error::Malformed)?;
        next_pc = u32::from(pc) + 1;
        values += locals.len();
        if values > MOST_VALUES { Err(Error::TooLarge) } else { Ok(Frame { pc, locals: locals.clone(), stack }) }
    })
}

/// Writes a `StackMapTable` of frames in ascending order.
pub fn write(frames: &[Frame]) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    output.count(frames.len())?;
    let mut previous: Option<&Frame> = None;
    for frame in frames {
        let distance = fit(i32::from(frame.pc) - previous.map_or(0, |previous| i32::from(previous.pc) + 1))?;
        let is_short = previous.is_some_and(|previous| previous.locals == frame.locals) && frame.stack.len() <= 1;
        output.push(if is_short { [251, 247][frame.stack.len()] } else { 255 });
        output.u16s(&[distance]);
        if !is_short {
            output.count(frame.locals.len())?;
            for value in &frame.locals {
                value.write(&mut output);
            }
            output.count(frame.stack.len())?;
        }
        for value in &frame.stack {
            value.write(&mut output);
        }
        previous = Some(frame);
    }
    Ok(output)
}
