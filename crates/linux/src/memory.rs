//! Another process's memory, without stopping or tracing it.

use std::io;

use crate::{Pid, checked};

const MAX_VECTORS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory {
    pid: libc::pid_t,
}

fn vector(address: u64, len: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut libc::c_void, iov_len: len }
}

impl ProcessMemory {
    /// Any of the process's threads will do as `pid`.
    pub fn new(pid: Pid) -> Self {
        Self { pid: pid as libc::pid_t }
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
        let mut words = Vec::with_capacity(addresses.len());
        while words.len() < addresses.len() {
            let rest = addresses[words.len()..].iter().take(MAX_VECTORS);
            let remote: Vec<_> = rest.map(|&address| vector(address, 8)).collect();
            let mut bytes = vec![0; remote.len() * 8];
            let read = self.gather(&remote, &mut bytes).unwrap_or(0);
            words.extend(bytes[..read].as_chunks().0.iter().map(|word| Some(u64::from_le_bytes(*word))));
            if read < bytes.len() {
                words.push(None);
            }
        }
        words
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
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
        let words = ProcessMemory::new(std::process::id()).read_words(&[8, address, 16, address + 8]);
        assert_eq!(words, [None, Some(7), None, Some(9)]);
    }
}
