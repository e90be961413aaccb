//! The JVM's `-XX:` flags.

use ascribe_native::Memory;

use crate::VmStructs;

const MAX_FLAGS: u64 = 10_000;

/// A boolean flag.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// Of its one byte.
    pub address: u64,
    pub is_on: bool,
    /// The user or the JVM has set it, so it is not just the default.
    pub was_chosen: bool,
    /// The address of the 32 bits that say where its value came from.
    pub origin_address: u64,
}

impl VmStructs {
    pub fn flag(&self, memory: &dyn Memory, name: &str) -> Option<Flag> {
        const ORIGIN_BITS: u64 = 0xf;
        let field = |suffix: &str| self.any_field(&[&format!("JVMFlag{suffix}"), &format!("Flag{suffix}")]);
        let (table, count) = (memory.pointer(field("::flags")?)?, memory.u64(field("::numFlags")?)?.min(MAX_FLAGS));
        let (size, name_field) = (field("")?, field("::_name")?);
        let entry = |index: u64| table.wrapping_add(index.wrapping_mul(size));
        let names = memory.words(&(0..count).map(|index| entry(index).wrapping_add(name_field)).collect::<Vec<_>>());

        // One word of each name, read together, leaves few to read whole.
        let names: Vec<u64> = names.into_iter().map(Option::unwrap_or_default).collect();
        let starts_alike = |word: u64| word.to_le_bytes().iter().zip(name.bytes()).all(|(&one, other)| one == other);
        let candidates = memory.words(&names).into_iter().zip(0..).filter(|(word, _)| word.is_some_and(starts_alike));
        let index = candidates
            .map(|(_, index)| index)
            .find(|&it| memory.c_string(names[it as usize]).as_deref() == Some(name))?;

        let address = memory.pointer(entry(index).wrapping_add(field("::_addr")?))?;
        let origin_address = entry(index).wrapping_add(field("::_flags")?);
        let origin = memory.unsigned(origin_address, 4)? & ORIGIN_BITS;
        let value = memory.unsigned(address, 1).filter(|&value| value <= 1)?;
        Some(Flag { address, is_on: value == 1, was_chosen: origin != 0, origin_address })
    }
}
