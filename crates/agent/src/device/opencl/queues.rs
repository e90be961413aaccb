//! Switches profiling on for every queue, and hides that from the program.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::device::{Bytes, Device, Message};

use super::driver::{Driver, Handle, Info, SUCCESS, answer, wrap};
use super::pending::{self, PROGRAM_POLLS, Trigger};
use crate::device::sender::send;
use crate::entry::{guarded, lock};

const PROPERTIES: u32 = 0x1093;
const PROFILING: u64 = 1 << 1;
const ON_DEVICE: u64 = 1 << 2;

/// The queues that are profiled without the program's asking, each with the list of properties that it gave, if any.
static FORCED: Mutex<BTreeMap<Handle, Option<Vec<u64>>>> = Mutex::new(BTreeMap::new());

/// Tells the recorder of a device, once.
pub fn describe_device(driver: &Driver, device: Handle) -> u64 {
    const TYPE: u32 = 0x1000;
    const NAME: u32 = 0x102b;
    const EXTENSIONS: u32 = 0x1030;
    const UUID: u32 = 0x106a;
    const PCI_BUS_INFO: u32 = 0x410f;
    const TYPE_CPU: u64 = 1 << 1;
    static DESCRIBED: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

    if device != 0 && !lock(&DESCRIBED).contains(&device) {
        let extensions = driver.text(Info::Device, device, EXTENSIONS);
        let optional =
            |extension, name| extensions.contains(extension).then(|| driver.bytes(Info::Device, device, name));
        let pci = optional("cl_khr_pci_bus_info", PCI_BUS_INFO).unwrap_or_default();
        let pci = <[[u8; 4]; 4]>::try_from(pci.as_chunks().0).ok();
        let description = Device {
            id: device as u64,
            name: driver.text(Info::Device, device, NAME),
            uuid: Bytes(optional("cl_khr_device_uuid", UUID).unwrap_or_default()),
            pci: pci.map(|parts| parts.map(|part| u32::from_ne_bytes(part).into())),
            is_cpu: driver.number(Info::Device, device, TYPE).is_some_and(|kind| kind & TYPE_CPU != 0),
        };
        if send(&Message::Device { device: description }) {
            lock(&DESCRIBED).insert(device);
        }
    }
    device as u64
}

/// The first of a list of devices that `object` answers with.
pub fn describe_first_device(driver: &Driver, info: Info, object: Handle, name: u32) -> u64 {
    let devices = driver.bytes(info, object, name);
    describe_device(driver, devices.first_chunk().map_or(0, |first| Handle::from_ne_bytes(*first)))
}

/// Tries `forced`, unless the program has asked for profiling itself, and then what the program asked for.
fn create(
    (driver, device): (&Driver, Handle),
    list: Option<Vec<u64>>,
    forced: Option<impl FnOnce() -> Handle>,
    plain: impl FnOnce() -> Handle,
) -> Handle {
    let forced = forced.map(|create| create()).filter(|&queue| queue != 0);
    let queue = forced.unwrap_or_else(plain);
    if queue != 0 {
        guarded(|| {
            match forced {
                Some(_) => lock(&FORCED).insert(queue, list),
                None => lock(&FORCED).remove(&queue),
            };
            send(&Message::Queue { id: queue as u64, device: describe_device(driver, device) })
        });
    }
    queue
}

/// # Safety
/// `properties` must be null, or pairs of name and value followed by a zero.
unsafe fn read_list(properties: *const u64) -> Vec<u64> {
    // SAFETY: the caller's promise.
    unsafe {
        let end = properties.as_ref().and_then(|_| (0..).step_by(2).find(|&name| *properties.add(name) == 0));
        end.map_or(Vec::new(), |end| std::slice::from_raw_parts(properties, end + 1).to_vec())
    }
}

fn with_profiling(list: &[u64]) -> Option<Vec<u64>> {
    let mut pairs = list.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|[name, _]| *name == u64::from(PROPERTIES)) {
        Some([_, flags]) if *flags & (PROFILING | ON_DEVICE) != 0 => return None,
        Some([_, flags]) => *flags |= PROFILING,
        None => pairs.push([PROPERTIES.into(), PROFILING]),
    }
    Some(pairs.into_iter().flatten().chain([0]).collect())
}

wrap! {
    9 fn create_queue[context](context: Handle, device: Handle, flags: u64, error: usize) -> Handle = |driver, next| {
        let forced = (flags & PROFILING == 0).then_some(|| next(context, device, flags | PROFILING, error));
        create((driver, device), None, forced, || next(context, device, flags, error))
    };

    123 fn create_queue_from_list[context](
        context: Handle, device: Handle, properties: *const u64, error: usize,
    ) -> Handle = |driver, next| {
        // SAFETY: the program passes such a list.
        let list = unsafe { read_list(properties) };
        let forced = with_profiling(&list).map(|list| move || next(context, device, list.as_ptr(), error));
        create((driver, device), Some(list), forced, || next(context, device, properties, error))
    };

    11 fn release_queue[queue](queue: Handle) -> i32 = |_, next| {
        guarded(|| pending::collect(Trigger::Poll, None));
        next(queue)
    };

    12 fn queue_info[queue](
        queue: Handle, name: u32, room: usize, value: *mut u8, size: Option<&mut usize>,
    ) -> i32 = |_, next| {
        const PROPERTIES_ARRAY: u32 = 0x1098;

        let forced = lock(&FORCED).get(&queue).cloned();
        if let (PROPERTIES_ARRAY, Some(Some(list))) = (name, &forced) {
            let bytes: Vec<_> = list.iter().flat_map(|word| word.to_ne_bytes()).collect();
            // SAFETY: the program says how much room there is.
            return unsafe { answer(&bytes, room, value, size) };
        }
        let status = next(queue, name, room, value, size);
        if status == SUCCESS && name == PROPERTIES && forced.is_some() && !value.is_null() {
            // SAFETY: the driver has just written the flags there, lowest byte first.
            unsafe { *value &= !PROFILING as u8 };
        }
        status
    };

    45 fn event_times[event](event: Handle, name: u32, room: usize, value: usize, size: usize) -> i32 = |driver, next| {
        const COMMAND_QUEUE: u32 = 0x11d0;
        const PROFILING_INFO_NOT_AVAILABLE: i32 = -7;

        match driver.number(Info::Event, event, COMMAND_QUEUE) {
            Some(queue) if lock(&FORCED).contains_key(&(queue as Handle)) => PROFILING_INFO_NOT_AVAILABLE,
            _ => next(event, name, room, value, size),
        }
    };

    42 fn event_info[event](event: Handle, name: u32, room: usize, value: *mut u32, size: usize) -> i32 = |_, next| {
        const REFERENCE_COUNT: u32 = 0x11d2;
        const EXECUTION_STATUS: u32 = 0x11d3;

        if name == EXECUTION_STATUS {
            PROGRAM_POLLS.store(true, Relaxed);
        }
        let status = next(event, name, room, value, size);
        if status == SUCCESS && name == REFERENCE_COUNT && !value.is_null() && pending::holds(event) {
            // SAFETY: the driver has just written the count there.
            unsafe { value.write_unaligned(value.read_unaligned().saturating_sub(1)) };
        }
        status
    };

    81 fn set_event_callback[event](event: Handle, status: i32, callback: usize, data: usize) -> i32 = |_, next| {
        PROGRAM_POLLS.store(true, Relaxed);
        next(event, status, callback, data)
    };
}
