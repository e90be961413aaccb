//! Reading the target. Any read may fail, and any value read may be wrong.

use std::collections::BTreeMap;

pub trait Memory {
    /// Fills `buffer` up to the first unreadable byte, and returns how many bytes that was.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Eight bytes from each address.
    fn words(&self, addresses: &[u64]) -> Vec<Option<u64>> {
        addresses.iter().map(|&address| self.u64(address)).collect()
    }

    /// As many of `len` bytes as can be read. The caller bounds `len`.
    fn up_to(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.read(address, &mut bytes);
        bytes.truncate(read);
        bytes
    }

    fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        Some(self.up_to(address, len)).filter(|bytes| bytes.len() == len)
    }

    /// A little-endian number of at most eight bytes.
    fn unsigned(&self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, bytes.get_mut(..size)?) == size).then(|| u64::from_le_bytes(bytes))
    }

    fn u64(&self, address: u64) -> Option<u64> {
        self.unsigned(address, 8)
    }

    /// A pointer that is not null.
    fn pointer(&self, address: u64) -> Option<u64> {
        self.u64(address).filter(|&pointer| pointer != 0)
    }

    fn c_string(&self, address: u64) -> Option<String> {
        let bytes = self.up_to(address, 256);
        Some(String::from_utf8_lossy(&bytes[..bytes.iter().position(|&byte| byte == 0)?]).into_owned())
    }
}

/// Pieces of a process's memory, kept to replay a walk.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By address. No two overlap or touch.
    pub pieces: BTreeMap<u64, Vec<u8>>,
}

impl Snapshot {
    pub fn insert(&mut self, address: u64, bytes: &[u8]) {
        let end = address + bytes.len() as u64;
        let touching = self.pieces.range(..=end).rev().take_while(|(start, old)| *start + old.len() as u64 >= address);
        let starts: Vec<u64> = touching.map(|(&start, _)| start).collect();
        let first = starts.last().map_or(address, |&start| start.min(address));
        let mut merged = Vec::new();
        let old = starts.into_iter().filter_map(|start| self.pieces.remove_entry(&start));
        for (start, piece) in old.chain([(address, bytes.to_vec())]) {
            let offset = (start - first) as usize;
            merged.resize(merged.len().max(offset + piece.len()), 0);
            merged[offset..offset + piece.len()].copy_from_slice(&piece);
        }
        self.pieces.insert(first, merged);
    }
}

impl Memory for Snapshot {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let piece = self.pieces.range(..=address).next_back();
        let rest = piece.and_then(|(start, bytes)| bytes.get((address - start) as usize..)).unwrap_or_default();
        copy_prefix(rest, buffer)
    }
}

pub(crate) fn copy_prefix(bytes: &[u8], buffer: &mut [u8]) -> usize {
    let len = bytes.len().min(buffer.len());
    buffer[..len].copy_from_slice(&bytes[..len]);
    len
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_joins_pieces_and_stops_at_holes() {
        let mut snapshot = Snapshot::default();
        snapshot.insert(10, b"ab");
        snapshot.insert(14, b"ef");
        assert_eq!(snapshot.up_to(10, 6), b"ab");
        snapshot.insert(11, b"Bcd");
        assert_eq!(snapshot.up_to(10, 9), b"aBcdef");
        assert_eq!((snapshot.bytes(9, 1), snapshot.u64(10)), (None, None));
    }
}
