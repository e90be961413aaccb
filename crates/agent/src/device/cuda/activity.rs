//! Reads CUPTI's activity records.
//!
//! Their structs grow with each version, but the fields that are read here have kept their offsets since CUDA 12.
//! CUPTI itself steps from one record to the next.

use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::device::{Activity, Bytes, Device, Message};

use super::cupti::{self, CUPTI, MARK, SUCCESS};
use crate::device::sender::{is_recording, send};
use crate::entry::guarded;

const COPY: u32 = 1;
const FILL: u32 = 2;
const DEVICE: u32 = 8;
/// `CONCURRENT_KERNEL`. The plain kind would make kernels run one at a time.
pub const KERNEL: u32 = 10;
const MARKER: u32 = 12;
const PEER_COPY: u32 = 22;
const MEMORY: u32 = 49;
const JIT: u32 = 52;

pub const OTHER_KINDS: [(u32, &str); 7] = [
    (DEVICE, "devices"),
    (COPY, "copies"),
    (PEER_COPY, "copies between devices"),
    (FILL, "fills"),
    (MEMORY, "allocations"),
    (JIT, "compiling"),
    (MARKER, "NVTX ranges"),
];

/// CUPTI keeps a whole buffer back while one of its commands runs, and all in it is lost if the program is killed. So
/// buffers are only as large as the rate of commands needs.
const SMALLEST_BUFFER: usize = 4 << 10;
const LARGEST_BUFFER: usize = 1 << 20;
const MOST_BUFFERS_PER_FLUSH: usize = 16;

static BUFFER_BYTES: AtomicUsize = AtomicUsize::new(SMALLEST_BUFFER);
static REQUESTED_SINCE_FLUSH: AtomicUsize = AtomicUsize::new(0);

pub extern "C" fn on_buffer_requested(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    let mut bytes = BUFFER_BYTES.load(Relaxed);
    if REQUESTED_SINCE_FLUSH.fetch_add(1, Relaxed) % MOST_BUFFERS_PER_FLUSH == MOST_BUFFERS_PER_FLUSH - 1 {
        bytes = (bytes * 2).min(LARGEST_BUFFER);
        BUFFER_BYTES.store(bytes, Relaxed);
    }
    // SAFETY: the call has no preconditions. Given null, CUPTI drops records and counts them.
    *buffer = unsafe { libc::calloc(bytes, 1) }.cast();
    *size = if buffer.is_null() { 0 } else { bytes };
    *most_records = 0;
}

pub fn shrink_buffers_if_idle() {
    if REQUESTED_SINCE_FLUSH.swap(0, Relaxed) < MOST_BUFFERS_PER_FLUSH / 4 {
        BUFFER_BYTES.store((BUFFER_BYTES.load(Relaxed) / 2).max(SMALLEST_BUFFER), Relaxed);
    }
}

pub unsafe extern "C" fn on_buffer_completed(context: usize, stream: u32, buffer: *mut u8, _size: usize, valid: usize) {
    guarded(|| {
        let (cupti, mut record, mut dropped) = (CUPTI.get()?, ptr::null(), 0);
        // SAFETY: CUPTI has filled this much of the buffer, and `record` is null or its last answer.
        while valid > 0 && unsafe { (cupti.next_record)(buffer, valid, &mut record) } == SUCCESS {
            if let Some(message) = Record(record).message()
                && (is_recording() || matches!(message, Message::Device { .. }))
            {
                send(&message);
            }
        }
        if (cupti.dropped)(context, stream, &mut dropped) == SUCCESS && dropped > 0 {
            send(&Message::Dropped { count: dropped as u64 });
        }
        Some(())
    });
    // SAFETY: it is null or came from `on_buffer_requested`, and CUPTI is done with it.
    unsafe { libc::free(buffer.cast()) };
}

/// A record that CUPTI has pointed to.
#[derive(Clone, Copy)]
struct Record(*const u8);

impl Record {
    fn at<T>(self, offset: usize) -> T {
        // SAFETY: each kind's record has the fields that `message` reads of it, and they are plain numbers.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    fn small(self, offset: usize) -> u64 {
        self.at::<u32>(offset).into()
    }

    fn text(self, offset: usize) -> Option<String> {
        // SAFETY: CUPTI keeps the names that its records point to.
        unsafe { cupti::text(self.at(offset)) }
    }

    /// The numbers are offsets: of the correlation id, of the device and the stream if any, and of start and end.
    fn activity(
        self,
        call: usize,
        (device, stream): (Option<usize>, Option<usize>),
        times: [usize; 2],
        activity: Activity,
    ) -> Message {
        let [start, end] = times.map(|offset| self.at(offset));
        let [device, stream] = [device, stream].map(|offset| offset.map_or(0, |offset| self.small(offset)));
        Message::Activity { call: MARK | self.small(call), device: MARK | device, stream, start, end, activity }
    }

    fn message(self) -> Option<Message> {
        const HOST_TO_DEVICE: [u8; 2] = [1, 3];
        const DEVICE_TO_HOST: [u8; 2] = [2, 4];
        const HOST_TO_HOST: u8 = 9;
        const HOST_MEMORY: [u64; 2] = [1, 2];
        const RANGE_START: u64 = 1 << 1;
        const RANGE_END: u64 = 1 << 2;

        let on_stream = |device| (Some(device), Some(device + 8));
        Some(match self.at(0) {
            KERNEL => {
                let name = self.text(104).unwrap_or_default();
                self.activity(92, on_stream(40), [16, 24], Activity::Kernel { name })
            }
            kind @ (COPY | PEER_COPY) if self.at::<u8>(4) != HOST_TO_HOST => {
                let [is_from_host, is_to_host] = [HOST_TO_DEVICE, DEVICE_TO_HOST].map(|it| it.contains(&self.at(4)));
                let copy = Activity::Copy { is_from_host, is_to_host, bytes: self.at(8) };
                self.activity(if kind == COPY { 44 } else { 60 }, on_stream(32), [16, 24], copy)
            }
            FILL => self.activity(44, on_stream(32), [16, 24], Activity::Fill { bytes: self.at(8) }),
            JIT => self.activity(32, (Some(12), None), [16, 24], Activity::Compile),
            MEMORY if !HOST_MEMORY.contains(&self.small(8)) => {
                let (address, bytes) = (self.at(16), self.at(24));
                let change = match self.small(4) {
                    1 => Activity::Allocate { address, bytes },
                    2 => Activity::Free { address },
                    _ => return None,
                };
                self.activity(12, (Some(52), None), [32, 32], change)
            }
            MARKER if self.small(4) & (RANGE_START | RANGE_END) != 0 => Message::Range {
                id: self.small(16),
                thread: self.small(28),
                time: self.at(8),
                name: (self.small(4) & RANGE_START != 0).then(|| self.text(40).unwrap_or_default()),
            },
            DEVICE => {
                let (number, uuid) = (self.small(112), Bytes(self.at::<[u8; 16]>(120).into()));
                let name = self.text(136).unwrap_or_default();
                Message::Device { device: Device { id: MARK | number, name, uuid, pci: None, is_cpu: false } }
            }
            _ => return None,
        })
    }
}
