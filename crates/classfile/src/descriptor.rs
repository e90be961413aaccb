//! The types of parameters and results.

use crate::error::{Error, Result, require};

/// A type as a descriptor spells it, such as `I`, `[J` or `Ljava/lang/String;`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type<'a>(pub &'a [u8]);

impl<'a> Type<'a> {
    pub const INT: Type<'static> = Type(b"I");
    pub const LONG: Type<'static> = Type(b"J");
    pub const OBJECT: Type<'static> = Type(b"Ljava/lang/Object;");

    /// How many slots a value takes on the stack and among the locals.
    pub fn size(self) -> u16 {
        match self.0 {
            b"V" => 0,
            b"J" | b"D" => 2,
            _ => 1,
        }
    }

    /// A reference type's name in the constant pool.
    pub(crate) fn class(self) -> Option<&'a [u8]> {
        match self.0 {
            [b'L', name @ .., b';'] => Some(name),
            [b'[', ..] => Some(self.0),
            _ => None,
        }
    }

    /// The distance from an opcode for ints, such as `iload`, to its sibling for this type.
    pub(crate) fn opcode_offset(self) -> u8 {
        match self.0 {
            b"J" => 1,
            b"F" => 2,
            b"D" => 3,
            [_] => 0,
            _ => 4,
        }
    }

    fn split_off(text: &mut &'a [u8]) -> Result<Type<'a>> {
        let dimensions = text.iter().take_while(|&&byte| byte == b'[').count();
        let last = match text.get(dimensions) {
            Some(b'L') => text.iter().position(|&byte| byte == b';'),
            Some(letter) if b"ZBCSIJFD".contains(letter) => Some(dimensions),
            _ => None,
        };
        last.and_then(|last| text.split_off(..=last)).map(Type).ok_or(Error::Malformed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor<'a> {
    pub parameters: Vec<Type<'a>>,
    pub result: Type<'a>,
}

impl<'a> Descriptor<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Descriptor<'a>> {
        let mut text = text.strip_prefix(b"(").ok_or(Error::Malformed)?;
        let mut parameters = Vec::new();
        while !text.starts_with(b")") {
            parameters.push(Type::split_off(&mut text)?);
        }
        let result = Type(&text[1..]);
        require(parameters.len() <= 255 && (result.0 == b"V" || Type::split_off(&mut &text[1..])? == result))?;
        Ok(Descriptor { parameters, result })
    }

    /// The slots of all parameters, without `this`.
    pub fn size(&self) -> u16 {
        self.parameters.iter().map(|parameter| parameter.size()).sum()
    }
}
