//! Finds the lines of an address without parsing every unit of a file, which for libc takes 40 ms and 25 MB.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{DebugInfoOffset, Reader, Section as _};
use rustc_hash::FxHashMap;

use super::Section;

const MOST_IDLE_ROUNDS: u8 = 4;

pub(super) type Lines = addr2line::Context<Section>;

struct Single {
    /// None for a unit that cannot be read alone.
    lines: Option<Rc<Lines>>,
    idle_rounds: u8,
}

pub(super) struct Units {
    pub sections: Arc<gimli::Dwarf<Section>>,
    /// In order, with the offsets of their units. Not every compiler lists them.
    ranges: Vec<(Range<u64>, usize)>,
    single: RefCell<FxHashMap<usize, Single>>,
    all: OnceCell<Option<Rc<Lines>>>,
}

fn listed_ranges(sections: &gimli::Dwarf<Section>) -> gimli::Result<Vec<(Range<u64>, usize)>> {
    let (mut headers, mut ranges) = (sections.debug_aranges.headers(), Vec::new());
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(entry) = entries.next()? {
            // A linker leaves the ranges of discarded code at zero.
            let range = Some(entry.range()).filter(|range| range.begin != 0 && range.begin < range.end);
            ranges.extend(range.map(|range| (range.begin..range.end, header.debug_info_offset().0)));
        }
    }
    ranges.sort_by_key(|(range, _)| range.start);
    Ok(ranges)
}

impl Units {
    pub fn new(sections: gimli::Dwarf<Section>) -> Self {
        let ranges = listed_ranges(&sections).unwrap_or_default();
        Self { sections: Arc::new(sections), ranges, single: RefCell::default(), all: OnceCell::new() }
    }

    /// The unit as if it were the only one, unless it refers to others, as it does after link-time optimisation.
    fn alone(&self, offset: usize) -> Option<Lines> {
        let whole = &*self.sections;
        let header = whole.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
        let abbreviations = whole.abbreviations(&header).ok()?;
        let mut entries = header.entries_raw(&abbreviations, None).ok()?;
        while !entries.is_empty() {
            let attributes = entries.read_abbreviation().ok()?.map_or(&[][..], |it| it.attributes());
            if attributes.iter().any(|it| matches!(it.form(), gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect)) {
                return None;
            }
            entries.skip_attributes(attributes).ok()?;
        }
        let mut own = whole.debug_info.reader().clone();
        own.skip(offset).and_then(|()| own.truncate(header.length_including_self())).ok()?;
        let dwarf = gimli::Dwarf {
            debug_abbrev: whole.debug_abbrev.clone(),
            debug_addr: whole.debug_addr.clone(),
            debug_aranges: own.range(0..0).into(),
            debug_info: own.clone().into(),
            debug_line: whole.debug_line.clone(),
            debug_line_str: whole.debug_line_str.clone(),
            debug_str: whole.debug_str.clone(),
            debug_str_offsets: whole.debug_str_offsets.clone(),
            ranges: whole.ranges.clone(),
            ..gimli::Dwarf::load(|_| Ok::<_, ()>(own.range(0..0))).ok()?
        };
        Lines::from_dwarf(dwarf).ok()
    }

    /// Drops the units that were not asked about since the last few calls.
    pub fn forget_idle(&self) {
        self.single.borrow_mut().retain(|_, unit| {
            unit.idle_rounds = unit.idle_rounds.saturating_add(1);
            unit.idle_rounds <= MOST_IDLE_ROUNDS || unit.lines.is_none()
        });
    }

    /// What knows the lines at `address`, and the offset in `.debug_info` that its own offsets count from.
    pub fn at(&self, address: u64) -> Option<(Rc<Lines>, usize)> {
        let listed = self.ranges[..self.ranges.partition_point(|(range, _)| range.start <= address)].last();
        // What `dwz` has moved out is shared by all units.
        let listed = listed.filter(|(range, _)| range.contains(&address) && self.sections.sup().is_none());
        let single = listed.and_then(|&(_, offset)| {
            let mut units = self.single.borrow_mut();
            let read = || Single { lines: self.alone(offset).map(Rc::new), idle_rounds: 0 };
            let unit = units.entry(offset).or_insert_with(read);
            unit.idle_rounds = 0;
            Some((unit.lines.clone()?, offset))
        });
        let all = || self.all.get_or_init(|| Lines::from_arc_dwarf(self.sections.clone()).ok().map(Rc::new)).clone();
        single.or_else(|| Some((all()?, 0)))
    }
}
