//! Variables and their types, from one module's DWARF.

mod entry;
mod types;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use ascribe_native::Symbolizer;
use gimli::{
    DW_TAG_formal_parameter, DW_TAG_inlined_subroutine, DW_TAG_lexical_block, DW_TAG_variable, Operation, UnitOffset,
};
use rustc_hash::FxHashMap;

pub(crate) use entry::Entry;
use entry::{LONGEST_CHAIN, Units};

use crate::arch::{FRAME_POINTER, STACK_POINTER};

/// A search for a static goes through no more units. The writer would fall behind.
const MOST_UNITS_SEARCHED: usize = 3000;

/// The registers that a frame's variables are placed by, as offsets from the address that was accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FramePlace {
    /// The caller's stack pointer: DWARF's canonical frame address.
    pub end: i64,
    pub sp: i64,
    pub bp: i64,
}

#[derive(Clone, Copy)]
pub(crate) enum Base {
    End,
    Sp,
    Bp,
}

/// What one pass over a unit finds.
#[derive(Default)]
struct Index {
    functions: Vec<(Range<u64>, UnitOffset)>,
    statics: BTreeMap<u64, UnitOffset>,
    /// Variables outside functions, and records, by name in lower case.
    globals: FxHashMap<String, UnitOffset>,
    records: FxHashMap<String, UnitOffset>,
}

pub(crate) struct DebugInfo {
    units: Rc<Units>,
    indexes: Vec<OnceCell<Index>>,
}

fn is_variable(entry: &Entry) -> bool {
    [DW_TAG_variable, DW_TAG_formal_parameter].contains(&entry.tag())
}

impl DebugInfo {
    pub fn of(symbolizer: &Symbolizer) -> Option<Self> {
        let units = Units::new(symbolizer.debug_sections()?);
        Some(Self { indexes: (0..units.count()).map(|_| OnceCell::new()).collect(), units })
    }

    fn read_index(&self, number: usize) -> Option<Index> {
        let (unit, mut index) = (self.units.unit(number)?, Index::default());
        let (mut entries, mut function_depth) = (unit.entries(), None);
        while let Ok(Some(raw)) = entries.next_dfs() {
            function_depth = function_depth.filter(|&depth| raw.depth() > depth);
            let (offset, entry) =
                (raw.offset(), || Entry { units: self.units.clone(), unit: number, raw: raw.clone() });
            match raw.tag() {
                gimli::DW_TAG_subprogram => {
                    function_depth.get_or_insert(raw.depth());
                    let Ok(mut ranges) = unit.die_ranges(raw) else { continue };
                    index
                        .functions
                        .extend(std::iter::from_fn(|| ranges.next().ok()?).map(|it| (it.begin..it.end, offset)));
                }
                gimli::DW_TAG_variable => {
                    let is_single =
                        raw.attr_value(gimli::DW_AT_location).is_some_and(|it| it.exprloc_value().is_some());
                    let address = match is_single.then(|| entry().location(gimli::DW_AT_location, 0)).flatten() {
                        Some(Operation::Address { address }) => Some(address),
                        Some(Operation::AddressIndex { index }) => unit.address(index).ok(),
                        _ => None,
                    };
                    index.statics.extend(address.map(|address| (address, offset)));
                    let name = function_depth.is_none().then(|| entry().name()).flatten();
                    index.globals.extend(name.map(|name| (name.to_lowercase(), offset)));
                }
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_typedef
                    if !raw.has_attr(gimli::DW_AT_declaration) =>
                {
                    index.records.extend(entry().name().map(|name| (name.to_lowercase(), offset)));
                }
                _ => {}
            }
        }
        Some(index)
    }

    fn index(&self, unit: usize) -> &Index {
        self.indexes[unit].get_or_init(|| self.read_index(unit).unwrap_or_default())
    }

    fn search<T>(&self, first: Option<usize>, find: impl Fn(usize, &Index) -> Option<T>) -> Option<T> {
        first
            .into_iter()
            .chain(0..self.indexes.len().min(MOST_UNITS_SEARCHED))
            .find_map(|unit| find(unit, self.index(unit)))
    }

    /// The static variable that holds `address`, with its start and type. It starts at `earliest` or later.
    pub fn static_at(&self, address: u64, earliest: u64) -> Option<(Entry, u64, Entry)> {
        self.search(None, |unit, index| {
            let (&start, &offset) = index.statics.range(earliest..=address).next_back()?;
            let variable = self.units.entry(unit, offset)?;
            let its_type = variable.declared_type()?;
            its_type.size().is_none_or(|size| address - start < size).then_some((variable, start, its_type))
        })
    }

