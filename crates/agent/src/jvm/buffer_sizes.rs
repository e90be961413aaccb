//! Varies the size of allocation buffers on JDK 8 to 10, where the recorder samples the object that fills one.
//!
//! Buffers of one size lock onto a loop, so that the same object of it fills them all.

use std::sync::Mutex;

use crate::entry::lock;
use crate::hotspot::vmstructs::VmStructs;
use crate::{memory, random};

/// Where the JVM keeps how many buffers a thread should take between two collections, and its own choice.
static REFILLS: Mutex<Option<(usize, u32)>> = Mutex::new(None);

fn set(address: usize, refills: u32) {
    // SAFETY: this is a static, writable `unsigned` of libjvm, which it reads only to size buffers at a collection.
    unsafe { (address as *mut u32).write_volatile(refills) };
}

/// Call it often. Buffers become up to half as large, from the next collection on.
pub fn vary(structs: VmStructs) -> Option<()> {
    let mut known = lock(&REFILLS);
    if known.is_none() {
        let address = structs.address(c"ThreadLocalAllocBuffer", c"_target_refills")?;
        // It is zero while the JVM starts.
        *known = Some((address, memory::half_word(address).filter(|&refills| refills > 0)?));
    }
    let (address, own) = (*known)?;
    set(address, own + random::below(own.into()) as u32);
    Some(())
}

pub fn restore() {
    if let Some((address, own)) = lock(&REFILLS).take() {
        set(address, own);
    }
}
