//! Everything that depends on the processor.

use object::elf;

use crate::empty_library::Architecture;

#[cfg(target_arch = "x86_64")]
pub(crate) const OWN_ARCHITECTURE: Architecture =
    Architecture { platforms: &["x86_64", "haswell", "xeon_phi"], machine: elf::EM_X86_64.0, word_bytes: 8 };

#[cfg(target_arch = "x86_64")]
pub(crate) const OTHER_ARCHITECTURES: [Architecture; 2] = [
    Architecture { platforms: &["i386", "i486", "i586", "i686"], machine: elf::EM_386.0, word_bytes: 4 },
    Architecture { platforms: &["aarch64"], machine: elf::EM_AARCH64.0, word_bytes: 8 },
];

#[cfg(target_arch = "aarch64")]
pub(crate) const OWN_ARCHITECTURE: Architecture =
    Architecture { platforms: &["aarch64"], machine: elf::EM_AARCH64.0, word_bytes: 8 };

#[cfg(target_arch = "aarch64")]
pub(crate) const OTHER_ARCHITECTURES: [Architecture; 2] = [
    Architecture { platforms: &["v7l", "v8l"], machine: elf::EM_ARM.0, word_bytes: 4 },
    Architecture { platforms: &["x86_64", "haswell"], machine: elf::EM_X86_64.0, word_bytes: 8 },
];
