//! Allocations and their ends.

use ascribe_wire::device::{Call, Message, Operation};
use ascribe_wire::now;

use super::calls::next_id;
use super::driver::{Driver, EventSlot, Handle, Info, SUCCESS, wrap};
use super::pending::{self, Trigger};
use super::queues::describe_first_device;
use crate::device::sender::{is_recording, new_call, send};
use crate::device::stack::Caller;
use crate::entry::guarded;

const READ_ONLY: u64 = 1 << 2;
const COPY_HOST_POINTER: u64 = 1 << 5;

/// Memory belongs to a context, and is shown under its first device.
pub fn device_of(driver: &Driver, context: Handle) -> u64 {
    const DEVICES: u32 = 0x1081;
    describe_first_device(driver, Info::Context, context, DEVICES)
}

pub fn size_of_buffer(driver: &Driver, buffer: Handle) -> u64 {
    const SIZE: u32 = 0x1102;
    driver.number(Info::Memory, buffer, SIZE).unwrap_or(0)
}

/// Shared virtual memory has no `flags`.
fn send_allocation(begin: u64, device: u64, buffer: Handle, bytes: u64, flags: Option<u64>) {
    let [is_read_only, is_filled] = [READ_ONLY, COPY_HOST_POINTER].map(|flag| flags.unwrap_or(0) & flag != 0);
    let is_shared = flags.is_none();
    let operation = Operation::Allocate { device, buffer: buffer as u64, bytes, is_shared, is_read_only, is_filled };
    if is_recording() {
        Caller::with(|caller| caller.send(Call { end: Some(now()), ..new_call(next_id(), begin, operation) }));
    }
}

extern "C" fn on_free(buffer: Handle, _data: usize) {
    guarded(|| send(&Message::Freed { buffer: buffer as u64, time: now() }));
}

/// Follows a buffer or an image, which may lie inside another.
fn create(driver: &Driver, flags: u64, call: impl FnOnce() -> Handle) -> Handle {
    const CONTEXT: u32 = 0x1106;
    const PARENT: u32 = 0x1107;
    const OFFSET: u32 = 0x1108;

    let begin = now();
    let buffer = call();
    if buffer != 0 {
        guarded(|| {
            let number = |name| driver.number(Info::Memory, buffer, name).unwrap_or(0);
            match number(PARENT) {
                0 => {
                    let device = device_of(driver, number(CONTEXT) as Handle);
                    send_allocation(begin, device, buffer, size_of_buffer(driver, buffer), Some(flags));
                }
                parent => _ = send(&Message::Alias { id: buffer as u64, parent, offset: number(OFFSET) }),
            }
            driver.when_freed(buffer, on_free);
        });
    }
    buffer
}

wrap! {
    14 fn buffer[context](context: Handle, flags: u64, size: usize, host: usize, error: usize) -> Handle
    = |driver, next| create(driver, flags, || next(context, flags, size, host, error));

    146 fn buffer_with_properties[context](
        context: Handle, properties: usize, flags: u64, size: usize, host: usize, error: usize,
    ) -> Handle = |driver, next| create(driver, flags, || next(context, properties, flags, size, host, error));

    82 fn sub_buffer[parent](parent: Handle, flags: u64, kind: u32, region: usize, error: usize) -> Handle
    = |driver, next| create(driver, flags, || next(parent, flags, kind, region, error));

    96 fn image[context](context: Handle, flags: u64, format: usize, shape: usize, host: usize, error: usize) -> Handle
    = |driver, next| create(driver, flags, || next(context, flags, format, shape, host, error));

    147 fn image_with_properties[context](
        context: Handle, properties: usize, flags: u64, format: usize, shape: usize, host: usize, error: usize,
    ) -> Handle = |driver, next| create(driver, flags, || next(context, properties, flags, format, shape, host, error));

    15 fn image_2d[context](
        context: Handle, flags: u64, format: usize, width: usize, height: usize, pitch: usize, host: usize, error: usize,
    ) -> Handle
    = |driver, next| create(driver, flags, || next(context, flags, format, width, height, pitch, host, error));

    16 fn image_3d[context](
        context: Handle, flags: u64, format: usize, width: usize, height: usize, depth: usize,
        row: usize, slice: usize, host: usize, error: usize,
    ) -> Handle = |driver, next| {
        create(driver, flags, || next(context, flags, format, width, height, depth, row, slice, host, error))
    };

    // An event may keep the memory of its command alive.
    18 fn release[object](object: Handle) -> i32 = |_, next| {
        guarded(|| pending::collect(Trigger::Poll, None));
        next(object)
    };

    126 fn allocate_shared[context](context: Handle, flags: u64, size: usize, alignment: u32) -> usize = |driver, next| {
        let begin = now();
        let address = next(context, flags, size, alignment);
        if address != 0 {
            guarded(|| send_allocation(begin, device_of(driver, context), address, size as u64, None));
        }
        address
    };

    127 fn free_shared[context](context: Handle, address: usize) -> () = |_, next| {
        on_free(address, 0);
        next(context, address);
    };

    128 fn enqueue_free_shared[queue](
        queue: Handle, length: u32, addresses: *const usize, callback: usize, data: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |_, next| {
        let status = next(queue, length, addresses, callback, data, count, after, event);
        // With a callback, the program frees them itself.
        if status == SUCCESS && callback == 0 {
            for index in 0..length as usize {
                // SAFETY: the driver has accepted this many addresses.
                on_free(unsafe { *addresses.add(index) }, 0);
            }
        }
        status
    };
}
