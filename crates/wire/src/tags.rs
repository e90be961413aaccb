//! What a program says through the tagging API.

use crate::record::Decoder;
use crate::{Encoder, Head, Kind};

/// A native scope is two words on the stack: this, exclusive-or the first word's own address, and then the tag.
/// Programs are built with it, so it never changes.
pub const SCOPE_MAGIC: u64 = 0x6173_6372_6962_6521;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TagFact {
    Defined {
        parent: u64,
        level: String,
        name: String,
    },
    /// Machine code at these addresses belongs to it.
    Code {
        start: u64,
        size: u64,
    },
    /// These lines of a Java class belong to it.
    Lines {
        class: String,
        first: u64,
        last: u64,
    },
    Rows(u64),
    /// It is now the innermost open scope of a Java thread. The tag 0 is none.
    Current,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagMessage {
    pub tag: u64,
    pub tid: u32,
    pub time: u64,
    pub fact: TagFact,
}

impl TagMessage {
    /// Calls `send` with the record's head, the size of its body, and what writes that.
    pub fn encode<T>(&self, send: impl FnOnce(&Head, usize, &dyn Fn(&mut Encoder)) -> T) -> T {
        let (detail, text, [first, second], level) = match &self.fact {
            TagFact::Defined { parent, level, name } => (0, &**name, [*parent, 0], &**level),
            TagFact::Code { start, size } => (1, "", [*start, *size], ""),
            TagFact::Lines { class, first, last } => (2, &**class, [*first, *last], ""),
            TagFact::Rows(rows) => (3, "", [*rows, 0], ""),
            TagFact::Current => (4, "", [0, 0], ""),
        };
        let numbers = [self.tid.into(), self.time, first, second, level.len() as u64];
        send(&Head { kind: Kind::Tag, value: self.tag, detail, text }, size_of_val(&numbers) + level.len(), &|body| {
            body.numbers(&numbers);
            body.raw(level.as_bytes());
        })
    }

    pub(crate) fn decode(tag: u64, detail: u64, text: String, body: &mut Decoder) -> Option<Self> {
        let (tid, time, first, second) = (body.small_number()?, body.number()?, body.number()?, body.number()?);
        let fact = match detail {
            0 => TagFact::Defined { parent: first, level: String::from_utf8_lossy(body.bytes()?).into(), name: text },
            1 => TagFact::Code { start: first, size: second },
            2 => TagFact::Lines { class: text, first, last: second },
            3 => TagFact::Rows(first),
            4 => TagFact::Current,
            _ => return None,
        };
        Some(Self { tag, tid, time, fact })
    }
}
