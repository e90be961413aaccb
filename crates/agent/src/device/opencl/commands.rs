//! What every command goes through, and launches and waits.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use ascribe_wire::device::{Call, Operation, Place, Transfer};
use ascribe_wire::{NoteCode, now};

use super::calls::{announce, next_id};
use super::driver::{Driver, EventSlot, Handle, SUCCESS, wrap};
use super::pending::{self, Command, Trigger};
use super::programs;
use crate::device::sender::{is_recording, new_call, note};
use crate::device::stack::Caller;
use crate::entry::guarded;

/// What a function returns: a status, or else a pointer that is null after a failure.
pub trait Outcome: Copy {
    fn is_success(self) -> bool;
}

impl Outcome for i32 {
    fn is_success(self) -> bool {
        self == SUCCESS
    }
}

impl Outcome for usize {
    fn is_success(self) -> bool {
        self != 0
    }
}

/// The arguments that all commands have.
pub struct Enqueue {
    driver: &'static Driver,
    queue: Handle,
    event: EventSlot,
    is_blocking: bool,
}

impl Enqueue {
    pub fn new(driver: &'static Driver, queue: Handle, event: EventSlot) -> Self {
        Self { driver, queue, event, is_blocking: false }
    }

    pub fn blocking(self, flag: u32) -> Self {
        Self { is_blocking: flag != 0, ..self }
    }

    pub fn run(self, call: impl FnOnce(EventSlot) -> i32, describe: impl FnOnce() -> Operation) -> i32 {
        self.run_for(call, |_| describe())
    }

    /// Makes the call with an event. The rest follows it, when the device is already at work and the driver has
    /// checked the arguments.
    pub fn run_for<R: Outcome>(self, call: impl FnOnce(EventSlot) -> R, describe: impl FnOnce(R) -> Operation) -> R {
        if !is_recording() {
            return call(self.event);
        }
        Caller::with(|caller| {
            let mut own = 0;
            let slot = if self.event.is_null() { &raw mut own } else { self.event };
            let begin = now();
            let outcome = call(slot);
            if outcome.is_success() {
                // SAFETY: the driver has just written the event there.
                guarded(|| self.record(caller, [begin, now()], unsafe { *slot }, describe(outcome)));
            }
            outcome
        })
    }

    fn record(&self, caller: Caller, [begin, end]: [u64; 2], event: Handle, operation: Operation) {
        let &Self { driver, queue, is_blocking, .. } = self;
        let (call, download) = (next_id(), destination(&operation).filter(|_| !is_blocking));
        caller.send(Call {
            end: Some(end),
            is_blocking,
            queue: Some(queue as u64),
            ..new_call(call, begin, operation)
        });
        let is_held = event != 0 && (self.event.is_null() || driver.retain_event(event));
        let due = is_held.then(|| pending::add(queue, Command { driver, call, event, download })).flatten();
        if let Some(trigger) = is_blocking.then_some(Trigger::Wait).or(due) {
            pending::collect(trigger, None);
        }
    }
}

fn destination(operation: &Operation) -> Option<Range<usize>> {
    let Operation::Copy { transfer: Transfer { from: Place::Buffer { .. }, to: Place::Host { address }, bytes, .. } } =
        *operation
    else {
        return None;
    };
    Some(address as usize..(address + bytes) as usize)
}

fn wait(call: impl FnOnce() -> i32) -> i32 {
    let id = announce(|| Operation::Wait);
    let status = call();
    guarded(|| pending::after_wait(id));
    status
}

fn first(count: u32, events: Option<&Handle>) -> Handle {
    events.filter(|_| count > 0).copied().unwrap_or(0)
}

wrap! {
    59 fn launch[queue](
        queue: Handle, kernel: Handle, dimensions: u32, offset: usize, global: usize, local: usize,
        count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, kernel, dimensions, offset, global, local, count, after, event),
        || programs::launch_of(kernel),
    );

    60 fn launch_task[queue](queue: Handle, kernel: Handle, count: u32, after: usize, event: EventSlot) -> i32
    = |driver, next| Enqueue::new(driver, queue, event)
        .run(|event| next(queue, kernel, count, after, event), || programs::launch_of(kernel));

    61 fn launch_native[queue](
        queue: Handle, function: usize, arguments: usize, size: usize, buffer_count: u32, buffers: *const Handle,
        places: usize, count: u32, after: usize, event: EventSlot,
    ) -> i32 = |driver, next| Enqueue::new(driver, queue, event).run(
        |event| next(queue, function, arguments, size, buffer_count, buffers, places, count, after, event),
        // SAFETY: the driver has accepted this many buffers.
        || programs::native_launch((0..buffer_count as usize).map(|index| unsafe { *buffers.add(index) } as u64)),
    );

    47 fn finish[queue](queue: Handle) -> i32 = |_, next| wait(|| next(queue));

    41 fn wait_for_events[first(count, events)](count: u32, events: Option<&Handle>) -> i32
    = |_, next| wait(|| next(count, events));

    107 fn extension[platform](platform: Handle, name: *const c_char) -> usize = |_, next| {
        let function = next(platform, name);
        // SAFETY: the driver knows the name, so it is a C string.
        let name = (function != 0).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
        if let Some(name) = name.filter(|name| name.starts_with("clEnqueue")) {
            let message = format!("commands of OpenCL extensions are not recorded, and the program has looked up {name}");
            guarded(|| note(NoteCode::ExtensionUnseen, &message));
        }
        function
    };
}
