//! One chunk. Its events are walked from the start, and not found by the header's offsets, which a cut chunk lacks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Fault;
use super::types::{Class, Cursor, Field, Layout, Text, Types};

pub(super) const MAGIC: &[u8] = b"FLR\0";
pub(super) const HEADER_BYTES: usize = 68;
const METADATA: u64 = 0;
const CONSTANTS: u64 = 1;
/// No field that is read lies further back.
const FIELDS: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// Nothing while the chunk is being written.
    pub size: Option<u64>,
    pub is_finished: bool,
    pub started: i64,
    start_ticks: u64,
    nanoseconds_per_tick: f64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        match *bytes.strip_prefix(MAGIC).ok_or(Fault::Cut)? {
            [0, 1 | 2, ..] | [] | [_] | [_, _] | [_, _, _] => {}
            [major_high, major, minor_high, minor, ..] => {
                let [major, minor] = [[major_high, major], [minor_high, minor]].map(u16::from_be_bytes);
                let writer = if major == 0 { ", which Oracle JDK 7 and 8 wrote," } else { "" };
                let remedy = "record with OpenJDK 8u262 or later, or with async-profiler";
                return Err(Fault::Refused(format!("JFR {major}.{minor}{writer} is not supported: {remedy}")));
            }
        }
        let words = bytes.get(8..HEADER_BYTES).ok_or(Fault::Cut)?.as_chunks().0;
        let [size, constants, metadata, started, _, start_ticks, frequency] =
            std::array::from_fn(|at| u64::from_be_bytes(words[at]));
        if frequency == 0 {
            return Err(Fault::damaged("a chunk's clock has no rate"));
        }
        let is_inside = |offset| (HEADER_BYTES as u64..size).contains(&offset);
        Ok(Self {
            size: Some(size).filter(|&size| size > HEADER_BYTES as u64),
            is_finished: is_inside(constants) && is_inside(metadata),
            started: started as i64,
            start_ticks,
            nanoseconds_per_tick: 1e9 / frequency as f64,
        })
    }

    pub fn duration(&self, ticks: u64) -> i64 {
        (ticks as i64 as f64 * self.nanoseconds_per_tick).round() as i64
    }

    pub fn time(&self, ticks: u64) -> i64 {
        self.started.saturating_add(self.duration(ticks.wrapping_sub(self.start_ticks)))
    }
}

pub(super) struct Chunk {
    pub header: Header,
    pub is_whole: bool,
    pub types: Arc<Types>,
    /// How many events each class has.
    pub counts: Vec<i64>,
    /// Up to the end of the last whole event.
    bytes: Vec<u8>,
    /// Where each constant is, by its class and its key.
    pools: Vec<FxHashMap<u64, usize>>,
}

/// Each event's type, and a cursor over its fields.
fn walk(bytes: &[u8]) -> impl Iterator<Item = (u64, Cursor<'_>)> {
    let mut start = HEADER_BYTES;
    std::iter::from_fn(move || {
        let mut cursor = Cursor { bytes, at: start };
        let end = start.checked_add(cursor.number()? as usize).filter(|_| !bytes[start..].starts_with(MAGIC))?;
        (cursor.bytes, start) = (bytes.get(..end)?, end);
        Some((cursor.number()?, cursor))
    })
}

impl Chunk {
    pub fn new(header: Header, mut bytes: Vec<u8>, earlier: Arc<Types>) -> Result<Self, Fault> {
        let is_whole = header.is_finished && header.size == Some(bytes.len() as u64);
        let fault = |cause| if is_whole { Fault::damaged(cause) } else { Fault::Cut };
        let (mut metadata, mut constants, mut counts, mut end) = (None, Vec::new(), FxHashMap::default(), HEADER_BYTES);
        for (kind, cursor) in walk(&bytes) {
            match kind {
                METADATA => metadata = Some(cursor),
                CONSTANTS => constants.push(cursor),
                _ => *counts.entry(kind).or_insert(0) += 1,
            }
            end = cursor.bytes.len();
        }
        if is_whole && end != bytes.len() {
            return Err(Fault::damaged("an event has an impossible size"));
        }
        let types =
            metadata.and_then(|it| earlier.updated(it)).ok_or_else(|| fault("a chunk has no valid metadata"))?;
        let (pools, mut by_class) = (vec![FxHashMap::default(); types.classes.len()], vec![0; types.classes.len()]);
        for (id, count) in counts {
            if let Some(&class) = types.by_id.get(&id) {
                by_class[class] = count;
            }
        }
        let mut chunk = Self { header, is_whole, types, counts: by_class, bytes: Vec::new(), pools };
        // In a cut chunk, constants may have types that only the lost metadata described.
        if constants.into_iter().filter(|&cursor| chunk.index(cursor).is_none()).count() > 0 && is_whole {
            return Err(Fault::damaged("a pool of constants cannot be read"));
        }
        bytes.truncate(end);
        Ok(Self { bytes, ..chunk })
    }

