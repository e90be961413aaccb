//! Allocation samples on JDK 8 to 10, which have no sampler of their own. Hardware breakpoints, which change no code,
//! watch the two functions that HotSpot calls when a thread takes a new allocation buffer or allocates outside its own.

use std::any::Any;

use ascribe_native::arch::{Register, Registers};
use ascribe_native::{AddressSpace, Memory, ModuleSource, SymbolTable};

use super::library::is_jvm_library;
use super::snapshot::JvmSnapshot;
use crate::runtime::interface::RuntimeSnapshot;

/// Both take the class first. The first then takes the sizes of the new buffer and of the object, and the second the
/// object's. Some releases pass the object's address before those, so each pair comes with the first size's position.
const FUNCTIONS: [([&str; 2], usize); 3] = [
    (
        [
            "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP8HeapWordmmP6Thread",
            "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP8HeapWordmP6Thread",
        ],
        2,
    ),
    (
        [
            "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandlemm",
            "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandlem",
        ],
        1,
    ),
    (
        [
            "_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassP8HeapWordmmP6Thread",
            "_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassP8HeapWordmP6Thread",
        ],
        2,
    ),
];

const LARGEST_SIZE: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct RefillProbes {
    pub addresses: [u64; 2],
    first_size: usize,
}

pub struct Refill {
    pub class: String,
    pub object_size: u64,
    /// None for an object outside the thread's buffer.
    pub new_buffer_size: Option<u64>,
}

impl RefillProbes {
    /// None if this JVM cannot be watched.
    pub fn find(space: &AddressSpace, modules: &mut dyn ModuleSource) -> Option<Self> {
        let (library, bias) = space.module_at(space.regions().find(|it| is_jvm_library(it))?.start, modules)?;
        let symbols = SymbolTable::internal(library)?;
        let address = |name| Some(symbols.address_of(name)?.wrapping_add(*bias));
        FUNCTIONS.iter().find_map(|&([new_buffer, outside], first_size)| {
            Some(Self { addresses: [address(new_buffer)?, address(outside)?], first_size })
        })
    }

    /// What a thread was allocating when it hit one of the probes.
    pub fn read(&self, runtime: &dyn RuntimeSnapshot, memory: &dyn Memory, registers: &Registers) -> Option<Refill> {
        let jvm = &(runtime as &dyn Any).downcast_ref::<JvmSnapshot>()?.jvm;
        let class = jvm.class_at(memory, registers.get(Register::ARGUMENTS[0])?)?;
        let size = |index: usize| Some(registers.get(Register::ARGUMENTS[self.first_size + index])?.min(LARGEST_SIZE));
        Some(if registers.pc() == self.addresses[0] {
            Refill { class, object_size: size(1)?, new_buffer_size: Some(size(0)?) }
        } else {
            Refill { class, object_size: size(0)?, new_buffer_size: None }
        })
    }
}
