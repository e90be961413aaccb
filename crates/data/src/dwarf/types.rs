//! Sizes, elements and members of types.

use gimli::{DW_TAG_array_type, DW_TAG_class_type, DW_TAG_member, DW_TAG_structure_type, DW_TAG_union_type};

use super::entry::{Entry, LONGEST_CHAIN};

/// Generic types whose heap block is an array of their first parameter.
const CONTAINERS: [&str; 8] =
    ["vector<", "unique_ptr<", "valarray<", "Vec<", "Box<", "alloc::boxed::Box<", "RawVec<", "VecDeque<"];

impl Entry {
    /// Without typedefs and qualifiers.
    pub(super) fn plain(&self) -> Option<Self> {
        let is_alias = |entry: &Self| {
            use gimli::{
                DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type,
            };
            [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type]
                .contains(&entry.tag())
        };
        std::iter::successors(Some(self.clone()), Self::declared_type).take(LONGEST_CHAIN).find(|it| !is_alias(it))
    }

    fn is_record(&self) -> bool {
        [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&self.tag())
    }

    pub fn has_fields(&self) -> bool {
        self.plain().is_some_and(|plain| plain.is_record())
    }

    fn is_pointer(&self) -> bool {
        [gimli::DW_TAG_pointer_type, gimli::DW_TAG_reference_type].contains(&self.tag())
    }

    /// The innermost element of an array, or else the type itself.
    pub fn scalar(&self) -> Option<Self> {
        let element = |array: &Self| array.plain().filter(|it| it.tag() == DW_TAG_array_type)?.declared_type();
        std::iter::successors(Some(self.clone()), element).take(LONGEST_CHAIN).last()
    }

    fn length(&self, is_fortran: bool) -> Option<u64> {
        let lower = self.number(gimli::DW_AT_lower_bound).unwrap_or(is_fortran.into());
        self.number(gimli::DW_AT_count)
            .or_else(|| self.number(gimli::DW_AT_upper_bound)?.checked_add(1)?.checked_sub(lower))
    }

    fn is_fortran(&self) -> bool {
        use gimli::{DW_LANG_Fortran03, DW_LANG_Fortran08, DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95};
        let root = self.units.unit(self.unit).and_then(|unit| unit.entry(unit.header.root_offset()).ok());
        let languages = [DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08];
        matches!(root.and_then(|root| root.attr_value(gimli::DW_AT_language)), Some(gimli::AttributeValue::Language(it)) if languages.contains(&it))
    }

    /// Of a type.
    pub fn size(&self) -> Option<u64> {
        let (mut current, mut count) = (self.plain()?, 1u64);
        for _ in 0..LONGEST_CHAIN {
            if let Some(size) = current.number(gimli::DW_AT_byte_size).or(current.is_pointer().then_some(8)) {
                return size.checked_mul(count);
            }
            if current.tag() != DW_TAG_array_type {
                break;
            }
            for range in current.children() {
                count = count.checked_mul(range.length(current.is_fortran())?)?;
            }
            current = current.declared_type()?.plain()?;
        }
        None
    }

    /// What the block that a value of this type points to is made of.
    pub fn element(&self) -> Option<Self> {
        let plain = self.plain()?;
        let is_container = plain.name().is_some_and(|name| CONTAINERS.iter().any(|it| name.starts_with(it)));
        match plain.tag() {
            _ if plain.is_pointer() => plain.declared_type()?.scalar(),
            gimli::DW_TAG_array_type => plain.scalar(),
            _ if is_container => {
                let parameter =
                    plain.children().into_iter().find(|it| it.tag() == gimli::DW_TAG_template_type_parameter);
                parameter?.declared_type()?.scalar()
            }
            _ => None,
        }
    }

    /// The members and base classes that take room, with their offsets.
    fn parts(&self) -> impl Iterator<Item = (u64, Self)> {
        let is_union = self.tag() == DW_TAG_union_type;
        self.children().into_iter().filter_map(move |part| {
            let bits = || part.number(gimli::DW_AT_data_bit_offset).map(|bits| bits / 8);
            let offset = part.number(gimli::DW_AT_data_member_location).or_else(bits).or(is_union.then_some(0))?;
            [DW_TAG_member, gimli::DW_TAG_inheritance].contains(&part.tag()).then_some((offset, part))
        })
    }

    /// The type of a member of this record, or of the record that this points to.
    pub(super) fn member(&self, name: &str) -> Option<Self> {
        let mut records = vec![self.plain().filter(Self::is_record).or_else(|| self.element()?.plain())?];
        for _ in 0..LONGEST_CHAIN {
            for (_, part) in records.pop()?.parts() {
                match part.name() {
                    Some(own) if own.eq_ignore_ascii_case(name) => return part.declared_type(),
                    Some(_) => {}
                    None => records.extend(part.declared_type().and_then(|base| base.plain())),
                }
            }
        }
        None
    }

    /// The record, or each record of the array, and the members that hold `offset`: `particle.position.x`.
    pub fn field_at(&self, mut offset: u64) -> Option<String> {
        let mut current = self.scalar()?;
        let type_name = current.plain().filter(Self::is_record)?.name().or_else(|| current.name()).unwrap_or_default();
        let mut names = vec![type_name.split('<').next().unwrap_or_default().to_owned()];
        for _ in 0..LONGEST_CHAIN {
            // The members of a library's template say nothing to those who use it.
            let is_own = |record: &Self| names.len() == 1 || record.name().is_none_or(|name| !name.contains('<'));
            let Some(record) = current.plain().filter(Self::is_record).filter(is_own) else { break };
            offset = offset.checked_rem(record.size()?)?;
            let holds = |(start, part): &(u64, Self)| {
                offset >= *start
                    && part.declared_type().and_then(|it| it.size()).is_none_or(|size| offset - start < size)
            };
            // An empty base class shares its offset with the first member.
            let Some((start, part)) = record.parts().filter(holds).last() else { break };
            names.extend(part.name());
            (offset, current) = (offset - start, part.declared_type()?.scalar()?);
        }
        (names.len() > 1).then(|| names.join("."))
    }
}
