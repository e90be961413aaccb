//! Every command that moves bytes. In each, `count` and `after` are the events that it waits for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ascribe_wire::device::{Operation, Place, Transfer};

use super::commands::Enqueue;
use super::driver::{Driver, EventSlot, Handle, Info, wrap};
use super::memory::size_of_buffer;
use crate::device::digest;
use crate::entry::lock;

type Region<'a> = Option<&'a [usize; 3]>;

const MAP_WRITE: u64 = 1 << 1;
const MAP_INVALIDATE: u64 = 1 << 2;
const HOST: Place = Place::Host { address: 0 };

/// The sizes of the mappings that are written back when they end, by address.
static WRITABLE: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn host(address: usize) -> Place {
    Place::Host { address: address as u64 }
}

fn at(buffer: Handle, offset: usize) -> Place {
    Place::Buffer { id: buffer as u64, offset: offset as u64 }
}

fn within(buffer: Handle) -> Place {
    Place::Within { id: buffer as u64 }
}

fn pointer(address: usize) -> Place {
    Place::Pointer { address: address as u64 }
}

fn copy(from: Place, to: Place, bytes: usize) -> Operation {
    Operation::Copy { transfer: Transfer { from, to, bytes: bytes as u64, hash: None } }
}

/// `address` is hashed if it `is_settled`: no command has yet to write there.
fn hashed_copy(from: Place, to: Place, bytes: usize, address: usize, is_settled: bool) -> Operation {
    // SAFETY: the driver has accepted the range, which the program must keep until it hears of the copy's end.
    let hash = is_settled.then(|| unsafe { digest::of_readable(address, bytes) }).flatten();
    Operation::Copy { transfer: Transfer { from, to, bytes: bytes as u64, hash } }
}

fn fill(target: Place, bytes: usize) -> Operation {
    Operation::Fill { target, bytes: bytes as u64 }
}

fn volume(region: Region) -> usize {
    region.map_or(0, |region| region.iter().product())
}

fn pixels(driver: &Driver, image: Handle, region: Region) -> usize {
    const ELEMENT_SIZE: u32 = 0x1111;
    volume(region) * driver.number(Info::Image, image, ELEMENT_SIZE).unwrap_or(0) as usize
}

/// A mapping brings the bytes to the host, unless they are all to be replaced.
fn map(from: Place, flags: u64, bytes: usize, address: usize) -> Operation {
    if flags & (MAP_WRITE | MAP_INVALIDATE) != 0 {
        lock(&WRITABLE).insert(address, bytes);
    }
    copy(from, HOST, if flags & MAP_INVALIDATE == 0 { bytes } else { 0 })
}

/// The end of a mapping that was only read moves nothing, and is not recorded.
fn unmap(enqueue: Enqueue, to: Place, address: usize, event: EventSlot, call: impl FnOnce(EventSlot) -> i32) -> i32 {
    let written = lock(&WRITABLE).remove(&address);
    match written {
        Some(bytes) => enqueue.run(call, || copy(HOST, to, bytes)),
        None => call(event),
    }
}

/// `object` is the first of those that move.
fn migrate(object: Place, flags: u64, bytes: u64) -> Operation {
    const TO_HOST: u64 = 1 << 0;
    const CONTENT_UNDEFINED: u64 = 1 << 1;

    let bytes = if flags & CONTENT_UNDEFINED == 0 { bytes as usize } else { 0 };
    if flags & TO_HOST == 0 { copy(HOST, object, bytes) } else { copy(object, HOST, bytes) }
}

