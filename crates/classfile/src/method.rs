//! A method as its class declares it.

use std::borrow::Cow;

use crate::bytes::Reader;
use crate::descriptor::Descriptor;
use crate::error::Result;
use crate::pool::{self, Pool};

/// The flags of classes, fields and methods.
pub mod access {
    pub const STATIC: u16 = 0x8;
    pub const BRIDGE: u16 = 0x40;
    pub const NATIVE: u16 = 0x100;
    pub const SYNTHETIC: u16 = 0x1000;
}

/// What editing a method needs to know of its class.
pub(crate) struct Header {
    pub major: u16,
    pub this: u16,
    pub name: String,
    pub superclass: Option<String>,
}

pub struct Method<'a> {
    pub name: String,
    pub(crate) descriptor: Vec<u8>,
    /// The flags, and the indexes of the name and the descriptor.
    pub(crate) declaration: [u16; 3],
    pub(crate) attributes: Vec<(u16, Cow<'a, [u8]>)>,
    /// The position of `Code` among the attributes.
    pub(crate) code: Option<usize>,
}

impl<'a> Method<'a> {
    pub(crate) fn parse(input: &mut Reader<'a>, pool: &Pool) -> Result<Method<'a>> {
        let declaration = [input.u16()?, input.u16()?, input.u16()?];
        let (name, descriptor) = (pool.text(declaration[1])?.into_owned(), pool.utf8(declaration[2])?.to_vec());
        Descriptor::parse(&descriptor)?;
        let attributes = Vec::from_iter(input.attributes()?.into_iter().map(|(name, content)| (name, content.into())));
        let code = attributes.iter().position(|attribute| pool.utf8(attribute.0) == Ok(b"Code"));
        Ok(Method { name, descriptor, declaration, attributes, code })
    }

    /// Whether it has any of these [`access`] flags.
    pub fn is(&self, flags: u16) -> bool {
        self.declaration[0] & flags != 0
    }

    pub fn is_constructor(&self) -> bool {
        self.name == "<init>"
    }

    pub fn has_code(&self) -> bool {
        self.code.is_some()
    }

    pub fn descriptor(&self) -> Cow<'_, str> {
        pool::decode(&self.descriptor)
    }

    pub fn signature(&self) -> Descriptor<'_> {
        Descriptor::parse(&self.descriptor).expect("it was parsed with the class")
    }

    /// The number of parameters, without `this`.
    pub fn arity(&self) -> usize {
        self.signature().parameters.len()
    }
}
