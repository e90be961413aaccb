//! How HotSpot lays out its frames, and what it keeps in which register.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// In words from an interpreted frame's frame pointer.
pub const SENDER_SP_SLOT: i64 = -1;
pub const METHOD_SLOT: i64 = -3;
/// The saved frame pointer and the return address, which lie below a frame's stack pointer.
pub const LINK_WORDS: i64 = 2;
/// Above the return barrier lie the oldest thawed frame's arguments or locals, and then the continuation's entry frame.
pub const ENTRY_FRAME_WORDS: i64 = 8;
