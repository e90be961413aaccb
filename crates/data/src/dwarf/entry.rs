//! A handle on one debugging entry, through which references can be followed across units.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use ascribe_native::Section;
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Reader, Unit, UnitHeader, UnitOffset, UnitRef};

/// A chain of origins or of typedefs is shorter, unless the file is damaged.
pub(super) const LONGEST_CHAIN: usize = 16;

type LazyUnit = OnceCell<Option<Unit<Section>>>;

/// A module's units, each parsed when it is first needed.
pub(super) struct Units {
    dwarf: Arc<gimli::Dwarf<Section>>,
    units: Vec<(UnitHeader<Section>, LazyUnit)>,
}

impl Units {
    pub fn new(dwarf: Arc<gimli::Dwarf<Section>>) -> Rc<Self> {
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| headers.next().ok()?).map(|header| (header, OnceCell::new())).collect();
        Rc::new(Self { dwarf, units })
    }

    pub fn count(&self) -> usize {
        self.units.len()
    }

    pub fn unit(&self, index: usize) -> Option<UnitRef<'_, Section>> {
        let (header, unit) = self.units.get(index)?;
        Some(unit.get_or_init(|| self.dwarf.unit(header.clone()).ok()).as_ref()?.unit_ref(&self.dwarf))
    }

    /// The unit that holds this offset into `.debug_info`.
    pub fn index_at(&self, offset: usize) -> Option<usize> {
        self.units.partition_point(|(header, _)| header.offset().0 <= offset).checked_sub(1)
    }

    pub fn entry(self: &Rc<Self>, unit: usize, offset: UnitOffset) -> Option<Entry> {
        Some(Entry { units: self.clone(), unit, raw: self.unit(unit)?.entry(offset).ok()? })
    }
}

#[derive(Clone)]
pub struct Entry {
    pub(super) units: Rc<Units>,
    pub(super) unit: usize,
    pub(super) raw: DebuggingInformationEntry<Section>,
}

impl Entry {
    pub(super) fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    fn own_reference(&self, name: DwAt) -> Option<Self> {
        match self.raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => self.units.entry(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => {
                let unit = self.units.index_at(offset.0)?;
                self.units.entry(unit, offset.to_unit_offset(&self.units.unit(unit)?.header)?)
            }
            _ => None,
        }
    }

    /// This entry, then what it is an instance or the definition of.
    pub(super) fn with_origins(&self) -> impl Iterator<Item = Self> {
        let origin = |entry: &Self| {
            entry
                .own_reference(gimli::DW_AT_abstract_origin)
                .or_else(|| entry.own_reference(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(LONGEST_CHAIN)
    }

    fn holder_of(&self, name: DwAt) -> Option<Self> {
        self.with_origins().find(|entry| entry.raw.has_attr(name))
    }

    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        match self.holder_of(name)?.raw.attr_value(name)? {
            AttributeValue::FileIndex(index) => Some(index),
            value => value.udata_value(),
        }
    }

    /// Of a variable or a member, or of a function's result.
    pub fn declared_type(&self) -> Option<Self> {
        self.holder_of(gimli::DW_AT_type)?.own_reference(gimli::DW_AT_type)
    }

    fn text(&self, value: AttributeValue<Section>) -> Option<String> {
        Some(self.units.unit(self.unit)?.attr_string(value).ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub fn name(&self) -> Option<String> {
        let holder = self.holder_of(gimli::DW_AT_name)?;
        holder.text(holder.raw.attr_value(gimli::DW_AT_name)?)
    }

    pub fn line(&self) -> u32 {
        self.number(gimli::DW_AT_decl_line).unwrap_or(0) as u32
    }

    pub fn file(&self) -> Option<String> {
        let holder = self.holder_of(gimli::DW_AT_decl_file)?;
        let unit = holder.units.unit(holder.unit)?;
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(holder.number(gimli::DW_AT_decl_file)?)?;
        let compiled_in =
            unit.comp_dir.as_ref().and_then(|directory| Some(directory.to_string_lossy().ok()?.into_owned()));
        let directory = file.directory(header).filter(|_| file.directory_index() != 0).and_then(|it| holder.text(it));
        let path: PathBuf = [compiled_in, directory, holder.text(file.path_name())].into_iter().flatten().collect();
        Some(path.to_string_lossy().into_owned())
    }

    pub(super) fn children(&self) -> Vec<Self> {
        let read = || {
            let unit = self.units.unit(self.unit)?;
            let (mut tree, mut found) = (unit.entries_tree(Some(self.raw.offset())).ok()?, Vec::new());
            let mut children = tree.root().ok()?.children();
            while let Ok(Some(child)) = children.next() {
                found.push(Self { units: self.units.clone(), unit: self.unit, raw: child.entry().clone() });
            }
            Some(found)
        };
        read().unwrap_or_default()
    }

    pub(super) fn covers(&self, address: u64) -> bool {
        let Some(Ok(mut ranges)) = self.units.unit(self.unit).map(|unit| unit.die_ranges(&self.raw)) else {
            return false;
        };
        std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
    }

    /// The operation of a location that has just one, as it is at `pc`.
    pub(super) fn location(&self, name: DwAt, pc: u64) -> Option<gimli::Operation<Section>> {
        let (unit, value) = (self.units.unit(self.unit)?, self.raw.attr_value(name)?);
        let expression = value.exprloc_value().or_else(|| {
            let mut list = unit.attr_locations(value).ok()??;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            entries.find(|entry| (entry.range.begin..entry.range.end).contains(&pc)).map(|entry| entry.data)
        })?;
        let mut operations = expression.operations(unit.encoding());
        let first = operations.next().ok()??;
        operations.next().ok()?.is_none().then_some(first)
    }
}
