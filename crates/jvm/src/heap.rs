//! Reads Java objects. A collector may move one at any moment, so each step checks the class that it finds.

use ascribe_native::Memory;
use rustc_hash::FxHashMap;

use crate::VmStructs;
use crate::layout::Layout;
use crate::objects::Shapes;
use crate::stream::Stream;

const LONGEST_STRING: u64 = 1024;
pub(crate) const DEEPEST_HIERARCHY: usize = 64;
const LARGEST_FIELD_TABLE: u64 = 1 << 16;

#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
    /// Of the two in the JVM.
    addresses: (u64, u64),
}

impl Compression {
    fn read(structs: &VmStructs, memory: &dyn Memory, prefixes: [&str; 3]) -> Option<Self> {
        let field = |name: &str| prefixes.iter().find_map(|prefix| structs.field(&format!("{prefix}{name}")));
        Self::at(memory, (field("_base")?, field("_shift")?))
    }

    fn at(memory: &dyn Memory, addresses: (u64, u64)) -> Option<Self> {
        Some(Self { base: memory.u64(addresses.0)?, shift: memory.unsigned(addresses.1, 4)?.min(31) as u32, addresses })
    }

    fn expand(self, narrow: u64) -> u64 {
        self.base.wrapping_add(narrow << self.shift)
    }
}

pub(crate) struct Heap {
    references: Option<Compression>,
    classes: Option<Compression>,
    compact_headers: bool,
    /// Generational ZGC keeps a colour in a reference's low bits.
    coloured: bool,
    offsets: FxHashMap<(&'static str, &'static str), u64>,
    pub shapes: Shapes,
}

pub(crate) struct Field {
    /// An index into the constant pool.
    pub name: u64,
    pub offset: u64,
    pub is_static: bool,
}

impl Heap {
    pub fn open(structs: &VmStructs, memory: &dyn Memory) -> Option<Self> {
        let flag = |name| structs.flag(memory, name).map(|flag| flag.is_on);
        let compression = |is_on: bool, prefixes| {
            if is_on { Compression::read(structs, memory, prefixes).map(Some) } else { Some(None) }
        };
        let references = ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."];
        let classes =
            ["CompressedKlassPointers::", "CompressedKlassPointers::_narrow_klass.", "Universe::_narrow_klass."];
        let has_generations = structs.field("ZGlobalsForVMStructs::_ZPointerLoadShift").is_some();
        Some(Self {
            references: compression(flag("UseCompressedOops")?, references)?,
            classes: compression(flag("UseCompressedClassPointers").unwrap_or(true), classes)?,
            compact_headers: flag("UseCompactObjectHeaders") == Some(true),
            coloured: has_generations && flag("UseZGC") == Some(true) && flag("ZGenerational") != Some(false),
            offsets: FxHashMap::default(),
            shapes: Shapes::default(),
        })
    }

    pub fn reader<'a>(&'a mut self, structs: &'a VmStructs, layout: &'a Layout, memory: &'a dyn Memory) -> Reader<'a> {
        // A JVM that is starting has yet to choose them. A class that has been found shows that they are right.
        for compression in
            [&mut self.references, &mut self.classes].into_iter().flatten().filter(|_| self.shapes.is_empty())
        {
            *compression = Compression::at(memory, compression.addresses).unwrap_or(*compression);
        }
        Reader { heap: self, structs, layout, memory }
    }
}

pub(crate) struct Reader<'a> {
    pub heap: &'a mut Heap,
    pub structs: &'a VmStructs,
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
}

