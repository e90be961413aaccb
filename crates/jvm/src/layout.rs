//! The offsets that a walk needs, chosen by which fields this JVM has. A missing one is an error, never a guess.

use ascribe_native::arch::Registers;
use ascribe_native::{Cursor, Entered, Memory};

use crate::calls::CacheLayout;
use crate::vm_structs::Struct;
use crate::vm_structs::VmStructs;

/// How a code blob's header says where one of its parts lies.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Pointer(u64),
    /// A 32-bit distance from the blob's start.
    Inline(u64),
    /// A 32-bit distance into a block that the header points to.
    Outside {
        block: u64,
        distance: u64,
    },
    /// A 16-bit distance from another part, which lies at a 32-bit distance from the blob's start.
    Nested {
        outer: u64,
        distance: u64,
    },
}

impl Part {
    pub fn address(self, header: &Struct) -> Option<u64> {
        let beyond = |base: u64, field| Some(base.wrapping_add_signed(header.i32(field)?.into()));
        match self {
            Self::Pointer(field) => header.u64(field),
            Self::Inline(field) => beyond(header.address, field),
            Self::Outside { block, distance } => beyond(header.u64(block)?, distance),
            Self::Nested { outer, distance } => {
                Some(beyond(header.address, outer)?.wrapping_add(header.u16(distance)?.into()))
            }
        }
    }
}

pub(crate) struct HeapLayout {
    /// The addresses of the `CodeHeap` objects.
    pub heaps: Vec<u64>,
    pub memory: u64,
    pub segment_map: u64,
    pub log2_segment_size: u64,
    pub low_boundary: u64,
    pub high_boundary: u64,
    pub block_size: u64,
    pub block_used: u64,
}

pub(crate) struct BlobLayout {
    pub header_size: u64,
    pub name: u64,
    pub size: u64,
    pub frame_size: u64,
    pub code: Part,
    pub compile_id: u64,
    pub method: u64,
    pub stubs: Part,
    pub pcs: Part,
    pub pcs_end: Part,
    pub scopes: Part,
    pub metadata: Part,
    pub metadata_end: Part,
    pub oop_maps: u64,
    pub oop_map_count: u64,
    pub deopt_handlers: Vec<Part>,
    pub original_pc: u64,
    pub pc_desc_size: u64,
    pub pc_desc_pc: u64,
    pub pc_desc_scope: u64,
}

pub(crate) struct MethodLayout {
    pub constant_part: u64,
    pub constant_part_size: u64,
    pub pool: u64,
    pub flags: u64,
    pub name_index: u64,
    pub code_size: u64,
    pub total_words: u64,
}

pub(crate) enum SourceFile {
    InPool(u64),
    InClass(u64),
}

pub(crate) struct ClassLayout {
    pub pool_size: u64,
    pub pool_length: u64,
    pub pool_holder: u64,
    pub loader: u64,
    pub source_file: SourceFile,
    pub name: u64,
    symbol_length: u64,
    symbol_body: u64,
}

pub(crate) struct InterpreterLayout {
    pub queue: u64,
    pub buffer: u64,
    pub queue_end: u64,
    pub codelet_size: u64,
    pub codelet_description: u64,
    /// In words from the frame pointer.
    pub bytecode_pointer_slot: i64,
}

pub(crate) struct AnchorLayout {
    pub in_call_wrapper: u64,
    sp: u64,
    pc: u64,
    fp: u64,
}

pub(crate) struct Layout {
    pub version: u64,
    /// Where the call stub's callee returns to.
    pub call_stub_return: u64,
    pub heap: HeapLayout,
    pub blob: BlobLayout,
    pub method: MethodLayout,
    pub class: ClassLayout,
    /// Nothing from JDK 23 on, whose compiled code lists all that is inlined into it.
    pub cache: Option<CacheLayout>,
    pub interpreter: InterpreterLayout,
    pub anchor: AnchorLayout,
}

struct Resolver<'a>(&'a VmStructs);

