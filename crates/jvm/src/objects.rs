//! Which field or array an address lies in, by the class in the object's header.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::class_name;
use crate::heap::{DEEPEST_HIERARCHY, Reader};

const MAX_CLASSES: usize = 20_000;
const LARGEST_FIELD: u64 = 8;

/// A field, or an element of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub object: u64,
    pub class: Arc<str>,
    /// Such as `Node.next` or `long[]`.
    pub name: Arc<str>,
    /// For an array: the offset into it, and its size.
    pub extent: Option<(u64, u64)>,
}

enum Content {
    Array {
        header: u64,
        element_shift: u32,
    },
    /// The fields by offset, the inherited ones included.
    Instance {
        size: u64,
        fields: Vec<(u64, Arc<str>)>,
        statics: Vec<(u64, Arc<str>)>,
    },
}

struct Shape {
    name: Arc<str>,
    content: Content,
}

/// By `Klass`.
#[derive(Default)]
pub(crate) struct Shapes(FxHashMap<u64, Rc<Shape>>);

impl Shapes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn field_at(fields: &[(u64, Arc<str>)], offset: u64) -> Option<Arc<str>> {
    let (start, name) = fields[..fields.partition_point(|(start, _)| *start <= offset)].last()?;
    (offset - start < LARGEST_FIELD).then(|| name.clone())
}

impl Reader<'_> {
    fn read_shape(&self, class: u64) -> Option<Shape> {
        let names = &self.layout.class;
        // Any bytes may be passed for a class, and few lead to these two names.
        let root = self.member(class, "Klass::_primary_supers[0]")?;
        names.name_of(self.memory, root).filter(|name| name == "java/lang/Object")?;
        let name = class_name(&names.name_of(self.memory, class)?).into();
        let helper = self.memory.unsigned(class.wrapping_add(self.structs.field("Klass::_layout_helper")?), 4)?;
        if (helper as i32) < 0 {
            let content = Content::Array { header: helper >> 16 & 0xff, element_shift: helper as u32 & 3 };
            return Some(Shape { name, content });
        }
        let (mut fields, mut statics) = (Vec::new(), Vec::new());
        for holder in std::iter::successors(Some(class), |&it| self.member(it, "Klass::_super")).take(DEEPEST_HIERARCHY)
        {
            let (pool, owner) =
                (self.member(holder, "InstanceKlass::_constants")?, names.name_of(self.memory, holder)?);
            for field in self.fields(holder)?.into_iter().filter(|field| !field.is_static || holder == class) {
                let name = format!("{}.{}", class_name(&owner), names.pool_text(self.memory, pool, field.name)?);
                if field.is_static { &mut statics } else { &mut fields }.push((field.offset, name.into()));
            }
        }
        fields.sort();
        statics.sort();
        Some(Shape { name, content: Content::Instance { size: helper & !7, fields, statics } })
    }

    fn shape(&mut self, class: u64) -> Option<Rc<Shape>> {
        if let Some(known) = self.heap.shapes.0.get(&class) {
            return Some(known.clone());
        }
        if self.heap.shapes.0.len() >= MAX_CLASSES {
            self.heap.shapes.0.clear();
        }
        let shape = Rc::new(self.read_shape(class)?);
        self.heap.shapes.0.insert(class, shape.clone());
        Some(shape)
    }

    /// Static fields lie behind the `Class` object's own.
    fn static_at(&mut self, mirror: u64, offset: u64) -> Option<Member> {
        let link = self.memory.unsigned(self.structs.field("java_lang_Class::_klass_offset")?, 4)?;
        let shape = self.shape(self.memory.pointer(mirror.wrapping_add(link))?)?;
        let Content::Instance { statics, .. } = &shape.content else { return None };
        Some(Member { object: mirror, class: shape.name.clone(), name: field_at(statics, offset)?, extent: None })
    }

    /// None unless an object starts at `object` and reaches `offset`.
    fn member_at(&mut self, object: u64, offset: u64) -> Option<Member> {
        let shape = self.shape(self.class_of(Some(object).filter(|object| object.is_multiple_of(8))?)?)?;
        let class = shape.name.clone();
        match &shape.content {
            Content::Array { header, element_shift } => {
                let length = self.memory.unsigned(object.wrapping_add(self.array_layout().0), 4)?;
                let size = header + (length << element_shift);
                (offset < size).then(|| Member { object, name: class.clone(), class, extent: Some((offset, size)) })
            }
            Content::Instance { size, fields, .. } if offset < *size => {
                let name = field_at(fields, offset).unwrap_or_else(|| format!("{class}.[header]").into());
                Some(Member { object, class, name, extent: None })
            }
            Content::Instance { .. } => (&*class == "java.lang.Class").then(|| self.static_at(object, offset))?,
        }
    }

    pub fn member_near(&mut self, address: u64, anchors: &[u64], others: &[u64]) -> Option<Member> {
        const MOST_ARRAYS_TRIED: usize = 3;
        for &anchor in anchors {
            // A reference that has just been loaded may still have its colour.
            let mut objects = vec![anchor, self.uncoloured(anchor)];
            objects.dedup();
            let found = objects.into_iter().find_map(|object| self.member_at(object, address.checked_sub(anchor)?));
            if found.is_some() {
                return found;
            }
        }
        let mut below: Vec<u64> =
            others.iter().flat_map(|&value| [Some(value), self.expanded(value)]).flatten().collect();
        below.retain(|object| *object <= address && object.is_multiple_of(8) && !anchors.contains(object));
        below.sort_unstable();
        below.dedup();
        let nearest = below.into_iter().rev().take(MOST_ARRAYS_TRIED);
        nearest.filter_map(|object| self.member_at(object, address - object)).find(|member| member.extent.is_some())
    }
}
