//! The code that a process has mapped. A copy is cheap, and shares the modules that either loads later.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::Module;

/// An executable mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    /// Tells the files apart that have had this inode. Zero if it is not known.
    pub generation: u32,
    /// Empty for anonymous memory.
    pub path: String,
}

/// Finds the file behind a region.
pub trait ModuleSource {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>>;
}

struct Mapped {
    region: Region,
    /// With its bias. Loaded when a frame first lies in it.
    module: OnceLock<Option<(Arc<Module>, u64)>>,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// By start address.
    regions: BTreeMap<u64, Arc<Mapped>>,
    unmappings: Unmappings,
}

/// How often code has been taken away or replaced.
#[derive(Clone, Copy, Default)]
pub struct Unmappings {
    pub of_files: u64,
    /// A JIT adds to this whenever its code cache grows.
    pub of_any: u64,
}

impl AddressSpace {
    pub fn unmappings(&self) -> Unmappings {
        self.unmappings
    }

    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Region> {
        self.regions.range(..range.end).rev().map(|(_, old)| &old.region).take_while(move |old| old.end > range.start)
    }

    /// Whether the region is there, though perhaps of a later file with the same path and inode.
    pub fn has(&self, region: &Region) -> bool {
        self.regions.get(&region.start).is_some_and(|mapped| {
            let known = &mapped.region;
            (known.end, known.file_offset, known.inode, &known.path)
                == (region.end, region.file_offset, region.inode, &region.path)
        })
    }

    /// Replaces whatever the region overlaps.
    pub fn map(&mut self, region: Region) {
        self.unmap(region.start..region.end);
        self.regions.insert(region.start, Arc::new(Mapped { region, module: OnceLock::new() }));
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        let overlapped: Vec<Arc<Mapped>> =
            self.overlapping(range.clone()).map(|old| self.regions[&old.start].clone()).collect();
        for old in overlapped {
            self.unmappings.of_any += 1;
            if !old.region.path.is_empty() {
                self.unmappings.of_files += 1;
            }
            self.regions.remove(&old.region.start);
            let (before, after) = (old.region.start..range.start, range.end..old.region.end);
            for kept in [before, after].into_iter().filter(|kept| !kept.is_empty()) {
                let file_offset = old.region.file_offset.wrapping_add(kept.start - old.region.start);
                let region = Region { start: kept.start, end: kept.end, file_offset, ..old.region.clone() };
                self.regions.insert(kept.start, Arc::new(Mapped { region, module: old.module.clone() }));
            }
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.regions.values().map(|mapped| &mapped.region)
    }

    /// The regions in which a frame has lain, with their modules.
    pub fn loaded(&self) -> impl Iterator<Item = (&Region, &Arc<Module>)> {
        self.regions.values().filter_map(|mapped| Some((&mapped.region, &mapped.module.get()?.as_ref()?.0)))
    }

    fn mapped(&self, address: u64) -> Option<&Mapped> {
        self.regions.range(..=address).next_back().map(|(_, mapped)| &**mapped).filter(|it| address < it.region.end)
    }

    pub fn region_at(&self, address: u64) -> Option<&Region> {
        self.mapped(address).map(|mapped| &mapped.region)
    }

    /// The module at `address`, and its bias.
    pub fn module_at(&self, address: u64, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        let Mapped { region, module } = self.mapped(address)?;
        let load = || {
            let module = source.load(region)?;
            let bias = module.bias(region.start, region.file_offset)?;
            Some((module, bias))
        };
        module.get_or_init(load).as_ref()
    }

    /// The module whose data lies at `address`, which is next to its code.
    pub fn module_holding(&self, address: u64, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        let neighbours = [self.regions.range(..=address).next_back(), self.regions.range(address..).next()];
        let mut modules = neighbours.into_iter().flatten().filter_map(|(&start, _)| self.module_at(start, source));
        modules.find(|(module, bias)| module.holds(address.wrapping_sub(*bias)))
    }

    /// The executable: the kernel maps it below its libraries, or next to the vDSO alone.
    pub fn first_module(&self, source: &mut dyn ModuleSource) -> Option<&(Arc<Module>, u64)> {
        self.module_at(self.regions.values().find(|it| it.region.path.starts_with('/'))?.region.start, source)
    }
}
