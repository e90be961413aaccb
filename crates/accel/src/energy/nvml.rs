//! NVIDIA's GPUs, through the library that comes with their driver.

use std::ffi::{CStr, c_void};

use super::meter::{Meter, Reading, Subject};

const SUCCESS: u32 = 0;

type Text = extern "C" fn(device: usize, buffer: &mut [u8; 96], length: u32) -> u32;

/// # Safety
/// `F` must be a pointer to a function with the signature of `name`.
unsafe fn function<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the library is open, and the rest is the caller's promise.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

fn text(ask: Text, device: usize) -> Option<String> {
    let mut buffer = [0; 96];
    if ask(device, &mut buffer, 96) != SUCCESS {
        return None;
    }
    Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
}

/// From `GPU-` and hexadecimal digits with dashes between them.
fn uuid(text: &str) -> Option<Vec<u8>> {
    Some(u128::from_str_radix(&text.strip_prefix("GPU-")?.replace('-', ""), 16).ok()?.to_be_bytes().into())
}

pub(super) fn meters() -> Vec<Meter> {
    find().unwrap_or_default()
}

fn find() -> Option<Vec<Meter>> {
    // SAFETY: the name is a C string. The library is never closed.
    let library =
        Some(unsafe { libc::dlopen(c"libnvidia-ml.so.1".as_ptr(), libc::RTLD_LAZY) }).filter(|it| !it.is_null())?;
    // SAFETY: the signatures are those of nvml.h.
    let (start, count_devices, device_at, name_of, uuid_of, energy_of, power_of) = unsafe {
        (
            function::<extern "C" fn() -> u32>(library, c"nvmlInit_v2")?,
            function::<extern "C" fn(&mut u32) -> u32>(library, c"nvmlDeviceGetCount_v2")?,
            function::<extern "C" fn(u32, &mut usize) -> u32>(library, c"nvmlDeviceGetHandleByIndex_v2")?,
            function::<Text>(library, c"nvmlDeviceGetName")?,
            function::<Text>(library, c"nvmlDeviceGetUUID")?,
            function::<extern "C" fn(usize, &mut u64) -> u32>(library, c"nvmlDeviceGetTotalEnergyConsumption")?,
            function::<extern "C" fn(usize, &mut u32) -> u32>(library, c"nvmlDeviceGetPowerUsage")?,
        )
    };
    let mut count = 0;
    if start() != SUCCESS || count_devices(&mut count) != SUCCESS {
        return None;
    }
    let meter = |index| {
        let mut device = 0;
        if device_at(index, &mut device) != SUCCESS {
            return None;
        }
        // GPUs before Volta have no counter.
        let read = move || {
            let (mut millijoules, mut milliwatts) = (0, 0);
            if energy_of(device, &mut millijoules) == SUCCESS {
                return Some(Reading::Energy { total: millijoules.saturating_mul(1000), wraps_at: None });
            }
            (power_of(device, &mut milliwatts) == SUCCESS).then(|| Reading::Microwatts(u64::from(milliwatts) * 1000))
        };
        let subject = text(uuid_of, device).and_then(|text| uuid(&text)).map_or(Subject::Other, Subject::Uuid);
        let (name, is_stepped) =
            (format!("NVML {index}: {}", text(name_of, device)?), energy_of(device, &mut 0) == SUCCESS);
        Some(Meter { name, subject, is_stepped, read: Box::new(read) })
    };
    Some((0..count).filter_map(meter).collect())
}
