//! Builds, kernels and their arguments.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Mutex, Once};

use ascribe_wire::device::{Message, Operation};
use xxhash_rust::xxh3::Xxh3Default;

use super::calls::announce;
use super::driver::{Driver, Handle, Info, SUCCESS, wrap};
use super::memory;
use super::pending::{self, Trigger};
use super::queues::{describe_device, describe_first_device};
use crate::device::sender::send;
use crate::entry::{guarded, lock};
use crate::hotspot::tornado;

/// A longer source is hashed, but not searched for the arguments that its kernels only read.
const LONGEST_SOURCE: usize = 1 << 20;

/// Each kernel's arguments. An entry is replaced when the driver reuses its handle.
static ARGUMENTS: Mutex<BTreeMap<Handle, Vec<u64>>> = Mutex::new(BTreeMap::new());
/// The task of each program that a kernel has been made from, or that was built for one.
static TASKS: Mutex<BTreeMap<Handle, String>> = Mutex::new(BTreeMap::new());

pub fn launch_of(kernel: Handle) -> Operation {
    Operation::Launch { kernel: kernel as u64, arguments: lock(&ARGUMENTS).get(&kernel).cloned().unwrap_or_default() }
}

/// A function of the host that a queue runs.
pub fn native_launch(buffers: impl Iterator<Item = u64>) -> Operation {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| _ = send(&Message::Kernel { id: 0, program: 0, name: "native kernel".into(), task: "".into() }));
    Operation::Launch { kernel: 0, arguments: buffers.collect() }
}

/// Times a step of compiling. The commands that have ended meanwhile are collected too.
fn timed<T>(operation: impl FnOnce() -> Operation, call: impl FnOnce() -> T) -> T {
    let id = announce(operation);
    let result = call();
    guarded(|| pending::collect(Trigger::Poll, id));
    result
}

struct Build {
    program: Handle,
    device_count: u32,
    devices: *const Handle,
    options: *const c_char,
}

impl Build {
    /// `is_whole` unless the result also depends on headers that are programs of their own.
    fn run(&self, driver: &Driver, is_whole: bool, call: impl FnOnce() -> i32) -> i32 {
        const DEVICES: u32 = 0x1163;
        const SOURCE: u32 = 0x1164;

        let program = self.program;
        let described = guarded(|| {
            let source = driver.text(Info::Program, program, SOURCE);
            let input = (is_whole && !source.is_empty()).then(|| self.hash(driver, &source));
            let task = tornado::current_task();
            match &task {
                Some(task) => lock(&TASKS).insert(program, task.clone()),
                None => lock(&TASKS).remove(&program),
            };
            let source = if source.len() <= LONGEST_SOURCE { source } else { String::new() };
            send(&Message::Program { id: program as u64, source });
            let device = match self.chosen_devices() {
                // The driver has yet to check the list.
                [first, ..]
                    if driver.bytes(Info::Program, program, DEVICES).as_chunks().0.contains(&first.to_ne_bytes()) =>
                {
                    describe_device(driver, *first)
                }
                _ => describe_first_device(driver, Info::Program, program, DEVICES),
            };
            Operation::Build { device, task: task.unwrap_or_default(), input }
        });
        match described {
            Some(operation) => timed(|| operation, call),
            None => call(),
        }
    }

    fn chosen_devices(&self) -> &[Handle] {
        // SAFETY: the program passes no list, or one of this length.
        unsafe {
            self.devices.as_ref().map_or(&[], |_| std::slice::from_raw_parts(self.devices, self.device_count as _))
        }
    }

    /// A program cannot be shared between contexts, so building it for another is no waste.
    fn hash(&self, driver: &Driver, source: &str) -> u64 {
        const CONTEXT: u32 = 0x1161;

        let mut hasher = Xxh3Default::new();
        hasher.update(source.as_bytes());
        // SAFETY: the options are null or a C string.
        hasher.update(unsafe { self.options.as_ref().map_or(c"", |options| CStr::from_ptr(options)) }.to_bytes());
        hasher.update(&driver.bytes(Info::Program, self.program, CONTEXT));
        for device in self.chosen_devices() {
            hasher.update(&device.to_ne_bytes());
        }
        hasher.digest()
    }
}

