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

    /// Runs `load` as if the JVM had been started with `-XX:+EnableDynamicAgentLoading`, which keeps JDK 21 and later
    /// from printing a warning. A JVM in which the flag is off still refuses.
    pub fn expecting_an_agent<T>(&self, load: impl FnOnce() -> T) -> T {
        const WAS_SET_ON_COMMAND_LINE: u32 = 1 << 17;

        let writer = self.memory.0.writer();
        let flag = self.structs.flag(&self.memory, "EnableDynamicAgentLoading").filter(|flag| flag.is_on);
        let origin =
            flag.and_then(|flag| Some((flag.origin_address, self.memory.unsigned(flag.origin_address, 4)? as u32)));
        let Some((address, bits)) = origin else { return load() };
        // If the write is refused, the JVM only prints its warning.
        let _ = writer.write(address, &(bits | WAS_SET_ON_COMMAND_LINE).to_le_bytes());
        let result = load();
        let _ = writer.write(address, &bits.to_le_bytes());
        result
    }

    /// The JDK's feature version.
    pub fn version(&self) -> Option<u64> {
        self.structs.version(&self.memory)
    }
}
