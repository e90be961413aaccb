//! A chunk's metadata, which says how its events and constants are laid out.

use std::sync::Arc;

use rustc_hash::FxHashMap;

/// The JDK's own types nest three deep.
const DEEPEST: usize = 16;

/// A place in a chunk. Every read gives nothing past the end.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

pub(super) enum Text {
    Inline(String),
    /// The key of a constant.
    Pooled(u64),
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..self.at.checked_add(len)?)?;
        self.at += len;
        Some(taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    /// Seven bits in each byte, but eight in the ninth.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        Some(value | u64::from(self.byte()?) << 56)
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?;
        self.take(len as usize)
    }

    fn skip_numbers(&mut self, count: u64) -> Option<()> {
        for _ in 0..count {
            self.number()?;
        }
        Some(())
    }

    fn skip_text(&mut self) -> Option<()> {
        match self.byte()? {
            0 | 1 => Some(()),
            2 => self.skip_numbers(1),
            3 | 5 => self.counted().map(drop),
            4 => self.number().and_then(|units| self.skip_numbers(units)),
            _ => None,
        }
    }

    pub fn text(&mut self) -> Option<Text> {
        Some(Text::Inline(match self.byte()? {
            0 | 1 => String::new(),
            2 => return Some(Text::Pooled(self.number()?)),
            3 => String::from_utf8_lossy(self.counted()?).into_owned(),
            4 => {
                let units: Option<Vec<_>> = (0..self.number()?).map(|_| Some(self.number()? as u16)).collect();
                String::from_utf16_lossy(&units?)
            }
            5 => encoding_rs::mem::decode_latin1(self.counted()?).into_owned(),
            _ => return None,
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Number,
    Byte,
    Float(usize),
    Text,
    Fields,
}

pub(super) struct Field {
    pub name: String,
    /// Its index in [`Types::classes`].
    pub class: usize,
    pub is_pooled: bool,
    pub is_array: bool,
    /// That of its class, or of a key if it is pooled.
    layout: Layout,
}

pub(super) struct Class {
    pub name: String,
    pub layout: Layout,
    pub fields: Vec<Field>,
    /// As a stack's frames are, which make up most of a chunk's constants.
    is_all_numbers: bool,
}

impl Class {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}

#[derive(Default)]
pub(super) struct Types {
    pub classes: Vec<Class>,
    pub by_id: FxHashMap<u64, usize>,
    /// What they were read from.
    description: Vec<u8>,
}

struct Element<'s> {
    name: &'s str,
    attributes: Vec<(&'s str, &'s str)>,
    children: Vec<Self>,
}

impl<'s> Element<'s> {
    fn read(cursor: &mut Cursor, strings: &'s [String], depth: usize) -> Option<Self> {
        let string = |cursor: &mut Cursor| strings.get(cursor.number()? as usize).map(String::as_str);
        let name = string(cursor).filter(|_| depth < DEEPEST)?;
        let attributes = (0..cursor.number()?).map(|_| string(cursor).zip(string(cursor))).collect::<Option<_>>()?;
        let children = (0..cursor.number()?).map(|_| Self::read(cursor, strings, depth + 1)).collect::<Option<_>>()?;
        Some(Self { name, attributes, children })
    }

    fn get(&self, key: &str) -> Option<&'s str> {
        self.attributes.iter().find(|attribute| attribute.0 == key).map(|attribute| attribute.1)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn layout(&self) -> Layout {
        match self.get("name").unwrap_or("") {
            "char" | "short" | "int" | "long" => Layout::Number,
            "boolean" | "byte" => Layout::Byte,
            "float" => Layout::Float(4),
            "double" => Layout::Float(8),
            "java.lang.String" => Layout::Text,
            _ => Layout::Fields,
        }
    }
}

impl Types {
    /// `cursor` is past the size and the type of a metadata event, which mostly repeats that of the chunk before.
    pub fn updated(self: Arc<Self>, mut cursor: Cursor) -> Option<Arc<Self>> {
        let _start_duration_and_id = (cursor.number()?, cursor.number()?, cursor.number()?);
        let description = &cursor.bytes[cursor.at..];
        if description == self.description && !self.classes.is_empty() {
            return Some(self);
        }
        let inline = |text| if let Text::Inline(text) = text { Some(text) } else { None };
        let strings: Vec<_> = (0..cursor.number()?).map(|_| inline(cursor.text()?)).collect::<Option<_>>()?;
        let root = Element::read(&mut cursor, &strings, 0)?;
        let elements: Vec<_> = root.named("metadata").flat_map(|metadata| metadata.named("class")).collect();
        let ids = elements.iter().enumerate().map(|(index, class)| Some((class.get("id")?.parse().ok()?, index)));
        let by_id: FxHashMap<u64, usize> = ids.collect::<Option<_>>()?;
        let field = |field: &Element| {
            let (class, is_pooled) =
                (*by_id.get(&field.get("class")?.parse().ok()?)?, field.get("constantPool").is_some());
            let layout = if is_pooled { Layout::Number } else { elements[class].layout() };
            let is_array = field.get("dimension").is_some_and(|dimension| dimension != "0");
            Some(Field { name: field.get("name")?.into(), class, is_pooled, is_array, layout })
        };
        let classes = elements.iter().map(|class| {
            let fields: Vec<_> = class.named("field").map(field).collect::<Option<_>>()?;
            let is_all_numbers =
                !fields.is_empty() && fields.iter().all(|it| it.layout == Layout::Number && !it.is_array);
            Some(Class { name: class.get("name")?.into(), layout: class.layout(), fields, is_all_numbers })
        });
        Some(Arc::new(Self { classes: classes.collect::<Option<_>>()?, by_id, description: description.into() }))
    }

    /// Passes a field, and gives its number or key, or else where it starts.
    #[inline]
    pub fn field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Option<u64> {
        let start = cursor.at as u64;
        match field.layout {
            Layout::Number if !field.is_array => return cursor.number(),
            Layout::Byte if !field.is_array => return cursor.byte().map(u64::from),
            _ => {}
        }
        let count = if field.is_array { cursor.number()? } else { 1 };
        let class = &self.classes[field.class];
        if field.layout == Layout::Fields && class.is_all_numbers {
            return cursor.skip_numbers(count.checked_mul(class.fields.len() as u64)?).map(|()| start);
        }
        for _ in 0..count {
            self.skip(field.layout, field.class, cursor, depth)?;
        }
        Some(start)
    }

    /// Passes a value. That takes a byte at least, so no count in a damaged file can make a loop spin.
    pub fn skip(&self, layout: Layout, class: usize, cursor: &mut Cursor, depth: usize) -> Option<()> {
        match layout {
            Layout::Number => cursor.number().map(drop),
            Layout::Byte => cursor.byte().map(drop),
            Layout::Float(len) => cursor.take(len).map(drop),
            Layout::Text => cursor.skip_text(),
            Layout::Fields => {
                let fields =
                    Some(&self.classes[class].fields).filter(|fields| !fields.is_empty() && depth < DEEPEST)?;
                for field in fields {
                    self.field(field, cursor, depth + 1)?;
                }
                Some(())
            }
        }
    }
}
