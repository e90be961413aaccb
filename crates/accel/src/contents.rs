//! Follows what device memory is known to hold, to tell which uploads change nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use ascribe_model::device::waste;
use ascribe_wire::device::{Place, Transfer};
use rustc_hash::FxHashMap;

use crate::access::Access;

/// In one buffer. Every launch looks at them all.
const MOST_REGIONS: usize = 256;
const MOST_DOWNLOADS: usize = 1024;

/// Bytes whose hash was taken when they were copied.
#[derive(Clone, Copy)]
struct Region {
    bytes: u64,
    /// Nothing until the download is complete.
    hash: Option<u64>,
    /// The call that downloaded them, if they were not uploaded.
    download: Option<u64>,
    /// No kernel that might write here has run since.
    is_sure: bool,
}

#[derive(Default)]
struct Buffer {
    is_read_only: bool,
    /// By offset. They do not overlap.
    regions: BTreeMap<u64, Region>,
}

/// Where a download has put which bytes of a buffer.
struct Download {
    call: u64,
    host: Range<u64>,
    source: Option<(u64, u64)>,
    is_complete: bool,
}

#[derive(Default)]
pub(crate) struct Contents {
    buffers: FxHashMap<u64, Buffer>,
    /// The parent, and the offset in it.
    aliases: FxHashMap<u64, (u64, u64)>,
    /// The latest to each address.
    downloads: FxHashMap<u64, Download>,
}

impl Buffer {
    fn forget(&mut self, offset: u64, bytes: u64) {
        let overlaps = |(start, region): &(&u64, &Region)| start.saturating_add(region.bytes) > offset;
        while let Some((&start, _)) = self.regions.range(..offset.saturating_add(bytes)).next_back().filter(overlaps) {
            self.regions.remove(&start);
        }
    }

    fn learn(&mut self, offset: u64, region: Region) {
        self.forget(offset, region.bytes);
        if self.regions.len() == MOST_REGIONS {
            self.regions.pop_last();
        }
        self.regions.insert(offset, region);
    }
}

impl Contents {
    pub fn allocate(&mut self, id: u64, is_read_only: bool) {
        self.free(id);
        self.buffers.insert(id, Buffer { is_read_only, ..Buffer::default() });
    }

    pub fn free(&mut self, id: u64) {
        self.buffers.remove(&id);
        self.aliases.remove(&id);
    }

    pub fn is_buffer(&self, id: u64) -> bool {
        self.buffers.contains_key(&id)
    }

    pub fn alias(&mut self, id: u64, parent: u64, offset: u64) {
        let (root, start) = self.resolve(parent, offset);
        self.aliases.insert(id, (root, start));
    }

    /// The buffer that holds the memory, and the offset there.
    pub fn resolve(&self, id: u64, offset: u64) -> (u64, u64) {
        self.aliases.get(&id).map_or((id, offset), |&(root, start)| (root, start.saturating_add(offset)))
    }

    pub fn launch(&mut self, id: u64, access: Access) {
        let Some(buffer) = self.buffers.get_mut(&self.resolve(id, 0).0).filter(|it| !it.is_read_only) else { return };
        match access {
            Access::Reads => {}
            // What was downloaded is a kernel's result, and will be the next one's.
            Access::Unknown => buffer.regions.retain(|_, region| {
                region.is_sure = false;
                region.download.is_none()
            }),
            Access::Writes => buffer.regions.clear(),
        }
    }

    pub fn overwrite(&mut self, target: &Place, bytes: u64) {
        let (id, offset, bytes) = match *target {
            Place::Buffer { id, offset } => (self.resolve(id, offset).0, self.resolve(id, offset).1, bytes),
            Place::Within { id } => (self.resolve(id, 0).0, 0, u64::MAX),
            Place::Host { .. } | Place::Pointer { .. } => return,
        };
        self.buffers.entry(id).and_modify(|buffer| buffer.forget(offset, bytes));
    }