wrap! {
    48 fn read[queue](
        queue: Handle, buffer: Handle, waits: u32, offset: usize, size: usize, to: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, buffer, waits, offset, size, to, count, after, event),
        || hashed_copy(at(buffer, offset), host(to), size, to, waits != 0),
    );

    49 fn write[queue](
        queue: Handle, buffer: Handle, waits: u32, offset: usize, size: usize, from: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, buffer, waits, offset, size, from, count, after, event),
        || hashed_copy(host(from), at(buffer, offset), size, from, waits != 0 || count == 0),
    );

    50 fn copy_buffer[queue](
        queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, from, to, from_offset, to_offset, size, count, after, event),
        || copy(at(from, from_offset), at(to, to_offset), size),
    );

    102 fn fill_buffer[queue](
        queue: Handle, buffer: Handle, pattern: usize, pattern_size: usize, offset: usize, size: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, buffer, pattern, pattern_size, offset, size, count, after, event),
        || fill(at(buffer, offset), size),
    );

    86 fn read_rectangle[queue](
        queue: Handle, buffer: Handle, waits: u32, origin: usize, host_origin: usize, region: Region,
        row: usize, slice: usize, host_row: usize, host_slice: usize, to: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| {
            next(queue, buffer, waits, origin, host_origin, region, row, slice, host_row, host_slice, to, count, after, event)
        },
        || copy(within(buffer), host(to), volume(region)),
    );

    87 fn write_rectangle[queue](
        queue: Handle, buffer: Handle, waits: u32, origin: usize, host_origin: usize, region: Region,
        row: usize, slice: usize, host_row: usize, host_slice: usize, from: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| {
            next(queue, buffer, waits, origin, host_origin, region, row, slice, host_row, host_slice, from, count, after, event)
        },
        || copy(host(from), within(buffer), volume(region)),
    );

    88 fn copy_rectangle[queue](
        queue: Handle, from: Handle, to: Handle, origin: usize, to_origin: usize, region: Region,
        row: usize, slice: usize, to_row: usize, to_slice: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, from, to, origin, to_origin, region, row, slice, to_row, to_slice, count, after, event),
        || copy(within(from), within(to), volume(region)),
    );

    51 fn read_image[queue](
        queue: Handle, image: Handle, waits: u32, origin: usize, region: Region, row: usize, slice: usize, to: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, image, waits, origin, region, row, slice, to, count, after, event),
        || copy(within(image), host(to), pixels(driver, image, region)),
    );

    52 fn write_image[queue](
        queue: Handle, image: Handle, waits: u32, origin: usize, region: Region, row: usize, slice: usize, from: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, image, waits, origin, region, row, slice, from, count, after, event),
        || copy(host(from), within(image), pixels(driver, image, region)),
    );

    53 fn copy_image[queue](
        queue: Handle, from: Handle, to: Handle, origin: usize, to_origin: usize, region: Region,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, from, to, origin, to_origin, region, count, after, event),
        || copy(within(from), within(to), pixels(driver, from, region)),
    );

    54 fn copy_image_to_buffer[queue](
        queue: Handle, image: Handle, buffer: Handle, origin: usize, region: Region, offset: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, image, buffer, origin, region, offset, count, after, event),
        || copy(within(image), at(buffer, offset), pixels(driver, image, region)),
    );

    55 fn copy_buffer_to_image[queue](
        queue: Handle, buffer: Handle, image: Handle, offset: usize, origin: usize, region: Region,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, buffer, image, offset, origin, region, count, after, event),
        || copy(at(buffer, offset), within(image), pixels(driver, image, region)),
    );

    103 fn fill_image[queue](
        queue: Handle, image: Handle, colour: usize, origin: usize, region: Region,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, image, colour, origin, region, count, after, event),
        || fill(within(image), pixels(driver, image, region)),
    );

    56 fn map_buffer[queue](
        queue: Handle, buffer: Handle, waits: u32, flags: u64, offset: usize, size: usize,
        count: u32, after: usize, event: EventSlot, error: usize,
    ) -> usize = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run_for(
        |event| next(queue, buffer, waits, flags, offset, size, count, after, event, error),
        |address| map(within(buffer), flags, size, address),
    );

    57 fn map_image[queue](
        queue: Handle, image: Handle, waits: u32, flags: u64, origin: usize, region: Region, row: usize, slice: usize,
        count: u32, after: usize, event: EventSlot, error: usize,
    ) -> usize = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run_for(
        |event| next(queue, image, waits, flags, origin, region, row, slice, count, after, event, error),
        |address| map(within(image), flags, pixels(driver, image, region), address),
    );

    58 fn unmap_object[queue](queue: Handle, object: Handle, address: usize, count: u32, after: usize, event: EventSlot)
    -> i32 = |driver, next| unmap(Enqueue::new(driver, queue, event), within(object), address, event, |event| {
        next(queue, object, address, count, after, event)
    });

    104 fn migrate_objects[queue](
        queue: Handle, length: u32, objects: *const Handle, flags: u64, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, length, objects, flags, count, after, event),
        || {
            // SAFETY: the driver has accepted this many objects, and at least one.
            let objects = unsafe { std::slice::from_raw_parts(objects, length as usize) };
            migrate(within(objects[0]), flags, objects.iter().map(|&object| size_of_buffer(driver, object)).sum())
        },
    );

    129 fn copy_shared[queue](
        queue: Handle, waits: u32, to: usize, from: usize, size: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, waits, to, from, size, count, after, event),
        || copy(pointer(from), pointer(to), size),
    );

    130 fn fill_shared[queue](
        queue: Handle, to: usize, pattern: usize, pattern_size: usize, size: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, to, pattern, pattern_size, size, count, after, event),
        || fill(pointer(to), size),
    );

    131 fn map_shared[queue](
        queue: Handle, waits: u32, flags: u64, address: usize, size: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).blocking(waits).run(
        |event| next(queue, waits, flags, address, size, count, after, event),
        || map(within(address), flags, size, address),
    );

    132 fn unmap_shared[queue](queue: Handle, address: usize, count: u32, after: usize, event: EventSlot) -> i32
    = |driver, next| unmap(Enqueue::new(driver, queue, event), within(address), address, event, |event| {
        next(queue, address, count, after, event)
    });

    139 fn migrate_shared[queue](
        queue: Handle, length: u32, addresses: usize, sizes: *const u64, flags: u64,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, length, addresses, sizes, flags, count, after, event),
        || {
            // SAFETY: the driver has accepted no sizes, or this many.
            let sizes = unsafe { sizes.as_ref().map_or(&[][..], |_| std::slice::from_raw_parts(sizes, length as _)) };
            migrate(within(0), flags, sizes.iter().sum())
        },
    );
}
