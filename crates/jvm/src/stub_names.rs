//! The names of the routines that share a blob, such as `jbyte_disjoint_arraycopy`.

use std::collections::BTreeMap;
use std::ops::Range;

use ascribe_native::Memory;

use crate::VmStructs;
use crate::vm_structs::{Struct, text};

const MAX_STUBS: usize = 10_000;

/// `StubCodeDesc` is not in VMStructs: it is a link, a group, a name, in JDK 8 an index, and the code's bounds.
const NEXT: u64 = 0;
const NAME: u64 = 16;

pub(crate) struct StubNames {
    /// None if `libjvm.so` is stripped.
    list: Option<u64>,
    newest: u64,
    /// The code of each, by the address of its description.
    stubs: BTreeMap<u64, Range<u64>>,
}

impl StubNames {
    pub fn new(structs: &VmStructs) -> Self {
        Self { list: structs.field("StubCodeDesc::_list"), newest: 0, stubs: BTreeMap::new() }
    }

    /// New stubs go to the list's head. The one that was there last time may have been unfinished.
    fn read_new(&mut self, memory: &dyn Memory, version: u64) -> Option<()> {
        let begin = if version == 8 { 32 } else { 24 };
        let head = memory.pointer(self.list?)?;
        let mut next = head;
        for _ in 0..MAX_STUBS {
            let description = Struct::read(memory, next, begin + 16);
            self.stubs.insert(next, description.u64(begin)?..description.u64(begin + 8)?);
            let Some(older) = description.u64(NEXT).filter(|&older| older != 0 && next != self.newest) else { break };
            next = older;
        }
        self.newest = head;
        Some(())
    }

    pub fn name_at(&mut self, memory: &dyn Memory, version: u64, pc: u64) -> Option<String> {
        let find =
            |stubs: &BTreeMap<u64, Range<u64>>| stubs.iter().find(|(_, code)| code.contains(&pc)).map(|(at, _)| *at);
        let description =
            find(&self.stubs).or_else(|| self.read_new(memory, version).and_then(|()| find(&self.stubs)))?;
        text(memory, description, NAME)
    }
}
