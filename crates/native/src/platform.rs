//! What a program was built for, which decides whether it can be walked and whether it can load the agent.

use std::fmt;
use std::fs::File;

use object::elf;

use crate::{Bytes, Memory, Module, ModuleId, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Glibc,
    Musl,
    Static,
    /// x86 or x32.
    Narrow,
    /// Another processor.
    Foreign,
}

impl Platform {
    /// None for what is no ELF file, such as a script.
    pub fn of_file(file: &File) -> Option<Self> {
        let bytes = Bytes::of_file(file).ok()?;
        let start: &[u8; 20] = bytes.first_chunk().filter(|start| start.starts_with(b"\x7fELF"))?;
        let (is_wide, machine) = (start[4] == 2, u16::from_le_bytes([start[18], start[19]]));
        match (machine, is_wide) {
            (62, true) => Some(Module::parse(ModuleId(0), Origin::default(), bytes)?.platform()),
            (3 | 62, false) => Some(Self::Narrow),
            _ => Some(Self::Foreign),
        }
    }

    pub fn is_x86_64(self) -> bool {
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
