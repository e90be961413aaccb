//! Another process's memory, without stopping or tracing it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::{Pid, checked, proc};

const MAX_VECTORS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory {
    pid: libc::pid_t,
}

fn vector(address: u64, len: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut libc::c_void, iov_len: len }
}

/// The kernel's cost is in finding a page, so rising addresses in one page are read as one piece.
fn pieces(addresses: &[u64]) -> Vec<&[u64]> {
    const PAGE: u64 = 4096;
    addresses.chunk_by(|one, next| one <= next && one / PAGE == next.saturating_add(7) / PAGE).collect()
}

fn span(piece: &[u64]) -> usize {
    (piece[piece.len() - 1] - piece[0]) as usize + 8
}

impl ProcessMemory {
    /// It reads through one of the process's threads, and so only until that one ends.
    pub fn new(pid: Pid) -> Self {
        Self { pid: proc::living_thread(pid) as libc::pid_t }
    }

    pub fn thread(&self) -> Pid {
        self.pid as Pid
    }

    fn gather(&self, remote: &[libc::iovec], buffer: &mut [u8]) -> io::Result<usize> {
        let local = vector(buffer.as_mut_ptr() as u64, buffer.len());
        // SAFETY: the kernel writes only to `buffer`, and checks the remote ranges itself.
        let read = unsafe { libc::process_vm_readv(self.pid, &local, 1, remote.as_ptr(), remote.len() as _, 0) };
        Ok(checked(read)? as usize)
    }

    /// Reads up to the first unreadable page, and returns how many bytes that was.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.gather(&[vector(address, buffer.len())], buffer)
    }

    /// Reads eight bytes from each address, in as few system calls as unreadable addresses allow.
    pub fn read_words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        let pieces = pieces(addresses);
        let (mut words, mut rest) = (Vec::with_capacity(addresses.len()), &pieces[..]);
        while !rest.is_empty() {
            let remote: Vec<_> = rest.iter().take(MAX_VECTORS).map(|piece| vector(piece[0], span(piece))).collect();
            let mut bytes = vec![0; remote.iter().map(|vector| vector.iov_len).sum()];
            let read = self.gather(&remote, &mut bytes).unwrap_or(0);
            let mut bytes = &bytes[..read];
            for _ in &remote {
                let Some(piece) = rest.split_off_first() else { break };
                let own = bytes.split_off(..span(piece));
                let word = |address: &u64| own?[(address - piece[0]) as usize..].first_chunk().copied();
                words.extend(piece.iter().map(|address| word(address).map(u64::from_le_bytes)));
                if own.is_none() {
                    break;
                }
            }
        }
        words
    }

    /// Call it before reading what decides where to write.
    pub fn writer(&self) -> MemoryWriter {
        let file = proc::directory(self.pid as Pid).and_then(|it| File::options().write(true).open(it.join("mem")));
        MemoryWriter { pid: self.pid, file: file.ok() }
    }
}

/// Writes to the program that the process ran when this was made, and not to a set-user-id one that it runs by now.
pub struct MemoryWriter {
    pid: libc::pid_t,
    /// Another user's needs CAP_DAC_OVERRIDE. Without it, the write goes by pid.
    file: Option<File>,
}

impl MemoryWriter {
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some(file) = &self.file {
            return file.write_all_at(bytes, address);
        }
        let (local, remote) = (vector(bytes.as_ptr() as u64, bytes.len()), vector(address, bytes.len()));
        // SAFETY: the kernel only reads `bytes` here, and checks the remote range itself.
        checked(unsafe { libc::process_vm_writev(self.pid, &local, 1, &remote, 1, 0) }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_address_spoils_only_its_own_word() {
        let values = [7u64, 9];
        let address = std::hint::black_box(&values).as_ptr() as u64;
        let words = ProcessMemory::new(std::process::id()).read_words(&[8, 16, address, address + 8, 16, address]);
        assert_eq!(words, [None, None, Some(7), Some(9), None, Some(7)]);
    }
}
