//! A process as of one moment. The manager copies what it changes while someone still holds the old state.

use std::sync::Arc;

use ascribe_linux::Pid;
use ascribe_model::Track;
use ascribe_native::{AddressSpace, Module, ModuleId};

use super::tags::TaggedCode;
use crate::memory::LiveMemory;
use crate::module_cache::{ModuleCache, ModuleFinder};
use crate::runtime::{ChainSource, RuntimeProperties, RuntimeSnapshot};

/// Tells a process from a later one with its pid, and from the program that it goes on to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey {
    pub pid: Pid,
    pub started_at: u64,
}

#[derive(Clone)]
pub struct ProcessSnapshot {
    pub key: ProcessKey,
    pub name: Arc<str>,
    /// Its main thread's, as that began.
    pub track: Arc<Track>,
    /// Unlike the rest, it shows the process as it is now.
    pub memory: LiveMemory,
    pub space: Arc<AddressSpace>,
    pub tagged_code: Arc<TaggedCode>,
    /// In the order in which they were found. None for one that cannot be read.
    pub runtimes: Vec<Option<Arc<dyn RuntimeSnapshot>>>,
    /// What holds for any of them.
    pub properties: RuntimeProperties,
    /// A runtime that generates code cannot be read.
    pub has_unreadable_runtime: bool,
    pub chain_source: ChainSource,
    pub modules: Arc<ModuleCache>,
    /// Caches hold a weak reference, to learn when the process has been forgotten.
    pub lifetime: Arc<()>,
}

impl ProcessSnapshot {
    pub fn readable_runtimes(&self) -> impl Iterator<Item = &dyn RuntimeSnapshot> {
        self.runtimes.iter().filter_map(Option::as_deref)
    }

    /// Finds the files that were mapped at `time`.
    pub fn modules_at(&self, time: u64) -> ModuleFinder<'_> {
        self.modules.finder(self.key.pid, time)
    }

    /// With its bias.
    pub fn module_at(&self, address: u64, time: u64) -> Option<&(Arc<Module>, u64)> {
        self.space.module_at(address, &mut self.modules_at(time))
    }

    /// The module that holds an address of code, and the address within it.
    pub fn locate(&self, address: u64, time: u64) -> Option<(ModuleId, u64)> {
        let (module, bias) = self.module_at(address, time)?;
        Some((module.id, address.wrapping_sub(*bias)))
    }

    pub fn executable(&self, time: u64) -> Option<&Module> {
        Some(&self.space.first_module(&mut self.modules_at(time))?.0)
    }
}