    fn index(&mut self, mut cursor: Cursor) -> Option<()> {
        let _start_duration_link_and_kind = (cursor.number()?, cursor.number()?, cursor.number()?, cursor.byte()?);
        for _ in 0..cursor.number()? {
            let class = *self.types.by_id.get(&cursor.number()?)?;
            let count = cursor.number()?;
            self.pools[class].reserve((count as usize).min((cursor.bytes.len() - cursor.at) / 8));
            for _ in 0..count {
                let (key, start) = (cursor.number()?, cursor.at);
                self.types.skip(self.types.classes[class].layout, class, &mut cursor, 0)?;
                self.pools[class].insert(key, start);
            }
        }
        Some(())
    }

    /// Calls `visit` with each event of the classes that `wanted` has something for.
    pub fn events<T: Copy>(
        &self,
        wanted: &[Option<T>],
        mut visit: impl FnMut(T, &Record) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for (kind, mut cursor) in walk(&self.bytes).filter(|&(kind, _)| kind > CONSTANTS) {
            let Some((class, purpose)) = self.types.by_id.get(&kind).and_then(|&class| Some((class, wanted[class]?)))
            else {
                continue;
            };
            visit(purpose, &self.record(class, &mut cursor).ok_or_else(|| Fault::damaged("an event is too short"))?)?;
        }
        Ok(())
    }

    #[inline]
    fn record(&self, class: usize, cursor: &mut Cursor) -> Option<Record<'_>> {
        let (class, mut slots) = (&self.types.classes[class], [0; FIELDS]);
        for (index, field) in class.fields.iter().enumerate() {
            let value = self.types.field(field, cursor, 0)?;
            if let Some(slot) = slots.get_mut(index) {
                *slot = value;
            }
        }
        Some(Record { chunk: self, class, slots })
    }

    fn constant(&self, class: usize, key: u64) -> Option<Cursor<'_>> {
        Some(Cursor { bytes: &self.bytes, at: *self.pools[class].get(&key)? })
    }

    /// A string, or the string inside a symbol, a thread's state or a frame's type.
    fn text(&self, class: usize, mut cursor: Cursor, hops: u32) -> Option<String> {
        let hops = hops.checked_sub(1)?;
        match (self.types.classes[class].layout, self.types.classes[class].fields.first()) {
            (Layout::Text, _) => match cursor.text()? {
                Text::Inline(text) => Some(text),
                Text::Pooled(key) => self.text(class, self.constant(class, key)?, hops),
            },
            (_, Some(field)) if field.is_pooled => {
                self.text(field.class, self.constant(field.class, cursor.number()?)?, hops)
            }
            (_, field) => self.text(field?.class, cursor, hops),
        }
    }
}

/// An event or a constant, whose fields are found by name.
pub(super) struct Record<'c> {
    chunk: &'c Chunk,
    pub class: &'c Class,
    /// What [`Types::field`] gave.
    slots: [u64; FIELDS],
}

impl<'c> Record<'c> {
    #[inline]
    fn slot(&self, name: &str) -> Option<(&'c Field, u64)> {
        let position = self.class.position(name)?;
        Some((&self.class.fields[position], *self.slots.get(position)?))
    }

    /// Like [`Self::number`], for a field whose [`Class::position`] is known.
    #[inline]
    pub fn number_at(&self, position: Option<usize>) -> u64 {
        position.and_then(|position| self.slots.get(position)).map_or(0, |&value| value)
    }

    /// A number, or the key of a constant. Zero if there is no such field.
    #[inline]
    pub fn number(&self, name: &str) -> u64 {
        self.slot(name).map_or(0, |(_, value)| value)
    }

    fn place(&self, name: &str) -> Option<(usize, Cursor<'c>)> {
        let (field, value) = self.slot(name)?;
        let inline = Cursor { bytes: &self.chunk.bytes, at: value as usize };
        Some((
            field.class,
            if field.is_pooled && !field.is_array { self.chunk.constant(field.class, value)? } else { inline },
        ))
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        let (class, mut cursor) = self.place(name)?;
        self.chunk.record(class, &mut cursor)
    }

    /// Empty if there is none.
    pub fn text(&self, name: &str) -> String {
        self.place(name).and_then(|(class, cursor)| self.chunk.text(class, cursor, 4)).unwrap_or_default()
    }

    pub fn elements(&self, name: &str) -> impl Iterator<Item = Self> + use<'c> {
        let (chunk, mut place) = (self.chunk, self.place(name));
        let count = place.as_mut().and_then(|(_, cursor)| cursor.number()).unwrap_or(0);
        (0..count).map_while(move |_| place.as_mut().and_then(|(class, cursor)| chunk.record(*class, cursor)))
    }
}
