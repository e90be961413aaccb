//! Reads strings, dictionaries and attributes. The program runs on meanwhile, so any of them may be half changed.

use ascribe_native::Memory;

use super::layout::Layout;

const LONGEST_STRING: u64 = 4096;
const LONGEST_BYTES: u64 = 1 << 20;
const MOST_ENTRIES: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
}

pub struct Entry {
    /// Zero where all keys are strings.
    pub hash: u64,
    key: u64,
    pub value: u64,
}

impl Objects<'_> {
    pub fn pointer(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.pointer(object.wrapping_add(offset))
    }

    /// A word of the object's body, which is the same for builds with and without the GIL.
    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.u64(object.wrapping_add(self.layout.object_header + offset))
    }

    pub fn string(&self, object: u64) -> Option<String> {
        let Layout { minor, is_free_threaded, ascii_header, .. } = *self.layout;
        let length = self.word(object, 0).filter(|&length| length <= LONGEST_STRING)?;
        let state = self.word(object, 16)? >> if is_free_threaded && minor >= 14 { 8 } else { 2 };
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let header = ascii_header
            + if is_ascii {
                0
            } else if minor >= 12 {
                16
            } else {
                24
            };
        let bytes = self.memory.bytes(object.wrapping_add(header), length as usize * width)?;
        let character =
            |bytes: &[u8]| char::from_u32(bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte)));
        Some(bytes.chunks(width).map(|bytes| character(bytes).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }

    /// As much as can be read, and whether that is all.
    pub fn bytes(&self, object: u64) -> Option<(Vec<u8>, bool)> {
        let length = self.word(object, 0).filter(|&length| length <= LONGEST_BYTES)? as usize;
        let bytes = self.memory.up_to(object.wrapping_add(self.layout.object_header + 16), length);
        let is_whole = bytes.len() == length;
        Some((bytes, is_whole))
    }

    /// The first `most`. With `values`, the keys are shared, and each value lies there.
    fn entries_of(&self, keys: u64, values: Option<u64>, most: u64) -> Option<Vec<Entry>> {
        let field = |offset: u64| self.memory.u64(keys.wrapping_add(offset));
        let (first, count, has_hashes) = if self.layout.minor <= 10 {
            let size = field(8).filter(|&size| size <= 1 << 30)?;
            let index_width = if size <= 0xff {
                1
            } else if size <= 0xffff {
                2
            } else {
                4
            };
            (40 + size * index_width, field(32)?, true)
        } else {
            let [_, log2_index_bytes, kind, ..] = field(8)?.to_le_bytes();
            (32 + (1 << log2_index_bytes.min(32)), field(24)?, kind == 0)
        };
        let words = if has_hashes { 3 } else { 2 };
        let bytes = self.memory.bytes(keys.wrapping_add(first), count.min(most) as usize * words * 8)?;
        let mut entries = Vec::new();
        for (index, entry) in (0..).zip(bytes.as_chunks().0.chunks(words)) {
            let mut words = entry.iter().rev().map(|word| u64::from_le_bytes(*word));
            let (own_value, key, hash) = (words.next()?, words.next()?, words.next().unwrap_or(0));
            let value = values.map_or(Some(own_value), |values| self.pointer(values, 8 * index)).unwrap_or(0);
            if key != 0 && value != 0 {
                entries.push(Entry { hash, key, value });
            }
        }
        Some(entries)
    }

    fn first_value(&self, values: u64) -> u64 {
        values.wrapping_add(if self.layout.minor >= 13 { 8 } else { 0 })
    }

    fn first_entries(&self, dictionary: u64, most: u64) -> Option<Vec<Entry>> {
        let values = self.word(dictionary, 24).filter(|&values| values != 0).map(|it| self.first_value(it));
        self.entries_of(self.word(dictionary, 16)?, values, most)
    }

    pub fn entries(&self, dictionary: u64) -> Option<Vec<Entry>> {
        self.first_entries(dictionary, MOST_ENTRIES)
    }

    fn find(&self, entries: Vec<Entry>, name: &str) -> Option<u64> {
        let is_named =
            |key| self.word(key, 0) == Some(name.len() as u64) && self.string(key).is_some_and(|it| it == name);
        entries.into_iter().find(|entry| is_named(entry.key)).map(|entry| entry.value)
    }

    pub fn item(&self, dictionary: u64, name: &str) -> Option<u64> {
        self.find(self.entries(dictionary)?, name)
    }

    /// Of the module that has these globals. It is among the first.
    pub fn module_name(&self, globals: u64) -> Option<String> {
        self.string(self.find(self.first_entries(globals, 8)?, "__name__")?)
    }

    pub fn module_globals(&self, module: u64) -> Option<u64> {
        self.word(module, 0)
    }

    /// Of an instance of a class that is written in Python.
    pub fn attribute(&self, instance: u64, name: &str) -> Option<u64> {
        const DICTIONARY_OFFSET: u64 = 272;
        let Layout { minor, is_free_threaded, object_header, .. } = *self.layout;
        let class = self.pointer(instance, object_header - 8)?;
        let before = |words: u64| self.memory.pointer(instance.wrapping_sub(8 * words));
        let (dictionary, values) = match minor {
            ..=10 => (self.pointer(instance, self.word(class, DICTIONARY_OFFSET)?), None),
            11 => (before(3), before(4)),
            12 => (before(3).filter(|it| it & 1 == 0), before(3).map(|it| it.wrapping_add(1))),
            _ => (before(if is_free_threaded { 1 } else { 3 }), Some(instance.wrapping_add(object_header))),
        };
        if let Some(dictionary) = dictionary {
            return self.item(dictionary, name);
        }
        let shared_keys = self.word(class, if minor == 11 { 856 } else { 864 })?;
        self.find(self.entries_of(shared_keys, Some(self.first_value(values?)), MOST_ENTRIES)?, name)
    }
}
