//! Allocation samples on JDK 8, which has no sampler of its own. Hardware breakpoints, which change no code, watch the
//! two functions that HotSpot calls when a thread takes a new allocation buffer or allocates outside its own.

use std::sync::Arc;

use ascribe_linux::Pid;
use ascribe_native::SymbolTable;
use ascribe_native::x86_64::{Register, Registers};

use super::{Decoder, Trace};
use crate::capture::Breakpoints;
use crate::sources::Observed;

/// Each takes the class first, and third the bytes that the event stands for.
const FUNCTIONS: [&str; 2] = [
    "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP8HeapWordmmP6Thread",
    "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP8HeapWordmP6Thread",
];

impl Decoder {
    /// None if this JVM cannot be watched.
    pub(super) fn watch_refills(&mut self, pid: Pid) -> Option<()> {
        let process = self.world.processes.get_mut(&pid)?;
        process.read_mappings();
        let (library, bias) = process.space.module_at(process.jvm_library?, &mut self.world.tracer.modules.of(pid))?;
        let symbols = SymbolTable::internal(library)?;
        let addresses = FUNCTIONS.iter().map(|name| Some(symbols.address_of(name)?.wrapping_add(*bias)));
        self.breakpoints.as_ref()?.send(Breakpoints { pid, addresses: addresses.collect::<Option<_>>()? }).ok()
    }

    pub(super) fn refill(&mut self, pid: Pid, registers: Option<Registers>, trace: Arc<Trace>) -> Option<Observed> {
        let (jvm, memory) = self.world.processes.get_mut(&pid)?.jvm()?;
        let class = jvm.class_at(memory, registers?.get(Register::RDI)?)?;
        Some(Observed::Alloc { trace, class, bytes: registers?.get(Register::RDX)?, object: None })
    }
}
