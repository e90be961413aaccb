//! Probes make frames larger, so a JVM whose calls are counted gets larger stacks, and overflows them no sooner.
//!
//! No option could do that: `-Xss` in the environment gives way to the user's own, and misses the main thread.

use std::sync::LazyLock;

use libc::pthread_attr_t;

use crate::entry::guarded;
use crate::{elf, hello};

const FACTOR: usize = 4;
const LARGEST_GROWTH: usize = 1 << 30;

/// A thread's attributes, enlarged until this is dropped.
pub struct EnlargedStack(*mut pthread_attr_t, usize);

fn is_counting_jvm() -> bool {
    static COUNTS_CALLS: LazyLock<bool> =
        LazyLock::new(|| hello::launch_config().is_some_and(|launch| launch.config.calls.is_some()));

    // `dlsym` would change what the program's next `dlerror` says.
    *COUNTS_CALLS && elf::find_object(|library| library.function(c"JVM_StartThread")).is_some()
}

impl EnlargedStack {
    /// # Safety
    /// `attributes` must be null, or initialised and live until the result is dropped.
    pub unsafe fn of(attributes: *mut pthread_attr_t) -> Option<EnlargedStack> {
        if attributes.is_null() || !guarded(is_counting_jvm)? {
            return None;
        }
        let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the caller's promise.
        unsafe {
            libc::pthread_attr_getstack(attributes, &mut lowest, &mut size);
            // glibc keeps a stack's end, which is null unless the caller brings its own.
            if size == 0 || lowest.addr().wrapping_add(size) != 0 {
                return None;
            }
            libc::pthread_attr_setstacksize(
                attributes,
                size.saturating_add(size.saturating_mul(FACTOR - 1).min(LARGEST_GROWTH)),
            );
        }
        Some(EnlargedStack(attributes, size))
    }
}

impl Drop for EnlargedStack {
    fn drop(&mut self) {
        // SAFETY: the promise made to `of`.
        unsafe { libc::pthread_attr_setstacksize(self.0, self.1) };
    }
}
