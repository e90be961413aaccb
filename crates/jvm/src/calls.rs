//! What a method's bytecodes call. Before JDK 23, compiled code does not list an inlined method that has no safepoint.

use std::ops::RangeInclusive;

use ascribe_native::Memory;

use crate::layout::Layout;
use crate::method::Method;
use crate::{VmStructs, class_name};

const INVOKES: RangeInclusive<u8> = 0xb6..=0xba;
/// HotSpot rewrites some calls to bytecodes of its own, which lie here in every release.
const REWRITTEN: RangeInclusive<u8> = 0xe2..=0xe9;
const INVOKE_DYNAMIC: u8 = 0xba;
const INVOKE_SPECIAL: u8 = 0xb7;
const INVOKE_STATIC: u8 = 0xb8;

/// Where the operand of a call leads.
pub(crate) struct CacheLayout {
    cache: u64,
    entries: Entries,
}

enum Entries {
    /// Up to JDK 21, they follow the cache's header, and fields have them too.
    Shared { length: u64, header_size: u64, size: u64, indices: u64, first: u64, second: u64 },
    /// JDK 22 has an array of its own for methods, whose entries begin with the `Method*`.
    OfMethods { array: u64, data: u64, size: u64, pool_index: u64 },
}

pub(crate) struct Call {
    /// As the caller's source spells it.
    pub name: String,
    /// The `Method*`, unless the call goes by a table.
    pub target: u64,
}

impl CacheLayout {
    pub fn resolve(structs: &VmStructs) -> Option<Self> {
        let field = |name| structs.field(name);
        let entries = match field("ConstantPoolCache::_resolved_method_entries") {
            Some(array) => Entries::OfMethods {
                array,
                data: field("Array<ResolvedMethodEntry>::_data[0]")?,
                size: field("ResolvedMethodEntry")?,
                pool_index: field("ResolvedMethodEntry::_cpool_index")?,
            },
            None => Entries::Shared {
                length: field("ConstantPoolCache::_length")?,
                header_size: field("ConstantPoolCache")?,
                size: field("ConstantPoolCacheEntry")?,
                indices: field("ConstantPoolCacheEntry::_indices")?,
                first: field("ConstantPoolCacheEntry::_f1")?,
                second: field("ConstantPoolCacheEntry::_f2")?,
            },
        };
        Some(Self { cache: field("ConstantPool::_cache")?, entries })
    }

    /// The index into the constant pool, and the target.
    fn entry(&self, memory: &dyn Memory, pool: u64, opcode: u8, index: u64) -> Option<(u64, u64)> {
        let cache = memory.pointer(pool.wrapping_add(self.cache))?;
        let (pool_index, target) = match self.entries {
            Entries::Shared { length, header_size, size, indices, first, second } => {
                (index < memory.unsigned(cache.wrapping_add(length), 4)?).then_some(())?;
                let entry = cache.wrapping_add(header_size + index * size);
                // Above the index lie the bytecodes that it has been resolved for.
                let indices = memory.unsigned(entry.wrapping_add(indices), 4)?;
                indices.to_le_bytes()[2..].iter().any(|byte| INVOKES.contains(byte)).then_some(())?;
                let target = if matches!(opcode, INVOKE_STATIC | INVOKE_SPECIAL) { first } else { second };
                (indices & 0xffff, entry.wrapping_add(target))
            }
            Entries::OfMethods { array, data, size, pool_index } => {
                let array = memory.pointer(cache.wrapping_add(array))?;
                (index < memory.unsigned(array, 4)?).then_some(())?;
                let entry = array.wrapping_add(data + index * size);
                (memory.unsigned(entry.wrapping_add(pool_index), 2)?, entry)
            }
        };
        Some((pool_index, memory.unsigned(target, 8)?))
    }
}

fn name_in_pool(layout: &Layout, memory: &dyn Memory, pool: u64, index: u64) -> Option<String> {
    let slot = |index: u64| pool.wrapping_add(layout.class.pool_size + index * 8);
    let halves = |index| memory.unsigned(slot(index), 4).map(|both| (both & 0xffff, both >> 16));
    let (class, name_and_type) = halves(index)?;
    // From JDK 10 on, a class's slot has the index of its name in place of the `Klass*`.
    let class = match layout.version {
        ..=9 => layout.class.name_of(memory, memory.pointer(slot(class))?)?,
        _ => layout.class.pool_text(memory, pool, halves(class)?.1)?,
    };
    Some(format!("{}.{}", class_name(&class), layout.class.pool_text(memory, pool, halves(name_and_type)?.0)?))
}

/// An operand that looks like a call counts as one.
fn is_call(byte: u8) -> bool {
    INVOKES.contains(&byte) || REWRITTEN.contains(&byte)
}

impl Method {
    fn code(&self, memory: &dyn Memory) -> Option<Vec<u8>> {
        memory.bytes(self.bytecodes.start, (self.bytecodes.end - self.bytecodes.start) as usize)
    }

    /// Whether a compiler may have inlined others into it.
    pub fn may_call(&self, memory: &dyn Memory) -> bool {
        self.code(memory).is_none_or(|code| code.into_iter().any(is_call))
    }

    /// Those that have run.
    pub fn calls(&self, layout: &Layout, memory: &dyn Memory) -> Vec<Call> {
        let code = self.code(memory).unwrap_or_default();
        let call = |bytes: &[u8]| {
            let index = u16::from_le_bytes([bytes[1], bytes[2]]).into();
            let (index, target) = layout.cache.as_ref()?.entry(memory, self.pool, bytes[0], index)?;
            Some(Call { name: name_in_pool(layout, memory, self.pool, index)?, target })
        };
        code.windows(3).filter(|bytes| is_call(bytes[0]) && bytes[0] != INVOKE_DYNAMIC).filter_map(call).collect()
    }
}
