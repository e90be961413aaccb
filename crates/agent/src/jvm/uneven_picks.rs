//! Weighs the picks of JDK 11 to 13, whose distances are not exponential.
//!
//! After a pick, they take the picked object's size off the next distance, but only if that is longer. So whatever
//! follows a large object is picked too often, and its chance depends on how far behind that it lies.
//!
//! And once an object has not fitted into the thread's allocation buffer, they pick nothing in the rest of it. The
//! thread's own count shows those bytes, which go to the next small picks. A large object is picked anyway.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::{Jni, Object};
use crate::random;

/// Each small pick makes up for this fraction of what is owed.
const CORRECTION_DIVISOR: f64 = 16.0;
const MOST_OWED: f64 = (16 << 20) as f64;

#[derive(Clone, Copy)]
struct Pick {
    start: u32,
    /// What the thread had allocated by then.
    allocated: u64,
    size: f64,
    /// The part of that which no pick stands for yet.
    owed: f64,
}

thread_local! {
    static LAST_PICK: Cell<Option<Pick>> = const { Cell::new(None) };
}

/// How often sampling has been started. A thread's last pick may be an earlier recording's.
pub static STARTS: AtomicU32 = AtomicU32::new(0);

/// Where a thread's counters lie, from its JNI environment, which is part of the same struct.
pub struct ThreadCounters {
    retired_bytes: isize,
    buffer_start: isize,
    buffer_top: isize,
}

/// The chance that no pick falls within `distance` after an object of `size`. Both are in intervals.
fn survival(distance: f64, size: f64) -> f64 {
    ((-distance).exp() - (-size).exp()).max(0.0) + (-distance - size).exp()
}

impl ThreadCounters {
    /// None on a JVM without the fault.
    pub fn of(jvm: &Jvm, jni: Jni, thread: Option<Object>) -> Option<&'static Self> {
        static LAYOUT: OnceLock<Option<ThreadCounters>> = OnceLock::new();
        let find = |thread| {
            jvm.structs.version().filter(|&version| version <= 13)?;
            let java_thread = jni.long_field(thread, jni.field(jni.class(c"java/lang/Thread")?, c"eetop", c"J")?);
            let start = Some(java_thread as isize - jni.address() as isize).filter(|it| (-4096..0).contains(it))?;
            let offset = |class, field| Some(jvm.structs.offset(class, field)? as isize);
            let buffer = start + offset(c"Thread", c"_tlab")?;
            Some(Self {
                retired_bytes: start + offset(c"Thread", c"_allocated_bytes")?,
                buffer_start: buffer + offset(c"ThreadLocalAllocBuffer", c"_start")?,
                buffer_top: buffer + offset(c"ThreadLocalAllocBuffer", c"_top")?,
            })
        };
        // Finding it may allocate, and so come here again.
        if LAYOUT.get().is_none() {
            let _ = LAYOUT.set(find(thread?));
        }
        LAYOUT.get()?.as_ref()
    }

    fn allocated(&self, jni: Jni) -> u64 {
        // SAFETY: the words lie in the calling thread's own struct, at offsets that the JVM has given.
        let word = |offset| unsafe { (jni.address().wrapping_add_signed(offset) as *const u64).read_volatile() };
        word(self.retired_bytes).wrapping_add(word(self.buffer_top).saturating_sub(word(self.buffer_start)))
    }

    /// The bytes that a pick stands for: its size over the chance that it had.
    pub fn weight(&self, jni: Jni, size: f64, interval: f64) -> u64 {
        /// The JVM draws no longer one.
        const LONGEST_DISTANCE: f64 = 18.0;

        let pick = Pick { start: STARTS.load(Relaxed), allocated: self.allocated(jni), size, owed: 0.0 };
        let Some(last) = LAST_PICK.replace(Some(pick)).filter(|last| last.start == pick.start) else {
            return random::weight(size, interval);
        };
        let since = pick.allocated.saturating_sub(last.allocated) as f64;
        let distance = ((since - size) / interval).clamp(0.0, LONGEST_DISTANCE);
        let [at_start, at_end] = [distance, distance + size / interval].map(|it| survival(it, last.size / interval));
        let chance = 1.0 - at_end / at_start;
        let mut weight = if chance > 0.0 { size / chance } else { random::weight(size, interval) as f64 };
        if size < interval {
            weight += (last.owed / CORRECTION_DIVISOR).clamp(-weight / 2.0, 3.0 * weight);
        }
        LAST_PICK.set(Some(Pick { owed: (last.owed + since - weight).clamp(-MOST_OWED, MOST_OWED), ..pick }));
        weight.round() as u64
    }
}
