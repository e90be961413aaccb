//! Lets a query engine tell ascribe which operator is running. In a program that ascribe did not launch, it does nothing.
//!
//! ```
//! use ascribe_tags::Tag;
//!
//! let query = Tag::ROOT.define("query", "daily report");
//! let filter = query.define("operator", "Filter");
//! let kept = filter.scope(|| (0..1000).filter(|row| row % 3 == 0).count());
//! filter.count_rows(kept as u64);
//! ```

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(target_feature = "crt-static")
))]
mod agent;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(target_feature = "crt-static")
)))]
mod agent {
    pub fn functions() -> Option<&'static crate::Functions> {
        None
    }
}

use std::mem::MaybeUninit;
use std::ops::Range;

/// A scope is two words on the stack: this, exclusive-or the first word's own address, and then the tag.
const MAGIC: u64 = 0x6173_6372_6962_6521;

/// `ascribe_tags_functions` of include/ascribe_tags.h.
#[repr(C)]
struct Functions {
    define: unsafe extern "C" fn(u64, *const u8, usize, *const u8, usize) -> u64,
    map_code: extern "C" fn(u64, usize, usize),
    count_rows: extern "C" fn(u64, u64),
}

/// A query, a pipeline, an operator, or whatever else cost should be ascribed to. It is valid in every thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(u64);

/// Ends a scope, also on a panic.
struct Clearing(*mut u64);

impl Drop for Clearing {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the scope's record outlives this.
        unsafe { self.0.write_volatile(0) };
    }
}

impl Tag {
    /// The parent of the outermost tags. Its own scopes are ignored.
    pub const ROOT: Self = Self(0);

    /// A tag below this one. `level` says what kind of thing it is, such as `"operator"`.
    /// The same parent, level and name give the same tag.
    pub fn define(self, level: &str, name: &str) -> Self {
        let Some(agent) = agent::functions() else { return Self::ROOT };
        // SAFETY: both strings are live, with these lengths.
        Self(unsafe { (agent.define)(self.0, level.as_ptr(), level.len(), name.as_ptr(), name.len()) })
    }

    /// Ascribes to this tag what the thread does in `work`, apart from scopes inside it.
    /// In async code, put a scope around each poll.
    // With a frame of its own, an inner scope's record lies below the outer one's.
    #[inline(never)]
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        let mut record = MaybeUninit::<[u64; 2]>::uninit();
        let first = record.as_mut_ptr().cast::<u64>();
        // SAFETY: both words lie in `record`, and the assembly has no instruction.
        unsafe {
            first.add(1).write_volatile(self.0);
            first.write_volatile(MAGIC ^ first as u64);
            // Assembly that may push keeps the record out of the red zone, which a sample does not copy.
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("/* {} */", in(reg) first, options(preserves_flags));
        }
        let _clearing = Clearing(first);
        work()
    }

    /// Ascribes generated machine code at these addresses, and what it calls, to this tag from now on.
    pub fn map_code(self, addresses: Range<usize>) {
        if let Some(agent) = agent::functions() {
            (agent.map_code)(self.0, addresses.start, addresses.len());
        }
    }

    /// Adds to the rows that this tag has put out. Call it for each batch, not for each row.
    pub fn count_rows(self, rows: u64) {
        if let Some(agent) = agent::functions() {
            (agent.count_rows)(self.0, rows);
        }
    }
}
