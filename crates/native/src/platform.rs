//! What a program was built for, which decides whether it can be walked and whether it can load the agent.

use std::fmt;
use std::fs::File;

use object::elf;

use crate::{Bytes, Memory, Module, ModuleId, Origin, arch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Glibc,
    Musl,
    Static,
    /// A 32-bit program of this processor.
    Narrow,
    /// Another processor.
    Foreign,
}

impl Platform {
    /// What the agent is built for, which is ascribe's own C library.
    pub const OF_AGENT: Self = if cfg!(target_env = "musl") { Self::Musl } else { Self::Glibc };

    /// What to do about a program of this platform, which cannot load the agent.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Glibc => "use the build of ascribe for glibc",
            Self::Musl => "use ascribe-musl",
            Self::Static => "link it dynamically",
            Self::Narrow | Self::Foreign => "build it for this processor, with 64 bits",
        }
    }

    /// None for what is no ELF file, such as a script.
    pub fn of_file(file: &File) -> Option<Self> {
        let bytes = Bytes::of_file(file).ok()?;
        let start: &[u8; 20] = bytes.first_chunk().filter(|start| start.starts_with(b"\x7fELF"))?;
        let (is_wide, machine) = (start[4] == 2, u16::from_le_bytes([start[18], start[19]]));
        match (machine, is_wide) {
            (arch::ELF_MACHINE, true) => Some(Module::parse(ModuleId(0), Origin::default(), bytes)?.platform()),
            (arch::NARROW_ELF_MACHINE | arch::ELF_MACHINE, false) => Some(Self::Narrow),
            _ => Some(Self::Foreign),
        }
    }

    pub fn can_be_walked(self) -> bool {
        !matches!(self, Self::Narrow | Self::Foreign)
    }
}

/// Completes "it is".
impl fmt::Display for Platform {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Glibc => "linked against glibc",
            Self::Musl => "linked against musl",
            Self::Static => "a static executable",
            Self::Narrow => "a 32-bit program",
            Self::Foreign => "built for another processor",
        })
    }
}

impl Module {
    /// Of an executable.
    pub fn platform(&self) -> Platform {
        match self.segment(elf::PT_INTERP) {
            None => Platform::Static,
            Some((address, _)) if self.c_string(address).is_some_and(|path| path.contains("ld-musl")) => Platform::Musl,
            Some(_) => Platform::Glibc,
        }
    }
}
