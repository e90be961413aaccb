//! The constant pool. Entries are only added, so every index in the class stays valid.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::bytes::{Reader, Write};
use crate::error::{Error, Result, require};

const UTF8: u8 = 1;
const INTEGER: u8 = 3;
const LONG: u8 = 5;
const DOUBLE: u8 = 6;
const CLASS: u8 = 7;
const FIELD: u8 = 9;
const METHOD: u8 = 10;
const INTERFACE_METHOD: u8 = 11;
const NAME_AND_TYPE: u8 = 12;

pub struct Pool {
    bytes: Vec<u8>,
    /// Where each entry starts. Index 0 and the second half of a long or double have none.
    starts: Vec<Option<u32>>,
    added: BTreeMap<Vec<u8>, u16>,
    /// Set once an entry did not fit. Writing the class then fails, so adding need not.
    is_overfull: bool,
}

/// A field or a method, as an instruction names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    pub class: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub descriptor: Cow<'a, str>,
}

/// Decodes the JVM's modified UTF-8, which spells NUL and supplementary characters in its own way.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let characters = bytes.chunk_by(|_, next| next & 0xc0 == 0x80);
    let units = characters.map(|bytes| match bytes {
        [first, rest @ ..] if !rest.is_empty() => {
            rest.iter().fold(u16::from(first & 0x1f), |unit, byte| unit << 6 | u16::from(byte & 0x3f))
        }
        _ => bytes[0].into(),
    });
    char::decode_utf16(units).map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

impl Pool {
    /// `bytes` start with the count of entries.
    pub fn from_bytes(bytes: &[u8]) -> Result<Pool> {
        Pool::parse(&mut Reader(bytes))
    }

    pub(crate) fn parse(input: &mut Reader) -> Result<Pool> {
        let count = input.u16()? as usize;
        let (first, mut starts) = (*input, vec![None]);
        while starts.len() < count {
            starts.push(Some(input.since(first).len() as u32));
            let size = match input.u8()? {
                UTF8 => input.u16()? as usize,
                CLASS | 8 | 16 | 19 | 20 => 2,
                15 => 3,
                INTEGER | 4 | FIELD..=NAME_AND_TYPE | 17 | 18 => 4,
                LONG | DOUBLE => {
                    starts.push(None);
                    8
                }
                _ => return Err(Error::Malformed),
            };
            input.take(size)?;
        }
        require(starts.len() == count)?;
        Ok(Pool { bytes: input.since(first).to_vec(), starts, added: BTreeMap::new(), is_overfull: false })
    }

    pub(crate) fn write(&self, output: &mut Vec<u8>) -> Result<()> {
        if self.is_overfull {
            return Err(Error::TooLarge);
        }
        output.count(self.starts.len())?;
        output.extend(&self.bytes);
        Ok(())
    }

    /// The content of an entry that has one of `tags`.
    fn entry(&self, index: u16, tags: &[u8]) -> Result<Reader<'_>> {
        let start = self.starts.get(index as usize).copied().flatten().ok_or(Error::Malformed)?;
        let mut entry = Reader(&self.bytes[start as usize..]);
        require(tags.contains(&entry.u8()?)).map(|()| entry)
    }

    pub(crate) fn utf8(&self, index: u16) -> Result<&[u8]> {
        let mut entry = self.entry(index, &[UTF8])?;
        let size = entry.u16()?;
        entry.take(size as usize)
    }

    pub(crate) fn text(&self, index: u16) -> Result<Cow<'_, str>> {
        self.utf8(index).map(decode)
    }

    pub fn class_name(&self, index: u16) -> Result<Cow<'_, str>> {
        self.text(self.entry(index, &[CLASS])?.u16()?)
    }

    /// The index of the class of a field or a method.
    pub fn class_of(&self, member: u16) -> Result<u16> {
        self.entry(member, &[FIELD, METHOD, INTERFACE_METHOD])?.u16()
    }

    pub fn member(&self, index: u16) -> Result<Member<'_>> {
        let mut entry = self.entry(index, &[FIELD, METHOD, INTERFACE_METHOD])?;
        let class = self.class_name(entry.u16()?)?;
        let mut entry = self.entry(entry.u16()?, &[NAME_AND_TYPE])?;
        Ok(Member { class, name: self.text(entry.u16()?)?, descriptor: self.text(entry.u16()?)? })
    }

    /// Replaces a piece of text wherever it occurs.
    pub(crate) fn replace(&mut self, from: &str, to: &str) {
        for index in 0..self.starts.len() as u16 {
            if let Ok(text) = self.text(index).map(Cow::into_owned)
                && text.contains(from)
                && let Some(start) = self.starts[index as usize]
            {
                let (old_size, text) = (self.utf8(index).map_or(0, <[u8]>::len), text.replace(from, to));
                self.is_overfull |= text.len() > u16::MAX as usize;
                let entry = (text.len() as u16).to_be_bytes().into_iter().chain(text.bytes());
                self.bytes.splice(start as usize + 1..start as usize + 3 + old_size, entry);
                for start in self.starts[index as usize + 1..].iter_mut().flatten() {
                    *start = *start - old_size as u32 + text.len() as u32;
                }
            }
        }
        self.added.clear();
    }

    fn add(&mut self, tag: u8, parts: &[&[u8]]) -> u16 {
        let entry = [&[tag][..], &parts.concat()].concat();
        if let Some(&index) = self.added.get(&entry) {
            return index;
        }
        if self.starts.len() >= u16::MAX as usize {
            self.is_overfull = true;
            return 0;
        }
        let index = self.starts.len() as u16;
        self.starts.push(Some(self.bytes.len() as u32));
        self.bytes.extend(&entry);
        self.added.insert(entry, index);
        index
    }

    pub(crate) fn add_utf8(&mut self, text: &[u8]) -> u16 {
        self.is_overfull |= text.len() > u16::MAX as usize;
        self.add(UTF8, &[&(text.len() as u16).to_be_bytes(), text])
    }

    pub(crate) fn add_integer(&mut self, value: i32) -> u16 {
        self.add(INTEGER, &[&value.to_be_bytes()])
    }

    pub(crate) fn add_class(&mut self, name: &[u8]) -> u16 {
        let name = self.add_utf8(name);
        self.add(CLASS, &[&name.to_be_bytes()])
    }

    /// Adds a method of a class, or a field. The descriptor tells which.
    pub(crate) fn add_member(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        let [name, type_index] = [name, descriptor].map(|text| self.add_utf8(text.as_bytes()).to_be_bytes());
        let parts = [self.add_class(class.as_bytes()), self.add(NAME_AND_TYPE, &[&name, &type_index])];
        let tag = if descriptor.starts_with('(') { METHOD } else { FIELD };
        self.add(tag, &[&parts[0].to_be_bytes(), &parts[1].to_be_bytes()])
    }
}