fn describe_kernel(driver: &Driver, kernel: Handle, arguments: Vec<u64>) {
    const FUNCTION_NAME: u32 = 0x1190;
    const PROGRAM: u32 = 0x1194;

    let program = driver.number(Info::Kernel, kernel, PROGRAM).unwrap_or(0);
    let known = lock(&TASKS).get(&(program as Handle)).cloned();
    // TornadoVM may build ahead on another thread, but makes the kernel where it knows the task.
    let task = known.or_else(tornado::current_task).unwrap_or_default();
    lock(&TASKS).insert(program as Handle, task.clone());
    lock(&ARGUMENTS).insert(kernel, arguments);
    send(&Message::Kernel { id: kernel as u64, program, name: driver.text(Info::Kernel, kernel, FUNCTION_NAME), task });
}

wrap! {
    30 fn build[program](
        program: Handle, device_count: u32, devices: *const Handle, options: *const c_char, callback: usize, data: usize,
    ) -> i32 = |driver, next| Build { program, device_count, devices, options }
        .run(driver, true, || next(program, device_count, devices, options, callback, data));

    98 fn compile[program](
        program: Handle, device_count: u32, devices: *const Handle, options: *const c_char,
        header_count: u32, headers: usize, names: usize, callback: usize, data: usize,
    ) -> i32 = |driver, next| Build { program, device_count, devices, options }.run(driver, header_count == 0, || {
        next(program, device_count, devices, options, header_count, headers, names, callback, data)
    });

    99 fn link[context](
        context: Handle, device_count: u32, devices: usize, options: usize, count: u32, inputs: usize,
        callback: usize, data: usize, error: usize,
    ) -> Handle = |driver, next| {
        let program = timed(
            || Operation::Build { device: memory::device_of(driver, context), task: String::new(), input: None },
            || next(context, device_count, devices, options, count, inputs, callback, data, error),
        );
        guarded(|| {
            lock(&TASKS).remove(&program);
            send(&Message::Program { id: program as u64, source: String::new() })
        });
        program
    };

    34 fn create_kernel[program](program: Handle, name: usize, error: usize) -> Handle = |driver, next| {
        let kernel = next(program, name, error);
        if kernel != 0 {
            guarded(|| describe_kernel(driver, kernel, Vec::new()));
        }
        kernel
    };

    35 fn create_kernels[program](program: Handle, room: u32, kernels: *mut Handle, count: *mut u32) -> i32
    = |driver, next| {
        let mut own = 0;
        let count = if count.is_null() { &raw mut own } else { count };
        let status = next(program, room, kernels, count);
        if status == SUCCESS && !kernels.is_null() {
            // SAFETY: the driver has just written the count, and that many kernels.
            let kernels = unsafe { std::slice::from_raw_parts(kernels, room.min(*count) as usize) };
            for &kernel in kernels {
                guarded(|| describe_kernel(driver, kernel, Vec::new()));
            }
        }
        status
    };

    137 fn clone_kernel[original](original: Handle, error: usize) -> Handle = |driver, next| {
        let kernel = next(original, error);
        let arguments = lock(&ARGUMENTS).get(&original).cloned().unwrap_or_default();
        if kernel != 0 {
            guarded(|| describe_kernel(driver, kernel, arguments));
        }
        kernel
    };

    38 fn set_argument[kernel](kernel: Handle, index: u32, size: usize, value: *const u64) -> i32 = |_, next| {
        let status = next(kernel, index, size, value);
        if status == SUCCESS && size == size_of::<Handle>() && let Some(arguments) = lock(&ARGUMENTS).get_mut(&kernel) {
            arguments.resize(arguments.len().max(index as usize + 1), 0);
            // SAFETY: the driver has just read the value.
            arguments[index as usize] = if value.is_null() { 0 } else { unsafe { value.read_unaligned() } };
        }
        status
    };
}
