//! Asks the kernel for the name of one function. Listing all of them in `/proc/kallsyms` takes it 50 ms.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering;

use super::assembler::Register::{R1, R2, R3, R4, R5};
use super::assembler::{Assembler, Helper};
use super::syscall::{self, Map};
use crate::mapping::SharedMapping;

/// The shared value is the address, and then room for its name.
const NAME: usize = 8;
const LONGEST_NAME: usize = 512;

pub struct KernelNames {
    program: OwnedFd,
    shared: SharedMapping,
}

impl KernelNames {
    /// Needs CAP_BPF and CAP_PERFMON, and Linux 5.13.
    pub fn load() -> io::Result<Self> {
        let format = Map::new(syscall::MAP_TYPE_ARRAY, 1, syscall::READ_ONLY_FOR_PROGRAMS)?;
        format.set(0u32, *b"%ps\0")?;
        syscall::freeze(format.as_fd())?;
        let shared = syscall::create_array(NAME + LONGEST_NAME, 1, syscall::MMAPABLE)?;

        let mut code = Assembler::default();
        code.set_map_value(R4, shared.as_fd());
        code.set(R5, NAME as i32);
        code.set_sum(R1, R4, NAME as i32);
        code.set(R2, LONGEST_NAME as i32);
        code.set_map_value(R3, format.as_fd());
        code.call(Helper::Snprintf);
        code.exit_with(0);
        let program = syscall::load_program(syscall::PROG_TYPE_RAW_TRACEPOINT, &code.finish())?;
        syscall::run(program.as_fd())?;
        Ok(Self { program, shared: SharedMapping::new(shared.as_fd(), NAME + LONGEST_NAME)? })
    }

    pub fn name(&mut self, address: u64) -> Option<String> {
        self.shared.counter(0).store(address, Ordering::SeqCst);
        syscall::run(self.program.as_fd()).ok()?;
        // SAFETY: the program writes there only while it runs.
        let printed = CStr::from_bytes_until_nul(unsafe { self.shared.bytes(NAME, LONGEST_NAME) }).ok()?;
        // A module's name follows, and an address without a symbol is printed as a number.
        let name = printed.to_str().ok()?.split(' ').next()?;
        if name.starts_with("0x") { None } else { Some(name.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_names_of_kallsyms() {
        let Ok(mut names) = KernelNames::load() else { return eprintln!("SKIPPED: naming by BPF needs root") };
        let listed = std::fs::read_to_string("/proc/kallsyms").unwrap();
        let line = listed.lines().find(|line| line.ends_with(" vfs_read")).unwrap();
        let address = u64::from_str_radix(&line[..16], 16).unwrap();
        assert_eq!([names.name(address + 9), names.name(16)], [Some("vfs_read".into()), None]);
    }
}
