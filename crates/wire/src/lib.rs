//! The protocol between the agent in a target and the recorder outside it.
//!
//! Each target shares one [`Ring`] with the recorder. Its first page is the [`Control`] block, and the rest carries
//! records from any thread or signal handler of the target to the one reader.

pub mod arch;
pub mod calls;
pub mod chain;
mod config;
pub mod control;
pub mod device;
mod encode;
pub mod heap;
mod launch;
mod mapping;
pub mod native;
pub mod pattern;
mod record;
mod ring;
pub mod tags;

pub use config::Config;
pub use control::Control;
pub use encode::{Encoder, Head, Kind};
pub use launch::{AttachOptions, AttachResult, LaunchConfig, Message};
pub use record::{Capture, FrozenChunk, MAX_STACK, NoteCode, OBJECT_IDS, Record, VirtualChange};
pub use ring::Ring;

/// Nanoseconds on `CLOCK_MONOTONIC`, the clock of every time in the protocol.
pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Nanoseconds on `clock`.
pub fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// From this many bytes on, `-e data` follows a Java array from where it is allocated.
pub const LARGE_ARRAY: u64 = 128 << 10;