    /// Returns why the copy was needless, if it was.
    pub fn copy(&mut self, call: u64, transfer: &Transfer, is_complete: bool) -> Option<&'static str> {
        let &Transfer { ref from, ref to, bytes, hash } = transfer;
        match (from, to) {
            (&Place::Host { address }, &Place::Buffer { id, offset }) => {
                let host = address..address.saturating_add(bytes);
                let arrives = |it: &Download| !it.is_complete && it.host.start < host.end && host.start < it.host.end;
                if let Some(hash) = hash.filter(|_| is_complete || !self.downloads.values().any(arrives)) {
                    return self.upload(address, self.resolve(id, offset), bytes, hash);
                }
            }
            (_, &Place::Host { address }) => {
                let source =
                    if let Place::Buffer { id, offset } = *from { Some(self.resolve(id, offset)) } else { None };
                let host = address..address.saturating_add(bytes);
                self.download(Download { call, host, source, is_complete }, hash);
            }
            _ => {}
        }
        self.overwrite(to, bytes);
        None
    }

    fn region(&self, (id, offset): (u64, u64), bytes: u64, hash: u64) -> Option<&Region> {
        self.buffers.get(&id)?.regions.get(&offset).filter(|it| (it.bytes, it.hash) == (bytes, Some(hash)))
    }

    fn upload(&mut self, address: u64, target: (u64, u64), bytes: u64, hash: u64) -> Option<&'static str> {
        let elsewhere = || {
            let download = self.downloads.get(&address)?;
            self.region(download.source?, bytes, hash).filter(|region| region.download == Some(download.call))
        };
        let verdict = self.region(target, bytes, hash).or_else(elsewhere).map(|region| match region {
            Region { download: Some(_), .. } => waste::ROUND_TRIP,
            Region { is_sure: true, .. } => waste::UNCHANGED,
            Region { is_sure: false, .. } => waste::LIKELY_UNCHANGED,
        });
        let region = Region { bytes, hash: Some(hash), download: None, is_sure: true };
        self.buffers.entry(target.0).or_default().learn(target.1, region);
        verdict
    }

    fn download(&mut self, download: Download, hash: Option<u64>) {
        if let Some((id, offset)) = download.source {
            let region = Region {
                bytes: download.host.end - download.host.start,
                hash,
                download: Some(download.call),
                is_sure: true,
            };
            let buffer = self.buffers.entry(id).or_default();
            // That the program reads a part suggests that kernels write to the rest too.
            buffer.regions.retain(|_, known| known.is_sure || id == 0);
            buffer.learn(offset, region);
        }
        if self.downloads.len() == MOST_DOWNLOADS {
            self.downloads.retain(|_, known| !known.is_complete);
        }
        self.downloads.insert(download.host.start, download);
    }

    /// A download to `address` has ended.
    pub fn complete(&mut self, call: u64, address: u64, hash: Option<u64>) -> Option<()> {
        let download = self.downloads.get_mut(&address).filter(|download| download.call == call)?;
        download.is_complete = true;
        let (id, offset) = download.source?;
        let region = self.buffers.get_mut(&id)?.regions.get_mut(&offset).filter(|it| it.download == Some(call))?;
        region.hash = region.hash.or(hash);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: Place = Place::Host { address: 4096 };

    fn up(contents: &mut Contents, id: u64, offset: u64, hash: u64) -> Option<&'static str> {
        contents.copy(0, &Transfer { from: HOST, to: Place::Buffer { id, offset }, bytes: 64, hash: Some(hash) }, false)
    }

    fn down(contents: &mut Contents, call: u64, hash: Option<u64>) {
        let transfer = Transfer { from: Place::Buffer { id: 1, offset: 0 }, to: HOST, bytes: 64, hash };
        contents.copy(call, &transfer, hash.is_some());
    }

    #[test]
    fn an_upload_is_needless_only_while_nothing_can_have_changed_the_bytes() {
        let contents = &mut Contents::default();
        assert_eq!([up(contents, 1, 0, 7), up(contents, 1, 0, 8), up(contents, 2, 0, 8)], [None; 3]);
        for (access, verdict) in [
            (Access::Reads, Some(waste::UNCHANGED)),
            (Access::Unknown, Some(waste::LIKELY_UNCHANGED)),
            (Access::Writes, None),
        ] {
            contents.launch(1, access);
            assert_eq!(up(contents, 1, 0, 8), verdict);
        }
        contents.alias(3, 1, 32);
        assert_eq!([up(contents, 3, 32, 9), up(contents, 1, 0, 8)], [None, Some(waste::UNCHANGED)]);
        assert_eq!([up(contents, 3, 0, 9), up(contents, 1, 0, 8)], [None, None]);
        contents.allocate(1, true);
        assert_eq!(up(contents, 1, 0, 8), None);
        contents.launch(1, Access::Unknown);
        assert_eq!(up(contents, 1, 0, 8), Some(waste::UNCHANGED));
    }

    #[test]
    fn a_round_trip_needs_the_bytes_to_be_on_the_device_still() {
        let contents = &mut Contents::default();
        down(contents, 1, Some(5));
        assert_eq!([up(contents, 2, 0, 5), up(contents, 1, 0, 5)], [Some(waste::ROUND_TRIP); 2]);
        down(contents, 2, Some(6));
        contents.launch(1, Access::Unknown);
        assert_eq!(up(contents, 1, 0, 6), None, "it restores a checkpoint");
        down(contents, 3, None);
        assert_eq!(up(contents, 2, 0, 5), None, "the bytes have yet to arrive");
        contents.complete(3, 4096, Some(4));
        assert_eq!(up(contents, 1, 0, 4), Some(waste::ROUND_TRIP));
    }
}