impl Resolver<'_> {
    fn get(&self, name: &str) -> Result<u64, OpenError> {
        self.0.field(name).ok_or_else(|| OpenError::Missing(name.into()))
    }

    fn any(&self, names: &[&str]) -> Result<u64, OpenError> {
        self.0.any_field(names).ok_or_else(|| OpenError::Missing(names.join("` or `")))
    }

    /// A part that has an address in some JDKs and a distance in others.
    fn part(&self, pointer: &str, distances: &[&str]) -> Result<Part, OpenError> {
        self.get(pointer).map(Part::Pointer).or_else(|_| self.any(distances).map(Part::Inline))
    }

    fn heaps(&self, memory: &dyn Memory) -> Result<Vec<u64>, OpenError> {
        const MAX_HEAPS: u64 = 8;
        if let Ok(only) = self.get("CodeCache::_heap") {
            return memory.pointer(only).map(|heap| vec![heap]).ok_or(OpenError::NotReady);
        }
        let (array, data) = (self.get("CodeCache::_heaps")?, self.get("GrowableArray<int>::_data")?);
        let len = self.any(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
        let read = || {
            let array = memory.pointer(array)?;
            let (len, data) = (memory.unsigned(array.wrapping_add(len), 4)?, memory.pointer(array.wrapping_add(data))?);
            (0..len.min(MAX_HEAPS)).map(|index| memory.pointer(data.wrapping_add(index * 8))).collect::<Option<_>>()
        };
        read().ok_or(OpenError::NotReady)
    }

    fn heap(&self, memory: &dyn Memory) -> Result<HeapLayout, OpenError> {
        Ok(HeapLayout {
            memory: self.get("CodeHeap::_memory")?,
            segment_map: self.get("CodeHeap::_segmap")?,
            log2_segment_size: self.get("CodeHeap::_log2_segment_size")?,
            low_boundary: self.get("VirtualSpace::_low_boundary")?,
            high_boundary: self.get("VirtualSpace::_high_boundary")?,
            block_size: self.get("HeapBlock")?,
            block_used: self.get("HeapBlock::Header::_used")?,
            heaps: self.heaps(memory)?,
        })
    }

    fn blob(&self) -> Result<BlobLayout, OpenError> {
        let pcs = self.get("nmethod::_scopes_pcs_offset")?;
        // JDK 23 moved the debug information out of the blob, and JDK 25 the table of methods.
        let (pcs, pcs_end, scopes) = match self.get("nmethod::_immutable_data") {
            Ok(block) => {
                let scopes = Part::Outside { block, distance: self.get("nmethod::_scopes_data_offset")? };
                (Part::Outside { block, distance: pcs }, scopes, scopes)
            }
            Err(_) => (
                Part::Inline(pcs),
                Part::Inline(self.get("nmethod::_dependencies_offset")?),
                self.part("CompiledMethod::_scopes_data_begin", &["nmethod::_scopes_data_offset"])?,
            ),
        };
        let (metadata, metadata_end) = match (self.get("CodeBlob::_mutable_data"), scopes) {
            (Ok(block), _) => (
                Part::Outside { block, distance: self.get("CodeBlob::_relocation_size")? },
                Part::Outside { block, distance: self.get("CodeBlob::_mutable_data_size")? },
            ),
            (Err(_), Part::Outside { .. }) => (
                Part::Nested {
                    outer: self.get("CodeBlob::_data_offset")?,
                    distance: self.get("nmethod::_metadata_offset")?,
                },
                Part::Inline(self.get("CodeBlob::_size")?),
            ),
            (Err(_), _) => (Part::Inline(self.get("nmethod::_metadata_offset")?), scopes),
        };
        let handler =
            ["nmethod::_deopt_handler_entry_offset", "nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset"];
        let method_handle_handler = ["nmethod::_deopt_mh_handler_offset", "nmethod::_deoptimize_mh_offset"];
        let mut deopt_handlers = vec![self.part("CompiledMethod::_deopt_handler_begin", &handler)?];
        deopt_handlers.extend(self.part("CompiledMethod::_deopt_mh_handler_begin", &method_handle_handler));
        Ok(BlobLayout {
            header_size: self.get("nmethod")?,
            name: self.get("CodeBlob::_name")?,
            size: self.get("CodeBlob::_size")?,
            frame_size: self.get("CodeBlob::_frame_size")?,
            code: self.part("CodeBlob::_code_begin", &["CodeBlob::_code_offset"])?,
            compile_id: self.get("nmethod::_compile_id")?,
            method: self.any(&["nmethod::_method", "CompiledMethod::_method"])?,
            stubs: Part::Inline(self.get("nmethod::_stub_offset")?),
            pcs,
            pcs_end,
            scopes,
            metadata,
            metadata_end,
            oop_maps: self.get("CodeBlob::_oop_maps")?,
            // It is the first field of each release's set.
            oop_map_count: self.any(&["ImmutableOopMapSet::_count", "OopMapSet::_om_count"]).unwrap_or(0),
            deopt_handlers,
            original_pc: self.get("nmethod::_orig_pc_offset")?,
            pc_desc_size: self.get("PcDesc")?.max(1),
            pc_desc_pc: self.get("PcDesc::_pc_offset")?,
            pc_desc_scope: self.get("PcDesc::_scope_decode_offset")?,
        })
    }

    fn method(&self) -> Result<MethodLayout, OpenError> {
        Ok(MethodLayout {
            constant_part: self.get("Method::_constMethod")?,
            constant_part_size: self.get("ConstMethod")?,
            pool: self.get("ConstMethod::_constants")?,
            flags: self.any(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            name_index: self.get("ConstMethod::_name_index")?,
            code_size: self.get("ConstMethod::_code_size")?,
            total_words: self.get("ConstMethod::_constMethod_size")?,
        })
    }

    fn class(&self) -> Result<ClassLayout, OpenError> {
        let in_class = self.get("InstanceKlass::_source_file_name_index").map(SourceFile::InClass);
        Ok(ClassLayout {
            pool_size: self.get("ConstantPool")?,
            pool_length: self.get("ConstantPool::_length")?,
            pool_holder: self.get("ConstantPool::_pool_holder")?,
            loader: self.any(&["Klass::_class_loader_data", "InstanceKlass::_class_loader_data"])?,
            source_file: in_class
                .or_else(|_| self.get("ConstantPool::_source_file_name_index").map(SourceFile::InPool))?,
            name: self.get("Klass::_name")?,
            symbol_length: self.get("Symbol::_length")?,
            symbol_body: self.get("Symbol::_body")?,
        })
    }
}

impl Layout {
    pub fn resolve(structs: &VmStructs, memory: &dyn Memory) -> Result<Self, OpenError> {
        let fields = Resolver(structs);
        // The code heaps exist by the time the call stub does.
        let call_stub_return =
            memory.pointer(fields.get("StubRoutines::_call_stub_return_address")?).ok_or(OpenError::NotReady)?;
        let version =
            structs.version(memory).ok_or(OpenError::Missing("Abstract_VM_Version::_vm_major_version".into()))?;
        Ok(Self {
            version,
            call_stub_return,
            heap: fields.heap(memory)?,
            blob: fields.blob()?,
            method: fields.method()?,
            class: fields.class()?,
            cache: CacheLayout::resolve(structs).filter(|_| version < 23),
            interpreter: InterpreterLayout {
                queue: fields.get("AbstractInterpreter::_code")?,
                buffer: fields.get("StubQueue::_stub_buffer")?,
                queue_end: fields.get("StubQueue::_queue_end")?,
                codelet_size: fields.get("InterpreterCodelet::_size")?,
                codelet_description: fields.get("InterpreterCodelet::_description")?,
                bytecode_pointer_slot: crate::arch::bytecode_pointer_slot(version),
            },
            anchor: AnchorLayout {
                in_call_wrapper: fields.get("JavaCallWrapper::_anchor")?,
                sp: fields.get("JavaFrameAnchor::_last_Java_sp")?,
                pc: fields.get("JavaFrameAnchor::_last_Java_pc")?,
                fp: fields.get("JavaFrameAnchor::_last_Java_fp")?,
            },
        })
    }
}

impl ClassLayout {
    /// The text of a `Symbol`, if it can be a name.
    fn symbol(&self, memory: &dyn Memory, address: u64) -> Option<String> {
        const USUAL_SIZE: usize = 160;
        let mut bytes = memory.up_to(address, USUAL_SIZE);
        let len = u16::from_le_bytes(*bytes.get(self.symbol_length as usize..)?.first_chunk()?);
        let body = self.symbol_body as usize..(self.symbol_body as usize).checked_add(len.into())?;
        if body.end > bytes.len() {
            bytes = memory.bytes(address, body.end)?;
        }
        crate::names::from_modified_utf8(&bytes[body]).filter(|name| !name.is_empty())
    }

    pub fn name_of(&self, memory: &dyn Memory, klass: u64) -> Option<String> {
        self.symbol(memory, memory.pointer(klass.wrapping_add(self.name))?)
    }

    pub fn pool_text(&self, memory: &dyn Memory, pool: u64, index: u64) -> Option<String> {
        self.symbol(memory, memory.pointer(pool.wrapping_add(self.pool_size).wrapping_add(index * 8))?)
    }
}

impl AnchorLayout {
    /// The frame that a `JavaFrameAnchor` notes: None if it cannot be read, and `Some(None)` if it notes none.
    pub fn cursor(&self, anchor: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Option<Cursor>> {
        let field = |offset| word(anchor.wrapping_add(offset));
        let sp = field(self.sp)?;
        if sp == 0 {
            return Some(None);
        }
        let pc = field(self.pc).filter(|&pc| pc != 0).or_else(|| word(sp.wrapping_sub(8)))?;
        Some(Some(Cursor { registers: Registers::frame(pc, sp, field(self.fp)), entered: Entered::FromNative }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("the JVM has not started yet")]
    NotReady,
    #[error("it does not describe `{0}`")]
    Missing(String),
}
