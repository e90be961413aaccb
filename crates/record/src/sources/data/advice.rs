//! Says which of a process's variables cannot be seen, and why.

use ascribe_linux::clock;
use ascribe_native::{Platform, SymbolTable};

use crate::notes::Notes;
use crate::process::ProcessSnapshot;

const OWN_ALLOCATORS: [&str; 5] = ["malloc", "_rjem_malloc", "je_malloc", "mi_malloc", "tc_malloc"];

pub fn name_what_is_missing(process: &ProcessSnapshot, is_attached: bool, is_heap_followed: bool, notes: &mut Notes) {
    if process.properties.moves_objects {
        for runtime in process.readable_runtimes() {
            if let Some(Err(why)) = runtime.object_reader(&process.memory) {
                notes.warn("no-fields", why);
            }
        }
        return;
    }
    let Some(program) = process.executable(clock::monotonic()) else { return };
    let tables = [SymbolTable::internal(program), SymbolTable::exported(program)];
    let defines = |name: &&&str| tables.iter().flatten().any(|table| table.address_of(name).is_some());
    let why = if is_attached {
        "ascribe attached to it; launch it under ascribe".into()
    } else if program.platform() != Platform::OF_AGENT {
        format!("it is {}; {}", program.platform(), program.platform().remedy())
    } else if let Some(name) = OWN_ALLOCATORS.iter().find(defines) {
        format!("it has an allocator of its own (`{name}`); link that as a shared library")
    } else if !is_heap_followed {
        "the shim was not loaded into it; leave LD_PRELOAD as ascribe sets it".into()
    } else {
        return;
    };
    notes.warn("no-heap", &format!("the heap variables of {} are not told apart, since {why}", program.name()));
}
