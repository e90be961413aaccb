//! One CPU's ring of perf records.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::{Event, Record};
use crate::mapping::SharedMapping;

const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);
const RECORD_HEADER: usize = 8;

pub struct Ring {
    owner: Event,
    cpu: u32,
    mapping: SharedMapping,
    size: usize,
    /// A record that wraps around the ring's end is put together here.
    joined: Vec<u8>,
}

impl Ring {
    /// `size` is a power of two. The ring becomes readable whenever a quarter of it has been written. The calling
    /// thread must outlive it.
    pub fn new(cpu: u32, size: usize) -> io::Result<Self> {
        let owner = Event::ring_owner(cpu, (size / 4) as u32)?;
        let mapping = SharedMapping::new(owner.as_fd(), rustix::param::page_size() + size)?;
        Ok(Self { owner, cpu, mapping, size, joined: Vec::new() })
    }

    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Hands over each record with its time.
    pub fn drain(&mut self, mut consume: impl FnMut(u64, Record)) {
        let data = rustix::param::page_size();
        let head = self.mapping.counter(HEAD).load(Ordering::Acquire);
        let mut tail = self.mapping.counter(TAIL).load(Ordering::Relaxed);
        while tail < head {
            let offset = tail as usize & (self.size - 1);
            // SAFETY: a record starts at the tail, and its header is aligned, so it does not wrap.
            let header = unsafe { self.mapping.bytes(data + offset, RECORD_HEADER) };
            let len = usize::from(u16::from_le_bytes([header[6], header[7]])).max(RECORD_HEADER);
            let before_end = len.min(self.size - offset);
            // SAFETY: the kernel moves the head only past whole records, and the tail has not passed this one.
            let (first, second) =
                unsafe { (self.mapping.bytes(data + offset, before_end), self.mapping.bytes(data, len - before_end)) };
            let bytes = if second.is_empty() {
                first
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(first);
                self.joined.extend_from_slice(second);
                &self.joined
            };
            if let Some((time, record)) = Record::parse(bytes, self.cpu) {
                consume(time, record);
            }
            tail += len as u64;
            self.mapping.counter(TAIL).store(tail, Ordering::Release);
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