    /// The function at `pc`, then the blocks and inlined calls that hold it.
    pub fn scopes(&self, symbolizer: &Symbolizer, pc: u64) -> Vec<Entry> {
        let function = || {
            let unit = self.units.index_at(symbolizer.unit_at(pc)?)?;
            let &(_, offset) = self.index(unit).functions.iter().rfind(|(range, _)| range.contains(&pc))?;
            self.units.entry(unit, offset)
        };
        let inner = |scope: &Entry| {
            let is_scope = |child: &Entry| [DW_TAG_lexical_block, DW_TAG_inlined_subroutine].contains(&child.tag());
            scope.children().into_iter().find(|child| is_scope(child) && child.covers(pc))
        };
        std::iter::successors(function(), inner).take(16 * LONGEST_CHAIN).collect()
    }

    /// The variables that lie in the frame at `pc`, the outermost first, with their places and types.
    pub fn in_frame(scopes: &[Entry], pc: u64) -> Vec<(Base, i64, Entry, Entry)> {
        let register = |register| match register {
            STACK_POINTER => Some(Base::Sp),
            FRAME_POINTER => Some(Base::Bp),
            _ => None,
        };
        let frame_base = match scopes.first().and_then(|function| function.location(gimli::DW_AT_frame_base, pc)) {
            Some(Operation::CallFrameCFA) => Some(Base::End),
            Some(Operation::Register { register: base }) => register(base),
            _ => None,
        };
        let placed = |variable: Entry| {
            let (base, offset) = match variable.location(gimli::DW_AT_location, pc)? {
                Operation::FrameOffset { offset } => (frame_base?, offset),
                Operation::RegisterOffset { register: base, offset, .. } => (register(base)?, offset),
                _ => return None,
            };
            let its_type = variable.name().and(variable.declared_type())?;
            Some((base, offset, variable, its_type))
        };
        scopes.iter().flat_map(Entry::children).filter(is_variable).filter_map(placed).collect()
    }

    /// The function and the inlined calls at `pc`, one for each of the symbolizer's locations.
    pub fn functions(&self, symbolizer: &Symbolizer, pc: u64) -> impl Iterator<Item = Entry> + use<> {
        self.scopes(symbolizer, pc).into_iter().filter(|scope| scope.tag() != DW_TAG_lexical_block)
    }

    /// All of a function's own variables, also those that the optimiser has left no trace of.
    pub fn locals(function: &Entry) -> Vec<Entry> {
        let (mut scopes, mut locals): (Vec<_>, _) = (function.with_origins().collect(), Vec::new());
        while let Some(scope) = scopes.pop() {
            let (blocks, others): (Vec<_>, _) =
                scope.children().into_iter().partition(|it| it.tag() == DW_TAG_lexical_block);
            scopes.extend(blocks);
            locals.extend(others.into_iter().filter(is_variable));
        }
        locals
    }

    /// The type of an expression such as `grid->rows[].cells`, as it reads on `line` of `function`.
    pub fn type_of(&self, function: &Entry, line: u32, expression: &str) -> Option<Entry> {
        let expression = expression.replace("->", ".").replace('%', ".");
        let mut steps = expression.split('.').map(|step| (step.trim_end_matches("[]"), step.matches("[]").count()));
        let indexed = |its_type: Entry, times| (0..times).try_fold(its_type, |its_type, _| its_type.element());
        let ((root, times), locals) = (steps.next()?, Self::locals(function));
        let local = |name: &str| {
            let named = locals.iter().filter(|local| local.name().is_some_and(|own| own.eq_ignore_ascii_case(name)));
            named.max_by_key(|local| (local.line() <= line, local.line()))?.declared_type()
        };
        let global = || {
            self.search(Some(function.unit), |unit, index| {
                self.units.entry(unit, *index.globals.get(&root.to_lowercase())?)
            })
        };
        let root = local(root).or_else(|| local("this")?.member(root)).or_else(|| global()?.declared_type())?;
        steps.try_fold(indexed(root, times)?, |record, (member, times)| indexed(record.member(member)?, times))
    }

    /// The class of `function`, if `expression` starts with a member of `this`.
    pub fn owner_of(function: &Entry, expression: &str) -> Option<String> {
        let (root, locals) = (expression.split(['.', '-', '[']).next()?, Self::locals(function));
        let local = |name: &str| locals.iter().find(|local| local.name().as_deref() == Some(name));
        let this = local("this").filter(|_| local(root).is_none())?.declared_type()?;
        this.member(root)?;
        Some(this.element()?.plain()?.name()?.split('<').next()?.into())
    }

    /// A type by its name, as `function`'s unit knows it.
    pub fn type_named(&self, function: &Entry, name: &str) -> Option<Entry> {
        self.units.entry(function.unit, *self.index(function.unit).records.get(&name.to_lowercase())?)
    }
}
