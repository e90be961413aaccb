//! A thread's instrumented calls in progress.
//!
//! `longjmp`, and exceptions in code from Clang, skip the exit hooks. So each entry checks against the real stack which
//! of the calls are still there.

use std::ptr::{self, NonNull};
use std::slice;

use crate::arch::{self, SMALLEST_PAGE};

const WORD: usize = size_of::<usize>();
const FIRST_CAPACITY: usize = 1024;
/// A frame that is larger is not searched to its end.
const LARGEST_FRAME: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Entry {
    pub function: usize,
    /// The return address of its frame, which it shares with the function that it is inlined into. Zero for a call
    /// that an OpenMP region has placed here.
    pub call_site: usize,
    pub stack_pointer: usize,
    /// Where it called the hook.
    pub hook_site: usize,
    pub context: u32,
    /// What counted it, and the [`lookup`] that found that. They stay when the call has returned, for the next one.
    pub node: u32,
    pub lookup: u64,
}

/// With the function, all that decides which node counts a call. It is never zero.
#[inline(always)]
pub fn lookup(caller_context: u32, generation: u32) -> u64 {
    u64::from(generation | 1 << 31) << 32 | u64::from(caller_context)
}

impl Entry {
    #[inline(always)]
    pub fn new(function: usize, call_site: usize, stack_pointer: usize, hook_site: usize) -> Self {
        Self { function, call_site, stack_pointer, hook_site, context: 0, node: 0, lookup: 0 }
    }

    /// # Safety
    /// `address` must lie on the calling thread's stack.
    #[inline(always)]
    unsafe fn returns_through(&self, address: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { arch::code_address(*ptr::with_exposed_provenance(address)) == self.call_site }
    }

    /// The usual case of [`Entry::encloses`]: the `new` frame lies right below this one.
    #[inline(always)]
    pub fn has_called(&self, new: &Entry) -> bool {
        let distance = self.stack_pointer.wrapping_sub(new.stack_pointer);
        // SAFETY: within a page of the stack pointer, this entry's frame was on the same stack.
        (WORD..SMALLEST_PAGE).contains(&distance)
            && unsafe { arch::is_called_from(new.stack_pointer, self.stack_pointer, new.call_site) }
    }

    /// Whether this call is still in progress, as far as the frame of a `new` one shows.
    fn encloses(&self, new: &Entry) -> bool {
        let Some(distance @ 1..) = self.stack_pointer.checked_sub(new.stack_pointer) else {
            return self.stack_pointer == new.stack_pointer && self.call_site == new.call_site;
        };
        // The new frame ends with its return address, and must lie wholly below this one.
        // SAFETY: the search goes upwards from the stack pointer, and stops at that address.
        let ends_frame = |address| unsafe { new.returns_through(address) };
        self.call_site == new.call_site
            || new.call_site == 0
            || distance > LARGEST_FRAME
            || (new.stack_pointer..self.stack_pointer).step_by(WORD).any(ends_frame)
    }
}

/// It lies in memory of its own, since the program's allocator may be instrumented.
pub struct Shadow {
    start: NonNull<Entry>,
    depth: usize,
    capacity: usize,
}

impl Shadow {
    pub const fn new() -> Shadow {
        Shadow { start: NonNull::dangling(), depth: 0, capacity: 0 }
    }

    pub fn entries(&mut self) -> &mut [Entry] {
        // SAFETY: this many have been written.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.depth) }
    }

    /// The youngest call in progress, and the last one that was made at the depth below it.
    #[inline(always)]
    pub fn caller_and_predecessor(&self) -> Option<&[Entry; 2]> {
        // SAFETY: both lie inside the memory, and its zeros are a valid entry.
        (self.depth > 0 && !self.is_full()).then(|| unsafe { self.start.add(self.depth - 1).cast().as_ref() })
    }

    pub fn is_full(&self) -> bool {
        self.depth == self.capacity
    }

    #[cold]
    pub fn grow(&mut self) -> Option<()> {
        let capacity = (2 * self.capacity).max(FIRST_CAPACITY);
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks a free address, so no existing memory is affected.
        let start = unsafe { libc::mmap(ptr::null_mut(), capacity * size_of::<Entry>(), access, flags, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?;
        // SAFETY: the new memory is larger than the old.
        unsafe { self.start.copy_to_nonoverlapping(start, self.depth) };
        std::mem::replace(self, Shadow { start, depth: self.depth, capacity }).free();
        Some(())
    }

    pub fn free(&mut self) {
        let Shadow { start, capacity, .. } = std::mem::replace(self, Shadow::new());
        if capacity > 0 {
            // SAFETY: this is the mapping that `grow` made, and nothing points into it any more.
            unsafe { libc::munmap(start.as_ptr().cast(), capacity * size_of::<Entry>()) };
        }
    }

    /// Drops the calls that were left without their hook, and returns the context of the youngest that remains.
    pub fn caller_of(&mut self, new: &Entry) -> Option<u32> {
        let entries = self.entries();
        let mut depth = entries.iter().rposition(|entry| entry.encloses(new)).map_or(0, |index| index + 1);
        // Within one frame, no hook is reached twice without an exit in between.
        let mut same_frame = (0..depth).rev().take_while(|&index| entries[index].stack_pointer == new.stack_pointer);
        depth = same_frame.find(|&index| entries[index].hook_site == new.hook_site).unwrap_or(depth);
        self.depth = depth;
        self.entries().last().map(|entry| entry.context)
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        if !self.is_full() {
            // SAFETY: there is room for it.
            unsafe { self.start.add(self.depth).write(entry) };
            self.depth += 1;
        }
    }

    pub fn truncate(&mut self, depth: usize) {
        self.depth = self.depth.min(depth);
    }

    #[inline(always)]
    pub fn leave(&mut self, function: usize) {
        self.depth = self.entries().iter().rposition(|entry| entry.function == function).unwrap_or(self.depth);
    }
}
