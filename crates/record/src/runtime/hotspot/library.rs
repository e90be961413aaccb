//! From `libjvm.so` to a JVM that can be read.

use ascribe_jvm::{Flag, Jvm, OpenError, VmStructs};
use ascribe_linux::memory::MemoryWriter;
use ascribe_native::{Module, Region, SymbolTable};

use crate::memory::LiveMemory;

/// Without it, the compilers say which inlined method a pc belongs to only at safepoints.
const EXACT_INLINING: &str = "DebugNonSafepoints";

pub enum Unreadable {
    /// It is still starting, or has ended.
    NotNow,
    /// With the reason and the remedy.
    Never(String),
}

pub fn is_jvm_library(region: &Region) -> bool {
    region.path.ends_with("/libjvm.so")
}

pub fn open(library: &Module, bias: u64, memory: &LiveMemory) -> Result<Jvm, Unreadable> {
    let exported = SymbolTable::exported(library);
    let internal = SymbolTable::internal(library);
    let find = |table: &Option<SymbolTable>, name: &str| Some(table.as_ref()?.address_of(name)?.wrapping_add(bias));
    let Some(table) = find(&exported, "gHotSpotVMStructs") else {
        return Err(Unreadable::Never("this JVM is not HotSpot; use an OpenJDK build".into()));
    };
    if let Err(error) = memory.0.read(table, &mut [0]) {
        let denial = "the JVM's memory may not be read; run as its user with CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0";
        return Err(match error.raw_os_error() {
            Some(libc::EPERM | libc::ENOSYS) => Unreadable::Never(denial.into()),
            _ => Unreadable::NotNow,
        });
    }
    let symbol = |name: &str| find(&exported, name).or_else(|| find(&internal, name));
    let structs = VmStructs::read(memory, &symbol).ok_or(Unreadable::NotNow)?;
    let release = structs.release(memory).unwrap_or("of unknown version".into());
    Jvm::open(structs, memory).map_err(|error| match error {
        OpenError::NotReady => Unreadable::NotNow,
        error => Unreadable::Never(format!(
            "JVM {release} has an unknown layout: {error}; use JDK 8 to 27, or a newer ascribe"
        )),
    })
}

/// Returns the flag as it was. One that the user has switched off stays off.
pub fn switch_on_exact_inlining(jvm: &Jvm, memory: &LiveMemory, writer: &MemoryWriter) -> Option<Flag> {
    let flag = jvm.structs().flag(memory, EXACT_INLINING)?;
    if !flag.is_on && !flag.was_chosen {
        writer.write(flag.address, &[1]).ok()?;
    }
    Some(flag)
}
