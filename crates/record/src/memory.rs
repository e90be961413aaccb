//! A running process's memory.

use ascribe_linux::memory::ProcessMemory;
use ascribe_native::Memory;

#[derive(Clone, Copy)]
pub struct LiveMemory(pub ProcessMemory);

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        match self.0.read(address, buffer) {
            Ok(len) => len,
            Err(error) => {
                tracing::trace!(thread = self.0.thread(), "cannot read {address:#x}: {error}");
                0
            }
        }
    }

    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        self.0.read_words(addresses)
    }
}
