//! The flags of a running JVM, read from its memory. The command line would miss those from files and variables.

use ascribe_jvm::VmStructs;
use ascribe_linux::files::{Root, open_regular};
use ascribe_linux::memory::ProcessMemory;
use ascribe_native::{Bytes, Memory, Module, ModuleId, Origin, SymbolTable};

use super::process::Process;

struct Remote(ProcessMemory);

impl Memory for Remote {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer).unwrap_or(0)
    }

    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        self.0.read_words(addresses)
    }
}

pub struct Flags {
    memory: Remote,
    structs: VmStructs,
}

impl Flags {
    pub fn read(process: &Process) -> Option<Flags> {
        let code = &process.jvm_code;
        // The first needs privileges, but also finds a library that an upgrade has since replaced.
        let mapped = process.directory.join(format!("map_files/{:x}-{:x}", code.start, code.end));
        let file = open_regular(&mapped).or_else(|| Root::of(process.pid)?.open(code.path.as_ref()))?;
        let module = Module::parse(ModuleId(0), Origin::default(), Bytes::of_file(&file).ok()?)?;
        let (symbols, bias) = (SymbolTable::exported(&module)?, module.bias(code.start, code.file_offset)?);
        let memory = Remote(ProcessMemory::new(process.pid));
        let structs = VmStructs::read(&memory, &|name| Some(symbols.address_of(name)?.wrapping_add(bias)))?;
        Some(Flags { memory, structs })
    }

    pub fn is_on(&self, name: &str) -> Option<bool> {
        Some(self.structs.flag(&self.memory, name)?.is_on)
    }

    /// The JDK's feature version.
    pub fn version(&self) -> Option<u64> {
        self.structs.version(&self.memory)
    }
}
