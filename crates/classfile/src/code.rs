//! Reads a `Code` attribute.

use crate::bytes::{Attribute, Reader};
use crate::error::{Error, Result, require};
use crate::opcode::*;

pub struct Code<'a> {
    pub max_stack: u16,
    pub max_locals: u16,
    pub size: usize,
    pub instructions: Vec<Instruction<'a>>,
    pub handlers: Vec<Handler>,
    pub attributes: Vec<Attribute<'a>>,
}

/// A row of the exception table.
#[derive(Clone, Copy)]
pub struct Handler {
    pub start: u16,
    pub end: u16,
    pub target: u16,
    pub class: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub pc: u16,
    pub opcode: u8,
    /// Without a switch's padding.
    pub operands: &'a [u8],
}

/// How many bytes follow a switch's opcode at `pc` before its operands.
pub fn padding(pc: usize) -> usize {
    3 - pc % 4
}

impl<'a> Instruction<'a> {
    fn parse(input: &mut Reader<'a>, pc: u16) -> Result<Instruction<'a>> {
        let opcode = input.u8()?;
        if matches!(opcode, TABLESWITCH | LOOKUPSWITCH) {
            input.take(padding(pc.into()))?;
        }
        let mut ahead = *input;
        let size = match opcode {
            TABLESWITCH => {
                let (_default, low, high) = (ahead.i32()?, ahead.i32()?, ahead.i32()?);
                require(low <= high)?;
                12 + 4 * (high.abs_diff(low) as usize + 1)
            }
            LOOKUPSWITCH => {
                let (_default, pairs) = (ahead.i32()?, ahead.i32()?);
                8 + 8 * pairs as u32 as usize
            }
            WIDE if ahead.u8()? == IINC => 5,
            16 | 18 | ILOAD..ILOAD_0 | ISTORE..=ASTORE | RET | 188 => 1,
            SIPUSH | LDC_W | 20 | IINC | IFEQ..=JSR | GETSTATIC..=INVOKESTATIC => 2,
            NEW | ANEWARRAY | CHECKCAST | 193 | IFNULL | IFNONNULL => 2,
            WIDE | 197 => 3,
            INVOKEINTERFACE | INVOKEDYNAMIC | GOTO_W | JSR_W => 4,
            202.. => return Err(Error::Malformed),
            _ => 0,
        };
        Ok(Instruction { pc, opcode, operands: input.take(size)? })
    }

    pub fn is_return(&self) -> bool {
        (IRETURN..=RETURN).contains(&self.opcode)
    }

    /// The index in the constant pool of the method that it calls, unless that is chosen dynamically.
    pub fn callee(&self) -> Option<u16> {
        (INVOKEVIRTUAL..=INVOKEINTERFACE).contains(&self.opcode).then(|| Reader(self.operands).u16().ok())?
    }

    /// The slot of the local that it uses, and whether it stores there.
    pub(crate) fn local(&self) -> Option<(u16, bool)> {
        let (opcode, slot) = match (self.opcode, self.operands) {
            (WIDE, &[opcode, high, low, ..]) => (opcode, u16::from_be_bytes([high, low])),
            (ILOAD..ILOAD_0 | ISTORE..=ASTORE | IINC | RET, &[slot, ..]) => (self.opcode, slot.into()),
            (ILOAD_0..=ALOAD_3, _) => (ILOAD, ((self.opcode - ILOAD_0) % 4).into()),
            (ISTORE_0..=ASTORE_3, _) => (ISTORE, ((self.opcode - ISTORE_0) % 4).into()),
            _ => return None,
        };
        Some((slot, (ISTORE..=ASTORE).contains(&opcode)))
    }
}

impl<'a> Code<'a> {
    pub fn parse(attribute: &'a [u8]) -> Result<Code<'a>> {
        let mut input = Reader(attribute);
        let (max_stack, max_locals, bytes) = (input.u16()?, input.u16()?, input.block()?);
        require((1..=u16::MAX as usize).contains(&bytes.len()))?;
        let (mut rest, mut instructions) = (Reader(bytes), Vec::with_capacity(bytes.len() / 2));
        while !rest.0.is_empty() {
            let pc = (bytes.len() - rest.0.len()) as u16;
            let instruction = Instruction::parse(&mut rest, pc)?;
            // It would reach the added locals.
            require(instruction.local().is_none_or(|(slot, _)| slot < max_locals))?;
            instructions.push(instruction);
        }
        let handlers = input.list(|input| {
            let handler = Handler { start: input.u16()?, end: input.u16()?, target: input.u16()?, class: input.u16()? };
            require(handler.start < handler.end).map(|()| handler)
        })?;
        let attributes = input.attributes()?;
        require(input.0.is_empty())?;
        Ok(Code { max_stack, max_locals, size: bytes.len(), instructions, handlers, attributes })
    }
}

/// The pool's index of the field that gets the array which the instruction at `offset` makes, if it does so at once.
pub fn field_of_new_array(code: &[u8], offset: usize) -> Option<u16> {
    const NEWARRAY: u8 = 188;
    const MULTIANEWARRAY: u8 = 197;
    let next = match code.get(offset..)? {
        [NEWARRAY, _, next @ ..]
        | [crate::opcode::ANEWARRAY, _, _, next @ ..]
        | [MULTIANEWARRAY, _, _, _, next @ ..] => next,
        _ => return None,
    };
    match *next {
        [crate::opcode::PUTFIELD | crate::opcode::PUTSTATIC, high, low, ..] => Some(u16::from_be_bytes([high, low])),
        _ => None,
    }
}