impl Reader<'_> {
    /// The object that the uncompressed reference at `address` points to.
    pub fn root(&self, address: u64) -> Option<u64> {
        self.memory.pointer(address).map(|reference| self.uncoloured(reference))
    }

    pub fn uncoloured(&self, reference: u64) -> u64 {
        // One of the four remap bits is set, and the address starts just above it.
        if self.heap.coloured { reference >> (13 + ((reference >> 12) | 8).trailing_zeros()) } else { reference }
    }

    /// What a register refers to, if it holds a compressed reference.
    pub fn expanded(&self, narrow: u64) -> Option<u64> {
        Some(self.heap.references?.expand(u32::try_from(narrow).ok()?.into()))
    }

    /// The offsets of an array's length and of its first byte-sized element.
    pub fn array_layout(&self) -> (u64, u64) {
        match self.heap.classes {
            Some(_) if self.heap.compact_headers => (8, 12),
            Some(_) => (12, 16),
            None => (16, if self.layout.version >= 23 { 20 } else { 24 }),
        }
    }

    pub fn class_of(&self, object: u64) -> Option<u64> {
        const COMPACT_CLASS_SHIFT: u32 = 42;
        match self.heap.classes {
            Some(classes) if self.heap.compact_headers => {
                Some(classes.expand(self.memory.u64(object)? >> COMPACT_CLASS_SHIFT))
            }
            Some(classes) => Some(classes.expand(self.memory.unsigned(object.wrapping_add(8), 4)?)),
            None => self.memory.pointer(object.wrapping_add(8)),
        }
    }

    pub fn member(&self, object: u64, name: &str) -> Option<u64> {
        self.memory.pointer(object.wrapping_add(self.structs.field(name)?))
    }

    /// A metaspace array: a 32-bit length, and the elements.
    fn table(&self, address: u64, element_size: u64) -> Option<Vec<u8>> {
        let len = (self.memory.unsigned(address, 4)? * element_size).min(LARGEST_FIELD_TABLE);
        self.memory.bytes(address.wrapping_add(4), len as usize)
    }

    /// Those that the class itself declares.
    pub fn fields(&self, class: u64) -> Option<Vec<Field>> {
        const STATIC: u32 = 8;
        const OPTIONAL_ITEMS: u32 = 0b1_0101;
        let Some(stream) = self.member(class, "InstanceKlass::_fieldinfo_stream") else {
            let count = self
                .memory
                .unsigned(class.wrapping_add(self.structs.field("InstanceKlass::_java_fields_count")?), 2)?;
            let table = self.table(self.member(class, "InstanceKlass::_fields")?, 2)?;
            let field = |slots: &[u8; 12]| {
                let tagged_offset = u32::from_le_bytes(slots.as_chunks().0[2]);
                let (name, offset) = (u16::from_le_bytes([slots[2], slots[3]]).into(), (tagged_offset >> 2).into());
                Field { name, offset, is_static: u32::from(slots[0]) & STATIC != 0 }
            };
            return Some(table.as_chunks().0.iter().take(count as usize).map(field).collect());
        };
        let table = self.table(stream, 1)?;
        let mut stream = Stream::new(&table, self.layout.version);
        let (declared, _injected) = (stream.unsigned()?, stream.unsigned()?);
        let field = |_| {
            let [name, _signature, offset, access, flags] = [(); 5].map(|()| stream.unsigned());
            (0..(flags? & OPTIONAL_ITEMS).count_ones()).try_for_each(|_| stream.unsigned().map(drop))?;
            Some(Field { name: name?.into(), offset: offset?.into(), is_static: access? & STATIC != 0 })
        };
        (0..declared).map(field).collect()
    }

    fn field_address(&mut self, object: u64, class_name: &'static str, field: &'static str) -> Option<u64> {
        let names = &self.layout.class;
        let hierarchy = std::iter::successors(self.class_of(object), |&class| self.member(class, "Klass::_super"));
        let class = hierarchy
            .take(DEEPEST_HIERARCHY)
            .find(|&it| names.name_of(self.memory, it).as_deref() == Some(class_name))?;
        let offset = self.heap.offsets.get(&(class_name, field)).copied().or_else(|| {
            let pool = self.member(class, "InstanceKlass::_constants")?;
            let is_named = |it: &Field| names.pool_text(self.memory, pool, it.name).as_deref() == Some(field);
            self.fields(class)?.into_iter().find(is_named).map(|it| it.offset)
        })?;
        self.heap.offsets.insert((class_name, field), offset);
        Some(object.wrapping_add(offset))
    }

    pub fn object_field(&mut self, object: u64, class: &'static str, field: &'static str) -> Option<u64> {
        let address = self.field_address(object, class, field)?;
        match self.heap.references {
            Some(references) => {
                self.memory.unsigned(address, 4).filter(|&narrow| narrow != 0).map(|it| references.expand(it))
            }
            None => self.root(address),
        }
    }

    pub fn string(&mut self, string: u64) -> Option<String> {
        const STRING: &str = "java/lang/String";
        let array = self.object_field(string, STRING, "value")?;
        let (element_size, is_utf16) = match &*self.layout.class.name_of(self.memory, self.class_of(array)?)? {
            "[C" => (2, true),
            "[B" => (1, self.memory.unsigned(self.field_address(string, STRING, "coder")?, 1)? != 0),
            _ => return None,
        };
        let (length, elements) = self.array_layout();
        let len = (self.memory.unsigned(array.wrapping_add(length), 4)? * element_size).min(LONGEST_STRING);
        let bytes = self.memory.bytes(array.wrapping_add(elements), len as usize)?;
        Some(match is_utf16 {
            true => String::from_utf16_lossy(
                &bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it)).collect::<Vec<_>>(),
            ),
            false => bytes.into_iter().map(char::from).collect(),
        })
    }
}
