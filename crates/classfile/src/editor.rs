//! Collects what is to be inserted into one method.

use std::collections::BTreeMap;

use crate::assembler::{Assembler, Local, Snippet};
use crate::bytes::Reader;
use crate::code::{Code, Instruction};
use crate::descriptor::Type;
use crate::frames::{self, Value};
use crate::method::{Header, Method};
use crate::pool::Pool;

/// Where inserted code runs. It must leave the stack as it found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Once, at the start. It must set every added local.
    Entry,
    /// Before each return, with the result on the stack.
    Return,
    /// When an exception leaves the method, with the exception on the stack. In a constructor this misses what the
    /// call of `super` or `this` throws.
    Unwind,
    /// At the start of each of the method's own exception handlers. Code in a handler that covers itself would keep
    /// the JIT from compiling the method, so there it follows the covered part.
    Catch,
    /// On every path to the instruction at this offset.
    Before(u16),
    /// When the instruction at this offset, which must not be a jump, completes.
    After(u16),
}

pub struct Editor<'a> {
    pub(crate) header: &'a Header,
    pub(crate) method: &'a Method<'a>,
    pub(crate) code: &'a Code<'a>,
    pub(crate) pool: &'a mut Pool,
    pub(crate) locals: Vec<Value>,
    pub(crate) snippets: BTreeMap<Place, Snippet>,
}

impl<'a> Editor<'a> {
    pub fn method(&self) -> &'a Method<'a> {
        self.method
    }

    pub fn instructions(&self) -> &'a [Instruction<'a>] {
        &self.code.instructions
    }

    pub fn has_handlers(&self) -> bool {
        !self.code.handlers.is_empty()
    }

    /// The offsets at which source lines start, in order, with those lines.
    pub fn lines(&self) -> Vec<(u16, u16)> {
        let tables = self.code.attributes.iter().filter(|table| self.pool.utf8(table.0) == Ok(b"LineNumberTable"));
        let rows = tables.filter_map(|table| Reader(table.1).list(|row| Ok((row.u16()?, row.u16()?))).ok());
        let mut lines: Vec<_> = rows.flatten().collect();
        lines.sort_unstable();
        lines
    }

    pub fn pool(&self) -> &Pool {
        self.pool
    }

    pub fn add_local(&mut self, declared: Type) -> Local {
        // A slot that wraps around is never written out: the number of locals does not fit either.
        let slot = self.code.max_locals.wrapping_add(frames::slots(&self.locals) as u16);
        self.locals.push(Value::of(declared, self.pool));
        Local::new(slot, declared)
    }

    /// Appends to the code at `place`.
    pub fn at(&mut self, place: Place) -> Assembler<'_> {
        Assembler { snippet: self.snippets.entry(place).or_default(), pool: self.pool }
    }

    /// Has a class of the constant pool loaded at `place`, without initialising it, if the class file is of Java 5 or later.
    pub fn resolve_class(&mut self, place: Place, class: u16) {
        if self.header.major >= 49 {
            self.at(place).constant(class).pop();
        }
    }

    pub(crate) fn inserted(&self, place: Place) -> &[u8] {
        self.snippets.get(&place).map_or(&[], |snippet| &snippet.bytes)
    }
}
