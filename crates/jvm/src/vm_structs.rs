//! The tables in which HotSpot describes its own types to debuggers.

use std::cell::RefCell;
use std::collections::BTreeMap;

use ascribe_native::Memory;
use rustc_hash::FxHashMap;

const MAX_ENTRIES: u64 = 10_000;
const PAGE: u64 = 4096;

/// Statics that the tables lack, and that an unstripped `libjvm.so` still names.
const PRIVATE_STATICS: [(&str, &str); 3] = [
    ("StubCodeDesc::_list", "_ZN12StubCodeDesc5_listE"),
    ("Events::_vm_operations", "_ZN6Events14_vm_operationsE"),
    ("Events::_messages", "_ZN6Events9_messagesE"),
];

/// `Type::field` gives a field's offset or a static's address, and `Type` gives a size.
#[derive(Clone, Debug, Default)]
pub struct VmStructs {
    pub entries: BTreeMap<String, u64>,
}

/// The tables' few thousand strings lie on far fewer pages.
struct PageCache<'a> {
    memory: &'a dyn Memory,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl Memory for PageCache<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let (mut pages, mut done) = (self.pages.borrow_mut(), 0);
        while done < buffer.len() {
            let at = address.wrapping_add(done as u64);
            let page = pages.entry(at / PAGE).or_insert_with(|| self.memory.up_to(at / PAGE * PAGE, PAGE as usize));
            let Some(rest) = page.get((at % PAGE) as usize..).filter(|rest| !rest.is_empty()) else { break };
            let len = rest.len().min(buffer.len() - done);
            buffer[done..done + len].copy_from_slice(&rest[..len]);
            done += len;
        }
        done
    }
}

impl VmStructs {
    /// `symbol` gives the address of a symbol of `libjvm.so`. None until the loader has relocated the library.
    pub fn read(memory: &dyn Memory, symbol: &dyn Fn(&str) -> Option<u64>) -> Option<Self> {
        let memory = &PageCache { memory, pages: RefCell::default() };
        let global = |name: &str| memory.u64(symbol(&format!("gHotSpotVM{name}"))?);
        let rows = |table: &str| {
            let (first, stride) = (global(&format!("{table}s"))?, global(&format!("{table}EntryArrayStride"))?);
            let type_name = global(&format!("{table}EntryTypeNameOffset"))?;
            let rows = (0..MAX_ENTRIES).map(move |index| first.wrapping_add(index.wrapping_mul(stride)));
            (stride > 0).then(|| rows.map_while(move |row| Some((row, text(memory, row, type_name)?))))
        };
        let column = |name: &str| global(&format!("StructEntry{name}Offset"));
        let (field_name, is_static) = (column("FieldName")?, column("IsStatic")?);
        let (offset, address, size) = (column("Offset")?, column("Address")?, global("TypeEntrySizeOffset")?);

        let mut entries = BTreeMap::new();
        for (row, type_name) in rows("Struct")? {
            let value = if memory.unsigned(row.wrapping_add(is_static), 4)? == 0 { offset } else { address };
            entries.insert(
                format!("{type_name}::{}", text(memory, row, field_name)?),
                memory.u64(row.wrapping_add(value))?,
            );
        }
        for (row, type_name) in rows("Type")? {
            entries.insert(type_name, memory.u64(row.wrapping_add(size))?);
        }
        if entries.is_empty() {
            return None;
        }
        entries.extend(PRIVATE_STATICS.iter().filter_map(|(name, mangled)| Some((name.to_string(), symbol(mangled)?))));
        Some(Self { entries })
    }

    pub(crate) fn field(&self, name: &str) -> Option<u64> {
        self.entries.get(name).copied()
    }

    /// A field that JDKs keep under different names.
    pub(crate) fn any_field(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.field(name))
    }

    /// Such as `17.0.15+6`.
    pub fn release(&self, memory: &dyn Memory) -> Option<String> {
        text(memory, self.field("Abstract_VM_Version::_s_vm_release")?, 0)
    }

    /// The JDK's feature version. JDK 8's HotSpot calls itself 25, and is told by its single code heap.
    pub fn version(&self, memory: &dyn Memory) -> Option<u64> {
        if self.field("CodeCache::_heap").is_some() {
            return Some(8);
        }
        memory.unsigned(self.field("Abstract_VM_Version::_vm_major_version")?, 4).filter(|&version| version > 0)
    }
}

/// The C string that a field points to.
pub(crate) fn text(memory: &dyn Memory, object: u64, field: u64) -> Option<String> {
    memory.c_string(memory.pointer(object.wrapping_add(field))?)
}

/// The start of a struct, copied in one read.
pub(crate) struct Struct {
    pub address: u64,
    bytes: Vec<u8>,
}

impl Struct {
    pub fn read(memory: &dyn Memory, address: u64, len: u64) -> Self {
        Self { address, bytes: memory.up_to(address, len.min(PAGE) as usize) }
    }

    fn array<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        self.bytes.get(offset as usize..)?.first_chunk().copied()
    }

    pub fn u64(&self, offset: u64) -> Option<u64> {
        self.array(offset).map(u64::from_le_bytes)
    }

    pub fn i32(&self, offset: u64) -> Option<i32> {
        self.array(offset).map(i32::from_le_bytes)
    }

    pub fn u16(&self, offset: u64) -> Option<u16> {
        self.array(offset).map(u16::from_le_bytes)
    }
}
